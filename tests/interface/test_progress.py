import io
import re
import subprocess
import sys

import pytest

from softcommittee.interface import progress as progress_module
from softcommittee.interface.progress import add_progress_bar, show_progress


@pytest.fixture
def capture_progress(monkeypatch):
    """A function that reports (seconds, fraction) pairs, and returns the text written to standard error."""
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLUMNS", "80")

    def capture_output(reports, label="predict", is_terminal=True, encoding="utf-8", log=False):
        stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding, newline="", write_through=True)
        stream.isatty = lambda: is_terminal
        now = 0
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            patch.setattr(progress_module, "monotonic", lambda: now)
            with show_progress(label, log) as progress:
                for seconds, fraction in reports:
                    now = seconds
                    progress(fraction)
        # Colour codes are removed. Any other escape sequence, such as hiding the cursor, stays.
        return re.sub(r"\x1b\[[\d;]*m", "", stream.buffer.getvalue().decode(encoding))

    return capture_output


def test_bar_is_delayed_throttled_and_erased(capture_progress):
    output = capture_progress([(0.4, 0.1), (0.6, 0.2), (0.65, 0.3), (0.8, 1)])
    assert re.findall(r"(\d+)%", output) == ["20", "100"]
    full_bar = f"predict {'━' * 30} 100%"
    assert output.endswith(f"\r{full_bar}\r{' ' * len(full_bar)}\r")
    assert not {"\n", "\x1b"} & set(output)


def test_label_is_not_parsed_as_markup(capture_progress):
    assert "\r[theory] [/i] :smile: " in capture_progress([(1, 0.5)], label="[theory] [/i] :smile:")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_bar_is_ascii_on_a_non_unicode_stream(encoding, capture_progress):
    assert f"predict {'-' * 30} 100%" in capture_progress([(1, 1)], encoding=encoding)


@pytest.mark.parametrize("width", [8, 25])
def test_bar_fits_a_narrow_terminal(width, capture_progress, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    output = capture_progress([(1, 0.5)], encoding="ascii")
    assert max(map(len, output.split("\r"))) == width - 1


def test_notebook_shows_a_bar_without_ipywidgets(capture_progress, monkeypatch):
    shell = type("ZMQInteractiveShell", (), {})()
    monkeypatch.setattr("builtins.get_ipython", lambda: shell, raising=False)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    output = capture_progress([(1, 0), (2, 0.5)], is_terminal=False)
    assert output.startswith(f"\rpredict {'':30}   0%\rpredict {'━' * 15:30}  50%\r")


@pytest.mark.parametrize(("log", "expected"), [(True, "predict: 20%\npredict: 40%\n"), (False, "")])
def test_non_terminal_gets_plain_lines_only_if_log_is_set(log, expected, capture_progress):
    assert (
        capture_progress([(9, 0.1), (11, 0.2), (15, 0.3), (22, 0.4)], is_terminal=False, log=log) == expected
    )


def test_explicit_callback_replaces_the_bar():
    fractions = []
    add_progress_bar(lambda progress=None: progress(0.5))(fractions.append)
    assert fractions == [0.5]


def test_short_call_does_not_import_rich():
    code = """
import sys
from softcommittee.interface import progress
sys.stderr.isatty, progress.monotonic = lambda: True, lambda: 0
progress.add_progress_bar(lambda progress=None: progress(0.5))()
print("rich" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
