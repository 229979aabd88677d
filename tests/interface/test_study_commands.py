import math

import numpy as np
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.interface.cli import run_command
from softcommittee.interface.cli.ranges import parse_axis_values
from softcommittee.studies.sweeps.calls import Call

LINEAR = "--students 1 --activation linear --noise 0.5"


@pytest.fixture(autouse=True)
def change_to_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("noise", "0:0.4:5", [0, 0.1, 0.2, 0.3, 0.4]),
        ("alpha", "log:1:100:3,inf", [1, 10, 100, math.inf]),
        ("dimension", "log:10:20:3", [10, 14, 20]),
        ("students", "10:12:11", [10, 11, 12]),
        ("activation", "erf, relu", ["erf", "relu"]),
        ("learning_rate", "[1,[[0,1],[5,0]]]", [1, [[0, 1], [5, 0]]]),
    ],
)
def test_axis_values_are_parsed(name, text, values):
    assert parse_axis_values(name, text) == values


def test_a_sweep_merges_file_and_flags_and_a_rerun_computes_nothing(tmp_path, monkeypatch, capsys):
    (tmp_path / "s.toml").write_text('[run]\ntime = 7\ntrials = 2\n[sweep]\nnoise = "0:1:3"\nT = [1, 2]\n')
    command = "sweep s.toml --T 3 --over Learning-Rate=0.5,1 --show final_test_error --out s.nc"
    assert run_command(command) == 0
    expected = sc.sweep(sc.Scenario(T=3), {"noise": [0.0, 0.5, 1.0], "learning_rate": [0.5, 1]}, time=7)
    xr.testing.assert_equal(sc.load("s.nc"), expected)
    assert f"{expected.test_error.values[-1, -1, -1]:.6g}" in capsys.readouterr().out
    monkeypatch.delattr(Call, "execute")
    assert run_command(command) == 0
    assert run_command("summarize s.nc --out summary.nc") == 0
    xr.testing.assert_equal(sc.load("summary.nc"), sc.summarize(expected))


def test_a_failed_point_is_reported_and_the_rest_are_printed(capsys):
    assert run_command(f"sweep {LINEAR} --over learning_rate=1,9 --time 50") == 0
    output = capsys.readouterr()
    assert "0.125" in output.out
    assert "learning_rate = 9: The solution diverges" in output.err


def test_summarize_prints_the_plateau_length(capsys):
    assert run_command("summarize --R0 0.001 --time 100") == 0
    assert "has not ended" in capsys.readouterr().out
    assert run_command("summarize --R0 0.001 --time 1000") == 0
    length = sc.summarize(sc.predict(sc.Scenario(R0=0.001), 1000)).plateau_length.item()
    assert f"plateau_length = {length:.5g}" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["", "--each-trial"])
def test_summary_plot_of_a_simulation_sweep_shows_the_mean_and_sem_over_trials(flag, saved_figures):
    scenario = sc.Scenario(students=1, activation="linear", noise=0.5)
    result = sc.sweep(scenario, {"learning_rate": [0.2, 0.6]}, sc.simulate, time=10, dimension=20, trials=5)
    sc.save(result, "s.nc")
    assert run_command(f"summarize s.nc {flag} --plot s.png") == 0
    (axes,) = [axes for axes in saved_figures["s.png"].axes if "final" in axes.get_ylabel()]
    points, _, (error_bars,) = axes.containers[0]
    final_errors = result.generalization_error.isel(time=-1)
    mean, sem = final_errors.mean("trial"), final_errors.std("trial", ddof=1) / math.sqrt(5)
    np.testing.assert_allclose(points.get_ydata().astype(float), mean)
    np.testing.assert_allclose(np.array(error_bars.get_segments())[..., 1].T, [mean - sem, mean + sem])
    (axes,) = [axes for axes in saved_figures["s.png"].axes if "best" in axes.get_ylabel()]
    np.testing.assert_allclose(
        axes.containers[0][0].get_ydata().astype(float), sc.summarize(result).best_time.mean("trial")
    )


