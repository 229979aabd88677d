"""Xiong and Saad's theories against the plain loop. Run `python benchmarks/closures.py`."""

import harness
import plain_loop

import softcommittee as sc
from softcommittee.model.request import parse_output_times

FIG_2 = sc.Scenario(alpha=20, R0=[[0.001, 0], [0, 0]])
SMALL_SET_CASE = FIG_2.replace(alpha=2), 50
LARGE_SET_CASE = sc.Scenario(alpha=20, learning_rate=1, noise=0.3, R0=0.1), 300
METHODS = "local-gaussian", "replica-gaussian", "mixture", "large-alpha", "replica", "dmft"


def time_plain_trial(scenario, time, dimension):
    plain_loop.run_trial(scenario, [0, 1], 50)
    with harness.limit_cores(1):
        return harness.measure_seconds(
            lambda: plain_loop.run_trial(scenario, parse_output_times(time), dimension)
        )


def time_prediction(scenario, time, method):
    sc.predict(scenario, [0.1], method)
    return harness.measure_seconds(lambda: sc.predict(scenario, time, method), budget=1.5)


def benchmark_local_gaussian():
    harness.print_table_header(
        "Fig. 2 to t = 1000, one core", "R11", "local-gaussian (s)", "plain loop, N = 1000 (s)"
    )
    for R11 in (0.001, 0.01):
        scenario = FIG_2.replace(R0=[[R11, 0], [0, 0]])
        with harness.limit_cores(1):
            harness.print_table_row(
                R11, time_prediction(scenario, 1000, "local-gaussian"), time_plain_trial(scenario, 1000, 1000)
            )


def benchmark_all_methods(methods=METHODS):
    harness.print_table_header(
        "Seconds, on all cores", "", "α = 2 to t = 50", "α = 20, noise 0.3, to t = 300"
    )
    harness.print_table_row(
        "ten plain-loop trials, N = 2000, one core", "", 10 * time_plain_trial(*LARGE_SET_CASE, 2000)
    )
    for method in methods:
        harness.print_table_row(
            method, time_prediction(*SMALL_SET_CASE, method), time_prediction(*LARGE_SET_CASE, method)
        )


if __name__ == "__main__":
    print(harness.describe_hardware())
    benchmark_local_gaussian()
    benchmark_all_methods()
