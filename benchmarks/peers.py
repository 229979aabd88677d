"""softcommittee against nn2pp (github.com/sgoldt/nn2pp), each on one core.

Build its simulator `nn2pp.cpp` and its integrator `scmpp_ode.cpp` yourself, then run
`python benchmarks/peers.py --simulator PATH --integrator PATH`, with either or both. For each, one table
checks that the two programs solve the same problem, and one times them.
"""

import argparse
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import harness
import numpy as np
from simulation import build_scenario, time_simulation

import softcommittee as sc

END_TIME = 1000
SINGLE_THREAD_ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def build_flags(scenario):
    """Convert a scenario to nn2pp's flags. It averages over a batch, and counts time in batches / N."""
    batch_size = scenario.batch
    values = {"K": scenario.K, "M": scenario.M, "sigma": scenario.noise}
    values |= {"lr": batch_size * scenario.learning_rate, "wd": batch_size * scenario.weight_decay}
    values |= {"lr2": batch_size * scenario.output_learning_rate}
    values |= ({} if batch_size == 1 else {"bs": batch_size}) | (
        {} if scenario.fresh_examples else {"ts": scenario.alpha}
    )
    return [f"--{name}={value}" for name, value in values.items()] + ["--both"] * scenario.trains_outputs


def write_initial_state(scenario, work_directory):
    """Write the initial state for the integrator, and return the flag that reads it."""
    for name, values in zip("QRTvA", [*scenario.overlaps(), *scenario.output_weights()], strict=True):
        np.savetxt(work_directory / f"start_{name}0.dat", values)
    return "--prefix=start"


