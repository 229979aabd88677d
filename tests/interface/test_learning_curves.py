import io

import numpy as np
import pytest
from matplotlib import pyplot

import softcommittee as sc

SCENARIO, TIMES = sc.Scenario(alpha=4, noise=0.3), [0, 2, 5]


@pytest.fixture(scope="module")
def theory_and_simulation():
    yield (
        sc.predict(SCENARIO, TIMES, accuracy=0.1, record=["fields", "correlation", "response"]),
        sc.simulate(SCENARIO, TIMES, dimension=100, trials=4, record=["fields", "correlation"]),
    )
    pyplot.close("all")


def test_theory_is_a_line_and_simulation_is_points_with_standard_errors(theory_and_simulation):
    theory, runs = theory_and_simulation
    (axes,) = sc.plot(theory, runs, panels="training_error").axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), theory.training_error)
    points, _, (bars,) = axes.containers[0]
    np.testing.assert_allclose(points.get_ydata().astype(float), runs.training_error.mean("trial"))
    lengths = [np.ptp(bar[:, 1]) for bar in bars.get_segments()]
    np.testing.assert_allclose(lengths, runs.training_error.std("trial", ddof=1))


def test_every_recorded_variable_has_a_panel(theory_and_simulation):
    ylabels = " ".join(axes.get_ylabel() for axes in sc.plot(*theory_and_simulation).axes)
    for word in ("generalization", "training error", "overlaps", "field", "correlation", "response"):
        assert word in ylabels


def test_labels_are_not_parsed_as_math(theory_and_simulation):
    labels = [r"$\nonsense{$ <b>", "_costs 5$ or 6$"]
    figure = sc.plot(*theory_and_simulation, panels="Q", labels=labels)
    figure.savefig(io.BytesIO(), format="svg")
    assert [text.get_text() for text in figure.legends[0].texts] == labels


def test_invalid_panels_and_labels_are_refused(theory_and_simulation):
    with pytest.raises(sc.InputError, match=r"trainig_error.*training_error"):
        sc.plot(*theory_and_simulation, panels=["trainig_error"])
    with pytest.raises(sc.InputError, match="one label for each"):
        sc.plot(*theory_and_simulation, labels=["one"])


def test_a_comparison_is_refused(theory_and_simulation):
    with pytest.raises(sc.InputError, match="cannot draw a comparison"):
        sc.plot(sc.compare(*theory_and_simulation))
