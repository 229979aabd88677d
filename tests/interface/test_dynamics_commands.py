import signal
import subprocess
import sys

import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.interface.cli import run_command


@pytest.fixture(autouse=True)
def change_to_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_flags_override_the_file_and_match_the_python_api(tmp_path, capsys):
    (tmp_path / "problem.toml").write_text("students = 3\nnoise = 0.5\n[run]\ntime = 7\ntrials = 2\n")
    assert run_command("predict problem.toml --noise 0.1 --learning-rate [[0,1],[5,0.1]] --out a.nc") == 0
    expected = sc.predict(sc.Scenario(students=3, noise=0.1, learning_rate=[(0, 1), (5, 0.1)]), 7)
    xr.testing.assert_identical(sc.load("a.nc"), expected)
    assert f"{expected.generalization_error.values[-1]:.6g}" in capsys.readouterr().out


def test_saved_simulations_can_be_drawn_later(tmp_path):
    assert run_command("simulate --alpha 2 --time 1 3 --dimension 60 --trials 3 --seed 5 --out runs.nc") == 0
    xr.testing.assert_identical(sc.load("runs.nc"), sc.simulate(sc.Scenario(alpha=2), [1, 3], 60, 3, seed=5))
    assert run_command("plot runs.nc --plot runs.pdf") == 0
    assert (tmp_path / "runs.pdf").read_bytes().startswith(b"%PDF")


def test_compare_shows_both_theories_and_explains_a_weak_start(saved_figures, capsys):
    assert run_command("compare fig2 --time 2 --dimension 100 --accuracy 0.05 --out c.nc --plot c.png") == 0
    assert list(sc.load("c.nc")) == ["dmft", "local-gaussian", "simulation"]
    output = capsys.readouterr().out
    assert output.index("local-gaussian (an approximation) against") < output.index("dmft against")
    assert "deviation" in output
    assert "3/√N" in output
    legend = [text.get_text() for text in saved_figures["c.png"].legends[0].get_texts()]
    assert legend[:3] == ["dmft", "local-gaussian", "simulation, N = 100"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict --alhpa 2", "--alhpa"),
        ("predict --noise -1", "`noise`"),
        ("predict --learning-rate nan", "`learning_rate`"),
        ("predict --Q0 [1,2,3]", "`Q0`"),
        ("predict --R0 2", "`R0`"),
        ("predict fig9", "fig9"),
        ("predict --time 3 2", "`time`"),
        ("predict --alpha 2 --method one-pass", "`dmft`"),
        ("simulate --dimension 3", "`dimension`"),
        ("simulate --alpha 1e9 --time 1e9 --dimension 10000", "memory"),
        ("compare fig2 --out absent/a.nc", "`--out`"),
        ("compare fig2 --plot a.txt", "`--plot`"),
        ("compare fig1 --time 1e5", "time/alpha"),
        ("plot absent.nc", "absent.nc"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, message, tmp_path, capsys):
    assert run_command(arguments) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
    assert not list(tmp_path.iterdir())


def test_a_failed_computation_exits_with_1(capsys):
    assert run_command("predict --activation linear --learning-rate 10 --time 100") == 1
    assert "learning_rate" in capsys.readouterr().err


def test_help_imports_no_numerical_library():
    code = (
        "import sys; from softcommittee.interface.cli import run_command; "
        "run_command(['--help']); print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "predict" in output
    assert not {"numba", "scipy", "xarray", "matplotlib"} & set(output.split())


@pytest.mark.slow
def test_sigint_stops_a_running_simulation_without_a_traceback():
    # The first progress line shows that the simulation is running.
    code = "from softcommittee.interface import cli, progress; progress._LOG_INTERVAL_SECONDS = 0; cli.main()"
    command = [sys.executable, "-c", code, "simulate", "--alpha", "2", "--time", "1e6"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        first_line = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=10)[1]
    assert first_line.startswith("simulate: ")
    assert process.returncode == -signal.SIGINT
