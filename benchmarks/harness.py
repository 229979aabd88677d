"""Timing and table output for the benchmarks."""

import os
import platform
import subprocess
import sys
import time
from contextlib import contextmanager


def measure_seconds(function, repeats=3, budget=3.0):
    """Return the shortest wall time of up to `repeats` calls, stopping after `budget` seconds in total.

    Call `function` on a small case first, so that compiling is not timed.
    """
    times = []
    while len(times) < repeats and sum(times) < budget:
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return min(times)


@contextmanager
def limit_cores(count):
    """Limit softcommittee and BLAS to `count` threads."""
    import numba
    from threadpoolctl import threadpool_limits

    before, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, count
    try:
        with threadpool_limits(count, user_api="blas"):
            yield
    finally:
        numba.config.NUMBA_NUM_THREADS = before


# A child's peak memory starts at its parent's, so a small intermediate process starts it.
_LAUNCHER = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run([sys.executable, "-c", sys.argv[1]], stdout=sys.stderr, check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_new_process(code, **environment):
    """Return the wall seconds and the peak resident bytes of a new Python process that runs `code`."""
    report = subprocess.check_output([sys.executable, "-c", _LAUNCHER, code], env=os.environ | environment)
    elapsed, peak = report.split()
    return float(elapsed), int(peak) * (1 if sys.platform == "darwin" else 1024)


def describe_hardware():
    """Describe the processor and the versions of Python and numba in one line."""
    import llvmlite.binding
    import numba

    processor = f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}, {os.cpu_count()} cores"
    return f"{processor}; Python {platform.python_version()}, numba {numba.__version__}"


def print_table_header(title, *headings):
    """Start a Markdown table on standard output."""
    print(f"\n{title}\n")
    print_table_row(*headings)
    print_table_row(*["---"] * len(headings))


def print_table_row(*cells):
    """Print one row of a table, with floats to three figures."""
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)
