import io
import sys
from pathlib import Path

import numpy as np
import pytest

from softcommittee.interface.cli import app, run_command


@pytest.fixture(autouse=True)
def create_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("rows.csv", np.random.default_rng(0).normal(size=(20, 4)), delimiter=",")
    np.savetxt("spectrum.csv", [4, 1])
    Path("study").mkdir()
    Path("study/data.toml").write_text("inputs = {data = '../rows.csv'}")
    Path("study/sweep.toml").write_text("[sweep]\ninputs = ['binary', {spectrum = '../spectrum.csv'}]")
    Path("problem.toml").write_text("noise = 0.1")
    Path("runs.nc").write_bytes(b"saved result")
    Path("hard.csv").hardlink_to("rows.csv")
    links = {
        "soft.csv": "rows.csv",
        "problem.csv": "problem.toml",
        "runs.png": "runs.nc",
        "new.png": "new.nc",
        "alias": ".",
        "study/fig1.png": "fig1.nc",
    }
    for link, target in links.items():
        Path(link).symlink_to(target)


def read_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "overwritten"),
    [
        *(
            (f"predict --inputs rows.csv --out {path}", "input 'rows.csv'")
            for path in (
                "rows.csv",
                "study/../rows.csv",
                "alias/rows.csv",
                "soft.csv",
                "hard.csv",
            )
        ),
        ("predict --inputs soft.csv --out rows.csv", "input 'soft.csv'"),
        ("simulate --inputs \"{spectrum = 'spectrum.csv'}\" --out spectrum.csv", "input 'spectrum.csv'"),
        ("compare study/data.toml --out rows.csv", "input 'study/../rows.csv'"),
        ("predict study/data.toml --inputs binary --out rows.csv", "input 'study/../rows.csv'"),
        ("sweep study/sweep.toml --out spectrum.csv", "input 'study/../spectrum.csv'"),
        ("tune --inputs rows.csv --over learning_rate=0.1:1 --out rows.csv", "input 'rows.csv'"),
        ("summarize --inputs rows.csv --out rows.csv", "input 'rows.csv'"),
        ("equilibrium problem.toml --out problem.csv", "input 'problem.toml'"),
        ("summarize runs.nc --out runs.nc", "input 'runs.nc'"),
        ("summarize runs.nc --plot runs.png", "input 'runs.nc'"),
        ("plot runs.nc --plot runs.png", "input 'runs.nc'"),
        ("predict --out new.nc --plot new.png", "output 'new.nc' of `--out`"),
        ("sweep --over noise=0,1 --store new.nc --out new.nc", "output 'new.nc' of `--store`"),
        ("reproduce fig1 --quick --out study", "output 'study/fig1.nc'"),
    ],
)
def test_output_cannot_overwrite_an_input_or_another_output(command, overwritten, capsys):
    expected = read_files()
    assert run_command(command) == 2
    assert f"would overwrite the {overwritten}" in capsys.readouterr().err
    assert read_files() == expected


def test_home_directory_is_expanded_before_paths_are_compared(tmp_path, monkeypatch, capsys):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert run_command("predict --inputs rows.csv --out ~/rows.csv") == 2
    assert "would overwrite the input 'rows.csv'" in capsys.readouterr().err


def test_data_file_in_a_sweep_flag_is_not_overwritten():
    expected = Path("rows.csv").read_bytes()
    assert run_command("sweep --over inputs=binary,rows.csv --time 1 --out rows.csv") == 2
    assert Path("rows.csv").read_bytes() == expected


def test_existing_file_that_is_not_an_input_is_replaced():
    assert run_command("predict problem.toml --time 1 --out rows.csv") == 0
    assert Path("rows.csv").read_text().startswith("time,")


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_help_and_errors_print_on_a_non_unicode_stream(encoding, monkeypatch):
    def capture_output(arguments):
        stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
        monkeypatch.setattr(sys, "stdout", stream)
        monkeypatch.setattr(sys, "stderr", stream)
        return run_command(arguments), stream.buffer.getvalue().decode(encoding)

    for command in [[], *([name] for name in app if not name.startswith("-"))]:
        status, output = capture_output([*command, "--help"])
        assert status == 0
        assert " ".join(["Usage: softcommittee", *command]) in output
    status, output = capture_output(["predict", "η.toml"])
    assert status == 2
    assert r"'\u03b7.toml'" in output