def test_tune_prints_saves_and_draws_the_result_of_the_python_api(capsys):
    assert (
        run_command(f"tune {LINEAR} --over learning_rate=0.1:1 time=0:10 --out best.nc --plot best.png") == 0
    )
    best = sc.tune(
        sc.Scenario(students=1, activation="linear", noise=0.5), {"learning_rate": (0.1, 1), "time": (0, 10)}
    )
    assert repr(best) in capsys.readouterr().out
    xr.testing.assert_identical(sc.load("best.nc")["tried"], best.tried)
    assert run_command("summarize best.nc --out summary.nc") == 0
    xr.testing.assert_equal(sc.load("summary.nc")["tuned"], sc.summarize(best["tuned"]))


@pytest.mark.slow
def test_confirm_fixed_points_and_simulation_sweep_flags(capsys):
    assert (
        run_command(f"tune {LINEAR} --over learning_rate=0.05:1 --time 10 --confirm --out t.csv --plot t.png")
        == 0
    )
    assert "Confirmed" in capsys.readouterr().out
    assert run_command(f"summarize {LINEAR} --time 10 --fixed-points --out f.nc") == 0
    assert sc.load("f.nc")["fixed_points"].largest_learning_rate == pytest.approx(2)
    assert (
        run_command(f"sweep {LINEAR} --run simulate --over dimension=20,40 --time 2 --out s.nc --plot s.png")
        == 0
    )
    assert np.isfinite(sc.extrapolate(sc.load("s.nc")).generalization_error).all()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sweep", "nothing to sweep"),
        ("sweep --over nois=0", "Did you mean `noise`"),
        ("sweep --over noise", "NAME=VALUES"),
        ("sweep --over noise=1:0:3", "LOW below HIGH"),
        ("sweep --over noise=0 noise=1", "twice"),
        ("sweep --over noise=0 --noise 1", "both"),
        ("sweep --over noise=0,-1", "At the point noise = -1"),
        ("sweep --over noise=0 --units 3", "`units` does not apply"),
        ("sweep --over noise=0 --dimension 100", "`dimension` does not apply"),
        ("sweep --over dimension=10,20", "`dimension` does not apply"),
        ("sweep --over time=1,2", "`--time`"),
        ("sweep --over noise=0 --show plateau_lenght", "Did you mean `plateau_length`"),
        ("sweep --over noise=0 --show best_time --time 1 2", "10 output times"),
        ("sweep --over noise=0 --out nowhere/s.nc", "--out"),
        ("sweep --over noise=0 --run equilibrium", "`--load`"),
        ("sweep --over noise=0 --workers 0", "`workers`"),
        ("sweep --over noise=0 --workers 2 --scheduler ''", "`--scheduler`"),
        ("tune --over weight_decay=0:1 --workers 0", "`workers`"),
        ("tune --weight-decay 0.1 --decay-threshold 1:5 --workers 0", "`workers`"),
        ("summarize absent.nc", "no result file"),
        ("summarize saved.nc --noise 1", "already computed"),
        ("summarize fig2 --fixed-points", "Fixed points are not computed"),
        ("tune", "nothing to tune"),
        ("tune --over weight_decay=0,1", "LOW:HIGH"),
        ("tune --over noise=0:1", "Use `sweep`"),
        ("tune --over weight_decay=0:1 --trials 5", "Add `--confirm`"),
        ("tune --over weight_decay=0:1 --confirm --trials 1", "`trials`"),
        ("tune --over weight_decay=0:1 --confirm --dimension 3", "`dimension`"),
        ("tune --decay-threshold 1:5", "no decay to judge"),
        ("tune --decay-threshold 1:5 --confirm", "excludes"),
    ],
)
def test_bad_input_is_refused_before_computing(command, message, capsys, monkeypatch):
    monkeypatch.delattr(Call, "execute")
    assert run_command(command) == 2
    assert message in capsys.readouterr().err
