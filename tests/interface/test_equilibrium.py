"""The `equilibrium` command and its figures."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot

import softcommittee as sc
from softcommittee.interface.cli import run_command

NOISY = sc.Ensemble(noise=0.2)


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def run_equilibrium(arguments):
    return run_command(["equilibrium", *arguments.split()])


def test_curves_are_saved_with_lines_and_samples(capsys, tmp_path):
    assert run_equilibrium("--noise 0.2 --load 1:20:5 --sample 10 --dimension 10 --trials 2 --out a.nc") == 0
    assert "5.62364" in capsys.readouterr().out
    saved = sc.load("a.nc")
    xr.testing.assert_identical(saved["theory"], sc.equilibrium(NOISY, np.geomspace(1, 20, 5), "all"))
    xr.testing.assert_identical(saved["sample"], sc.sample(NOISY.replace(units=5), [10], 10, 2))
    assert run_command(["plot", "a.nc", "--panels", "specialization"]) == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_phase_diagram_names_its_lines_and_follows_the_users_settings():
    with mpl.rc_context({"font.size": 7}):
        figure = sc.plot(sc.transitions(NOISY, noise=np.linspace(0, 0.5, 21)))
    assert figure.axes[0].xaxis.label.get_fontsize() == 7
    assert {"transition", "capacity"} <= {line.get_label() for line in figure.axes[0].lines}
    assert "unspecialized" not in [text.get_text() for text in figure.legends[0].get_texts()]


def test_phase_diagram_from_a_file(tmp_path):
    (tmp_path / "a.toml").write_text('noise = 0.5\n[run]\nagainst_temperature = "0:0.1:6"\n')
    assert run_equilibrium("a.toml --noise 0.2 --out a.csv --plot a.pdf") == 0
    expected = sc.transitions(NOISY, temperature=np.linspace(0, 0.1, 6))
    np.testing.assert_allclose(pd.read_csv("a.csv").transition, expected.transition, 1e-12)
    assert b"/Type3" not in (tmp_path / "a.pdf").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--noise -1", "noise"),
        ("--load 5:1", "LOW below HIGH"),
        ("--load 0", "examples_per_weight"),
        ("--task classification --branch best", "`sample`"),
        ("--trials 3", "--sample"),
        ("--sample 10 --dimension 2", "dimension"),
        ("--against-noise 0:1 --sample 10", "phase diagram"),
        ("--units 3 --temperature 1", "high-temperature"),
        ("--plot missing/a.png", "--plot"),
    ],
)
def test_invalid_input_exits_with_2(arguments, message, capsys):
    assert run_equilibrium(arguments) == 2
    assert message in capsys.readouterr().err


def test_branches_are_solid_only_where_they_are_the_equilibrium():
    lines, loads = sc.transitions(NOISY), np.geomspace(1, 30, 200)
    (axes,) = sc.plot(sc.equilibrium(NOISY, loads, "all"), panels="specialization").axes
    segments = {
        (line.get_ydata()[0] > 0, line.get_linestyle() == "-"): line.get_xdata() for line in axes.lines
    }
    assert len(segments) == 4
    for start in (segments[True, True][0], segments[False, False][0]):
        assert start == pytest.approx(lines.transition.item(), 0.02)
    assert segments[True, False][0] == pytest.approx(lines.spinodal.item(), 0.02)


def test_free_energy_is_drawn_against_specialization():
    result = sc.equilibrium(NOISY, 6, specialization=np.linspace(0, 0.95, 20))
    (axes,) = sc.plot(result).axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), result.free_energy)


def test_phases_are_labelled_inside_their_regions():
    (axes,) = sc.plot(sc.transitions(sc.Ensemble(), noise=np.linspace(0, 1, 30))).axes
    assert len(axes.texts) == 3
    for text in axes.texts:
        noise, load = (axes.transAxes - axes.transData).transform(text.get_position())
        phase = sc.transitions(sc.Ensemble(noise=noise), examples_per_weight=load).phase
        assert phase.attrs["names"][phase.item()] == text.get_text().replace("\n", " ")


def test_labels_are_not_parsed_as_math():
    figure = sc.plot(
        sc.transitions(NOISY, noise=[0.1, 0.2]), sc.equilibrium(NOISY, [1, 9]), labels=["$\\x$"] * 2
    )
    figure.savefig("a.svg")
    assert "$\\x$" in [axes.get_title() for axes in figure.axes]


def test_results_that_cannot_be_drawn_are_refused():
    with pytest.raises(sc.InputError, match="list of `noise`"):
        sc.plot(sc.transitions(NOISY))
    with pytest.raises(sc.InputError, match="`spinodal`"):
        sc.plot(sc.transitions(NOISY, noise=[0, 1]).drop_vars("spinodal"))
    with pytest.raises(sc.InputError, match="one axis"):
        sc.plot(sc.transitions(NOISY, noise=[0, 1], temperature=[0, 1]))
    with pytest.raises(sc.InputError, match="training_error"):
        sc.plot(sc.equilibrium(NOISY, [1, 9]), panels="Q")
