import math

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import stats

import softcommittee as sc
from softcommittee.interface import cli
from softcommittee.studies.overview import reduce_sweep_points

SCENARIO = sc.Scenario()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def compute_product(scenario):
    return {"product": scenario.noise * scenario.learning_rate}


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_few_points_are_learning_curves_and_summaries_are_lines():
    sweep_result = sc.sweep(SCENARIO, {"noise": [0.2, 0.1]}, time=100)
    assert get_legend_labels(sc.plot(sweep_result)) == ["one-pass, noise = 0.2", "one-pass, noise = 0.1"]
    (line,) = sc.plot(sweep_result, panels="plateau_height").axes[0].lines
    np.testing.assert_array_equal(line.get_xdata(), [0.1, 0.2])
    np.testing.assert_array_equal(line.get_ydata(), sc.summarize(sweep_result).plateau_height[::-1])


def test_two_long_axes_are_a_heat_map_with_each_cell_centred_on_its_coordinates():
    rates, noises = np.geomspace(0.01, 1, 6), np.arange(5.0)
    sweep_result = sc.sweep(SCENARIO, {"learning_rate": rates[::-1], "noise": noises}, compute_product)
    axes = sc.plot(sweep_result).axes[0]
    np.testing.assert_array_equal(axes.collections[0].get_array(), np.outer(noises, rates))
    edges = axes.collections[0].get_coordinates()[0, :, 0]
    np.testing.assert_allclose(np.sqrt(edges[1:] * edges[:-1]), rates)
    assert len(sc.plot(sweep_result, kind="lines").axes[0].lines) == 5


def test_trials_are_averaged_unless_some_have_no_value():
    def compute_values(scenario):
        values = {0: [1, 3], 1: [1, 2, 6], 2: [1, math.nan, 1]}[scenario.noise]
        return xr.Dataset({"length": ("trial", values), "other": ("trial", np.ones(len(values)))})

    sweep_result = sc.sweep(SCENARIO, {"noise": [0, 1, 2]}, compute_values).assign_attrs(method="simulation")
    points, _, (bars,) = sc.plot(sweep_result, panels="length").axes[0].containers[0]
    np.testing.assert_array_equal(points.get_ydata(), [2, 3, math.nan])
    np.testing.assert_allclose(bars.get_segments()[0], [[0, 1], [0, 3]])
    (note,) = points.axes.texts
    assert note.get_text() == "1 point omitted: not every trial has a value"
    assert reduce_sweep_points(sweep_result, ["length"]).length_missing_trials.values.tolist() == [0, 0, 1]


@pytest.mark.parametrize("panel", ["generalization_error", "final_generalization_error"])
def test_each_series_is_labelled_with_its_own_time(panel):
    late, early = (sc.sweep(SCENARIO, {"noise": [0.1, 0.2]}, time=time) for time in (100, 10))
    figure = sc.plot(late, early, kind="lines", panels=panel, labels=["a", "b"])
    assert get_legend_labels(figure) == ["a at t = 100", "b at t = 10"]
    assert "t =" not in figure.axes[0].get_ylabel()
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_ydata(), early.generalization_error[:, -1])
    figure = sc.plot(late.sel(time=10), early.sel(time=10), kind="lines", panels="generalization_error")
    assert figure.axes[0].get_ylabel().endswith("at t = 10")


def test_maps_and_summaries_state_the_duration_of_each_result():
    over = {"noise": [0.1, 0.2], "learning_rate": [0.5, 1]}
    results = [sc.sweep(SCENARIO, over, time=time) for time in (100, 10)]
    figure = sc.plot(*results, kind="map", panels="best_error")
    assert [axes.get_title() for axes in figure.axes[:2]] == [
        "one-pass up to t = 100",
        "one-pass up to t = 10",
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("test_error final_test_error", "at time 20"),
        ("best_error", "up to time 20"),
        ("test_error best_error", "at time 20, with summaries up to it"),
    ],
)
def test_the_printed_table_states_its_time(names, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.run_command(f"sweep --over noise=0.1,0.2 --time 20 --show {names}".split()) == 0
    assert f"# one-pass, {expected}\n" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["best_error", "best_time", "settled", "final_generalization_error"])
