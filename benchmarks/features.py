"""Each feature in a new process on all cores, cold and warm. Name features to time only those."""

import sys
import tempfile
from pathlib import Path

import harness

FIXED = "sc.Scenario(students=3, teachers=2, alpha=7, noise=0.2), 30"
FLAGS = "--students 3 --teachers 2 --alpha 7 --noise 0.2 --time 30"
METHODS = "dmft", "local-gaussian", "replica-gaussian", "mixture", "large-alpha", "replica"
# The same job as a call in Python and as a command.
FEATURES = {
    "one-pass": ("predict(sc.Scenario(students=5), 700)", "predict --students 5 --time 700"),
    **{name: (f"predict({FIXED}, {name!r})", f"predict {FLAGS} --method {name}") for name in METHODS},
    "simulate": (f"simulate({FIXED}, 1234)", f"simulate {FLAGS} --dimension 1234"),
    "equilibrium": (
        "equilibrium(sc.Ensemble(noise=0.3), np.geomspace(1, 70, 200))",
        "equilibrium --noise 0.3 --load log:1:70:200",
    ),
    "transitions": (
        "transitions(sc.Ensemble(), noise=np.linspace(0, 1, 100))",
        "equilibrium --against-noise 0:1:100",
    ),
    "sample": (
        "sample(sc.Ensemble(units=3, noise=0.2), 13, 77)",
        "equilibrium --units 3 --noise 0.2 --load 13 --sample 13 --dimension 77",
    ),
    "sweep": (
        "sweep(sc.Scenario(), {'noise': np.linspace(0, 1, 300)}, store=directory + '/store', time=150)",
        "sweep --over noise=0:1:300 --time 150 --out {directory}/sweep.nc",
    ),
    "tune": (
        "tune(sc.Scenario(noise=0.2), {'learning_rate': (0.05, 3)}, 150)",
        "tune --noise 0.2 --over learning_rate=0.05:3 --time 150",
    ),
}  # fmt: skip
_QUIET = "import os, sys; sys.stdout = sys.stderr = open(os.devnull, 'w')\n"


def time_cold_and_warm(code):
    """Return the seconds of two runs, the second's peak MB, and the number of kernels that it compiled."""
    with tempfile.TemporaryDirectory() as cache:
        runs = []
        for _ in range(2):
            with tempfile.TemporaryDirectory() as directory:
                cost = harness.measure_new_process(
                    f"directory = {directory!r}\n{_QUIET}{code}", NUMBA_CACHE_DIR=cache
                )
            runs.append((*cost, {(path, path.stat().st_mtime_ns) for path in Path(cache).rglob("*.nbc")}))
    (cold, _, before), (warm, peak, after) = runs
    return cold, warm, round(peak / 1e6), len(after - before)


def main(names):
    headings = "cold (s)", "warm (s)", "peak (MB)", "compiled again"
    harness.print_table_header("Each feature, through Python / the command line", "feature", *headings)
    for name in names:
        call, command = FEATURES[name]
        python = time_cold_and_warm(f"import numpy as np, softcommittee as sc; sc.{call}")
        shell = time_cold_and_warm(
            f"from softcommittee.interface.cli import run_command; sys.exit(run_command(f{command!r}))"
        )
        harness.print_table_row(name, *(f"{a:.3g} / {b:.3g}" for a, b in zip(python, shell, strict=True)))


if __name__ == "__main__":
    print(harness.describe_hardware())
    main(sys.argv[1:] or FEATURES)
