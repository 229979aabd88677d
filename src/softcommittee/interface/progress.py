"""The default progress display of long calls: a bar in a terminal or notebook, and plain lines in a log."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from ..runtime.progress import Progress

_BAR_DELAY_SECONDS = 0.5
_BAR_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 10.0
_BAR_COLUMN_COUNT = 30


class _ProgressLine:
    """One line of standard error that holds a label, a rich progress bar and a percentage.

    It is redrawn after a carriage return. `rich.live` would need ipywidgets in a notebook, and would leave
    the cursor hidden when SIGINT terminates the command. Short calls never import rich.
    """

    def __init__(self, label: str) -> None:
        from rich.console import Console

        self._label = label
        self._console = Console(file=sys.stderr, force_jupyter=False)
        self._column_count = 0

    def draw_bar(self, fraction: float) -> None:
        """Overwrite the line with the bar at `fraction`, which is between 0 and 1."""
        from rich.progress_bar import ProgressBar
        from rich.segment import Segment, Segments
        from rich.table import Column, Table
        from rich.text import Text

        row = Table.grid(
            Column(no_wrap=True, overflow="crop"),
            Column(width=_BAR_COLUMN_COUNT),
            Column(no_wrap=True, overflow="crop"),
            padding=(0, 1),
        )
        # `Text` is not parsed as markup, so a label such as "[theory]" is kept.
        row.add_row(Text(self._label), ProgressBar(total=1, completed=fraction), Text(f"{fraction:4.0%}"))
        # Writing to the last column wraps the line in some terminals.
        options = self._console.options.update_width(max(self._console.width - 1, 1))
        segments = self._console.render_lines(row, options, pad=False)[0]
        self._column_count = Segment.get_line_length(segments)
        self._console.file.write("\r")
        self._console.print(Segments(segments), crop=False)

    def erase_bar(self) -> None:
        """Blank the line and return the cursor to its first column."""
        print(f"\r{' ' * self._column_count}\r", end="", file=self._console.file, flush=True)


@contextmanager
def show_progress(label: str, log: bool = False) -> Iterator[Progress]:
    """Yield a callback that shows progress on standard error, starting after `_BAR_DELAY_SECONDS`.

    Outside a terminal or notebook it writes a plain line every `_LOG_INTERVAL_SECONDS` if `log` is true, and
    nothing otherwise.
    """
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    next_update_time = monotonic() + (_BAR_DELAY_SECONDS if is_interactive else _LOG_INTERVAL_SECONDS)
    line: _ProgressLine | None = None

    def report_progress(fraction: float) -> None:
        nonlocal next_update_time, line
        if monotonic() < next_update_time:
            return
        next_update_time = monotonic() + (_BAR_INTERVAL_SECONDS if is_interactive else _LOG_INTERVAL_SECONDS)
        if is_interactive:
            line = line or _ProgressLine(label)
            line.draw_bar(fraction)
        elif log:
            print(f"{label}: {fraction:.0%}", file=sys.stderr, flush=True)

    try:
        yield report_progress
    finally:
        if line is not None:
            line.erase_bar()


def call_with_progress[Result](
    label: str, function: Callable[..., Result], /, *args: object, **kwargs: object
) -> Result:
    """Call `function` with a `progress` callback that draws a bar, or logs plain lines without a terminal."""
    with show_progress(label, log=True) as progress:
        return function(*args, **kwargs, progress=progress)


def add_progress_bar[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Wrap `function` so that its `progress` argument defaults to a progress bar."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call_function(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        with show_progress(function.__name__) as progress:
            if bound.arguments.get("progress") is None:
                bound.arguments["progress"] = progress
            return function(*bound.args, **bound.kwargs)

    # Pickle looks a function up by `__module__` and `__qualname__`, which must resolve to the wrapper.
    call_function.__module__ = "softcommittee"
    return call_function
