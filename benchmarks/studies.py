"""The overhead of sweeps, and the duration of tuning. Run `python benchmarks/studies.py`."""

import sys
import tempfile
import time

import harness
import numpy as np

import softcommittee as sc

POINT_SECONDS = 0.1


def compute_point(scenario):
    """Predict a learning curve, then spin until `POINT_SECONDS` of CPU time have passed."""
    end = time.thread_time() + POINT_SECONDS
    result = sc.predict(scenario, 10)
    while time.thread_time() < end:
        sum(range(1000))
    return result


def time_sweep(count, core_count):
    with tempfile.TemporaryDirectory() as store, harness.limit_cores(core_count):
        over = {"noise": np.linspace(0, 1, count)}
        return harness.measure_seconds(lambda: sc.sweep(sc.Scenario(), over, compute_point, store), repeats=1)


def benchmark_sweeps(count=1000, core_counts=(1, 2)):
    compute_point(sc.Scenario())
    title = f"{count} points of {POINT_SECONDS} s, with a store"
    harness.print_table_header(
        title, "cores", "time (s)", "cost / points", "speed against the points on one core"
    )
    for core_count in core_counts:
        elapsed_seconds, serial_seconds = time_sweep(count, core_count), count * POINT_SECONDS
        harness.print_table_row(
            core_count,
            elapsed_seconds,
            core_count * elapsed_seconds / serial_seconds,
            serial_seconds / elapsed_seconds,
        )


def benchmark_tunings():
    fresh, fixed = sc.Scenario(noise=0.3), sc.Scenario(activation="relu", alpha=4, noise=0.5)
    rate, decay = {"learning_rate": (0.05, 5)}, {"weight_decay": (0, 0.5)}
    cases = {
        "learning rate, alpha = inf": (fresh, rate, 200, {}),
        "rate and decay, alpha = inf": (fresh, rate | decay, 200, {}),
        "schedule of 9 knots, alpha = inf": (fresh, rate, 200, {"knots": 9}),
        "decay, ReLU, alpha = 4": (fixed, decay, 20, {"accuracy": 0.03}),
    }
    harness.print_table_header("Tuning", "case", "time (s)", "one prediction (s)")
    for name, case in cases.items():
        harness.print_table_row(name, *time_tuning(*case))


def time_tuning(scenario, over, end_time, options):
    def run_prediction():
        sc.predict(scenario, end_time, accuracy=options.get("accuracy"))

    run_prediction()
    return harness.measure_seconds(
        lambda: sc.tune(scenario, over, end_time, **options)
    ), harness.measure_seconds(run_prediction)


if __name__ == "__main__":
    print(harness.describe_hardware())
    for name, run_benchmark in {"sweeps": benchmark_sweeps, "tunings": benchmark_tunings}.items():
        if name in sys.argv[1:] or len(sys.argv) == 1:
            run_benchmark()
