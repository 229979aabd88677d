"""The `softcommittee` command. Each subcommand is imported only when it is run, so `--help` is fast."""

import io
import os
import signal
import sys
from collections.abc import Sequence

import cyclopts

from ...runtime.errors import ComputationError, InputError

app = cyclopts.App(
    name="softcommittee",
    help="Predict teacher-student learning by theory, measure it by simulation, and compare the two.",
    default_parameter=cyclopts.Parameter(negative=()),
    result_action="return_none",
    help_format="plaintext",
)
# The module and the help text of each command. By cyclopts' convention its function has the same name.
_COMMANDS = {
    "predict": ("dynamics", "Predict a learning curve by theory."),
    "simulate": ("dynamics", "Measure a learning curve on finite networks."),
    "compare": ("dynamics", "Set theory beside simulation."),
    "equilibrium": ("equilibrium", "Solve or sample learning at equilibrium."),
    "sweep": ("studies", "Repeat a theory or a simulation over a grid of settings."),
    "summarize": ("studies", "Measure the plateau, the best stopping time and the final errors."),
    "tune": ("studies", "Find the best weight decay, learning rate or stopping time."),
    "reproduce": ("reproduce", "Compute the figures and claims of both papers afresh."),
    "plot": ("plotting", "Draw saved results."),
    "explore": ("explorer", "Move sliders in a browser, and watch the theory follow."),
}
for index, (name, (module, summary)) in enumerate(_COMMANDS.items()):
    app.command(f"{__name__}.{module}:{name}", name=name, help=summary, sort_key=index)


def run_command(arguments: str | Sequence[str]) -> int:
    """Run a command and return its exit status: 2 for bad input, and 1 for a failed computation."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Help and results contain symbols, such as η and √, that cp1252 and ASCII cannot encode.
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (cyclopts.CycloptsError, InputError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Flushing at exit would raise a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ComputationError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'Out of memory.'}", file=sys.stderr)
        return 1
    return 0


def main() -> None:
    """Run the command in `sys.argv` and exit with its status. This is the console script."""
    # Python's SIGINT handler would wait for a running compiler or kernel. Every file is written atomically,
    # so immediate termination cannot corrupt one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(sys.argv[1:]))