def read_log_lines(command, work_directory):
    """Run `command`, and yield the elapsed seconds and the numbers of each line that it logs."""
    start_time = time.perf_counter()
    with subprocess.Popen(
        command, cwd=work_directory, env=SINGLE_THREAD_ENVIRONMENT, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            for line in process.stdout:
                if not line.startswith("#"):
                    yield time.perf_counter() - start_time, [float(cell) for cell in line.split(",")]
        finally:
            process.kill()


def time_simulator(binary, scenario, dimension, work_directory):
    """Measure nn2pp's seconds for generating its data and for one step, excluding logging.

    It logs at 200 times spaced evenly in log t, so this end time puts them at t = 0, 0.1, 1, 10 and so on.
    A linear fit to the intervals between those lines separates the cost of a line from that of a step.
    """
    timestamps, steps = [], []
    command = [binary, *build_flags(scenario), f"--N={dimension}", "--steps=1e198"]
    for seconds, (t, *_) in read_log_lines(command, work_directory):
        timestamps.append(seconds)
        steps.append(t * dimension)
        if steps[-1] >= 50_000:
            break
    step, logging = np.polyfit(np.diff(steps), np.diff(timestamps), 1)
    return max(timestamps[0] - logging, 0.0), step


def benchmark_simulator(binary, work_directory):
    """Time `simulate` against nn2pp's simulator."""
    headings = "N", "alpha", "simulate (s)", "nn2pp's data (s)", "its step (µs)", "its trial (s)", "ratio"
    harness.print_table_header(
        f"One trial, K = M = 2, t = {END_TIME}; nn2pp's is scaled up from 50,000 steps or more", *headings
    )
    for N, alpha in (1000, 20), (5000, 20), (1000, math.inf):
        scenario = build_scenario(alpha=alpha, learning_rate=1.0, sampling="epochs")
        data, step = time_simulator(binary, scenario, N, work_directory)
        own_seconds, peer_seconds = time_simulation(scenario, END_TIME, N), data + step * END_TIME * N
        harness.print_table_row(
            N, alpha, own_seconds, data, 1e6 * step, peer_seconds, peer_seconds / own_seconds
        )


def benchmark_integrator(binary, work_directory):
    """Time the one-pass theory against nn2pp's integrator."""
    headings = "K = M", "predict (s)", "nn2pp (s)", "ratio", "largest relative difference in the error"
    harness.print_table_header(
        f"One-pass theory to t = {END_TIME}: accuracy 1e-6, against Euler steps of 0.01", *headings
    )
    for K in (2, 8):
        scenario = build_scenario(K, alpha=math.inf, learning_rate=0.5)
        # It logs 300 lines however short the run, so a short run gives the cost of starting and logging.
        command = [binary, *build_flags(scenario), write_initial_state(scenario, work_directory)]
        short, full = (
            list(read_log_lines([*command, f"--steps={end}"], work_directory)) for end in (0.11, END_TIME)
        )
        times, errors = np.array([numbers[:2] for _, numbers in full]).T
        peer_seconds = (full[-1][0] - short[-1][0]) * END_TIME / (times[-1] - short[-1][1][0])
        exact = sc.predict(scenario, times, "one-pass", accuracy=1e-6).generalization_error.values
        with harness.limit_cores(1):
            own_seconds = harness.measure_seconds(
                lambda s=scenario: sc.predict(s, END_TIME, "one-pass", accuracy=1e-6), repeats=10
            )
        harness.print_table_row(
            K, own_seconds, peer_seconds, peer_seconds / own_seconds, np.abs(errors / exact - 1).max()
        )


# Every rate differs, so that a wrong conversion of any one would show.
DISTINCT_RATE_FIELDS = {
    "K": 3,
    "M": 2,
    "learning_rate": 0.7,
    "output_learning_rate": 0.2,
    "weight_decay": 0.05,
}


def check_simulator_conventions(binary, work_directory, runs=24, N=400):
    """Compare each run of nn2pp with trials of `simulate` from the same initial overlaps."""
    scenario, comparisons = build_scenario(alpha=3, batch=4, sampling="epochs", **DISTINCT_RATE_FIELDS), []
    for seed in range(runs):
        command = [
            binary,
            *build_flags(scenario),
            f"--N={N}",
            "--steps=4",
            "--uniform=1",
            "--store",
            f"--seed={seed}",
        ]
        *_, (_, (t, generalization, training, _, _, _, Q11, *_)) = read_log_lines(command, work_directory)
        Q, R, T, v = (
            np.loadtxt(next(work_directory.glob(f"*_s{seed}_{x}0.dat")), delimiter=",") for x in "QRTv"
        )
        start = scenario.replace(Q0=Q, R0=R, T=T, student_outputs=v)
        end = sc.simulate(start, [scenario.batch * t], N, seed=seed).isel(time=0).mean("trial")
        own_values = np.array([end.generalization_error, end.training_error, end.Q[0, 0]])
        comparisons.append([own_values, [generalization, training, Q11] - own_values])
    harness.print_table_header(
        "Both layers, decay, batches and epochs, at t = 16", "", "simulate", "nn2pp - simulate", "±"
    )
    names = "generalization error", "training error", "Q11"
    for name, (own_values, difference) in zip(names, np.transpose(comparisons), strict=True):
        harness.print_table_row(
            name, own_values.mean(), difference.mean(), difference.std(ddof=1) / math.sqrt(runs)
        )


def check_integrator_conventions(binary, work_directory):
    """Check that nn2pp's integrator converges to the one-pass theory as its Euler step shrinks."""
    scenario = build_scenario(
        alpha=math.inf, student_outputs=[1, 0.5, -0.3], teacher_outputs=[1.5, 1], **DISTINCT_RATE_FIELDS
    )
    harness.print_table_header(
        "Both layers and decay, to t = 20", "Euler step", "largest difference in the error, Q, R and v"
    )
    for step in 1e-2, 1e-3, 1e-4:
        command = [
            binary,
            *build_flags(scenario),
            write_initial_state(scenario, work_directory),
            "--steps=20",
            f"--dt={step}",
        ]
        *_, (_, (t, error, _, _, _, _, *state)) = read_log_lines(command, work_directory)
        end = sc.predict(scenario, [t], "one-pass").isel(time=0)
        Q, R = end.Q.values[np.triu_indices(scenario.K)], end.R.values.ravel()
        own_values = np.hstack(
            [end.generalization_error, Q, R, scenario.teacher_outputs, end.student_outputs]
        )
        harness.print_table_row(step, np.abs([error, *state] - own_values).max())


TABLES = {
    "simulator": (check_simulator_conventions, benchmark_simulator),
    "integrator": (check_integrator_conventions, benchmark_integrator),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulator", type=Path, help="the binary built from nn2pp.cpp")
    parser.add_argument("--integrator", type=Path, help="the binary built from scmpp_ode.cpp")
    binaries = {name: path for name, path in vars(parser.parse_args()).items() if path}
    if not binaries:
        parser.error("give --simulator, --integrator or both")
    print(harness.describe_hardware())
    with tempfile.TemporaryDirectory() as work_directory:
        for name, path in binaries.items():
            for print_table in TABLES[name]:
                print_table(path.resolve(), Path(work_directory))