def test_a_summary_of_simulations_is_the_mean_of_the_trials_with_its_standard_error(name):
    scenario, options = SCENARIO.replace(alpha=2, noise=0.5, learning_rate=1), {"time": 20, "dimension": 50}
    sweep_result = sc.sweep(scenario, {"trials": [3, 5]}, sc.simulate, **options)
    expected = [sc.summarize(sc.simulate(scenario, trials=n, **options))[name].values * 1.0 for n in (3, 5)]
    points, _, (bars,) = sc.plot(sweep_result, panels=name).axes[0].containers[0]
    np.testing.assert_allclose(points.get_ydata(), [values.mean() for values in expected])
    half_lengths = [np.ptp(segment[:, 1]) / 2 for segment in bars.get_segments()]
    np.testing.assert_allclose(half_lengths, [stats.sem(values) for values in expected], atol=1e-12)
    assert reduce_sweep_points(sweep_result.sel(trials=3), [name])[name].item() == pytest.approx(
        expected[0].mean()
    )


def test_names_are_not_parsed_as_math_and_infinity_gets_a_tick():
    def compute_values(scenario, name):
        return {r"$\nonsense$": min(scenario.alpha, 9)}

    figure = sc.plot(
        sc.sweep(SCENARIO, {"alpha": [1, math.inf, 5], "name": [r"$\bad$", "b"]}, compute_values)
    )
    figure.canvas.draw()
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["1", "5", "∞"]
    assert r"name = $\bad$" in get_legend_labels(figure)


@pytest.mark.parametrize("name", ["confirmed", "threshold_sem", "spinodal"])
@pytest.mark.parametrize("problem", [SCENARIO, sc.Ensemble()], ids=["scenario", "ensemble"])
def test_the_variable_names_of_a_custom_sweep_do_not_select_the_figure(problem, name):
    sweep_result = sc.sweep(problem, {"noise": [1, 2]}, lambda point: {"value": 3 * point.noise, name: 1.0})
    (line,) = sc.plot(sweep_result, panels="value").axes[0].lines
    np.testing.assert_array_equal(line.get_xydata(), [[1, 3], [2, 6]])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"kind": "heat"}, "`kind`"), ({"kind": "map"}, "two axes"), ({"panels": "prodct"}, "`product`")],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(sc.InputError, match=message):
        sc.plot(sc.sweep(SCENARIO, {"noise": [0, 1]}, compute_product), **options)


@pytest.mark.slow
def test_a_sweep_of_sampled_networks_is_drawn_against_their_size():
    ensemble, over = sc.Ensemble(units=2, noise=0.1), {"dimension": [10, 20]}
    sweep_result = sc.sweep(ensemble, over, sc.sample, examples_per_weight=20, trials=2)
    assert sc.plot(sweep_result).axes[0].get_xlabel() == "dimension"
    assert any("20" in label for label in get_legend_labels(sc.plot(sweep_result, kind="curves")))


def test_fields_are_drawn_at_the_time_that_the_label_states():
    scenario, options = sc.Scenario(alpha=2), {"dimension": 20, "trials": 1, "record": "fields"}
    late, early, other = (sc.simulate(scenario, time, **options) for time in ([1, 4], [1, 3], [2]))
    (axes,) = sc.plot(late, early, panels="fields").axes
    assert axes.get_ylabel().endswith("= 1")
    np.testing.assert_array_equal(axes.collections[0].get_offsets()[:, 1], late.x.isel(trial=0, i=0, time=0))
    assert sc.plot(late, other, panels="fields").axes[0].get_ylabel().endswith("= 4, 2")
