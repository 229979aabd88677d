"""Each theory's distance from simulation and its run time: the tables of docs/methods.md.

Run `python benchmarks/methods.py`, or name some methods after it.
"""

import sys
import time
from itertools import product

import harness
import numpy as np

import softcommittee as sc
from softcommittee.model.statistics import average_over_trials
from softcommittee.runtime.errors import ComputationError

TIMES = [5, 10, 20]
SCENARIOS = [
    sc.Scenario(alpha=alpha, noise=noise, learning_rate=1)
    for alpha, noise in product([0.5, 2, 10, 50], [0, 0.3, 0.6])
]
ERRORS = ("generalization_error", "training_error")
# Training errors tend to zero on a small set. Below this they are compared on an absolute scale.
MIN_ERROR_SCALE = 1e-3


def simulate_errors(scenario):
    """Return the errors' means and `_sem`s over trials, with more trials at small α, where they vary more."""
    runs = sc.simulate(scenario, TIMES, dimension=1000, trials=max(64, round(600 / scenario.alpha**0.7)))
    return average_over_trials(runs[list(ERRORS)])


def time_prediction(scenario, method):
    """Return the curve at default settings, or None if it does not converge, and the CPU seconds used."""
    if method == "one-pass":
        scenario = scenario.replace(alpha=np.inf)
    with harness.limit_cores(1):
        sc.predict(scenario, [0.1], method)
        start_time = time.process_time()
        try:
            curve = sc.predict(scenario, TIMES, method)
        except ComputationError:
            curve = None
        return curve, time.process_time() - start_time


def compute_max_percentage(difference, mean):
    """Compute the signed `difference` of largest magnitude over time, in per cent of `mean`."""
    return float(max(100 * difference.values / np.maximum(mean.values, MIN_ERROR_SCALE), key=abs))


def format_deviation(curve, mean, name):
    """Format the table cell for the deviation of `curve` from `mean` in the variable `name`."""
    if curve is None:
        return "–"
    value = compute_max_percentage(curve[name] - mean[name], mean[name])
    return f"{value:+.{int(abs(value) < 10)}f}" if abs(value) >= 0.05 else "0.0"


def main(methods):
    print(harness.describe_hardware())
    measurements = [
        (scenario, simulate_errors(scenario), [time_prediction(scenario, method) for method in methods])
        for scenario in SCENARIOS
    ]
    headings = "α", "noise", *(f"`{method}`" for method in methods)
    for name in ERRORS:
        harness.print_table_header(
            f"{name}: largest difference from simulation (%)", *headings, "simulation's s.e."
        )
        for scenario, mean, results in measurements:
            cells = [format_deviation(curve, mean, name) for curve, _ in results]
            harness.print_table_row(
                scenario.alpha,
                scenario.noise,
                *cells,
                f"{compute_max_percentage(mean[name + '_sem'], mean[name]):.1f}",
            )
    harness.print_table_header("CPU seconds", *headings)
    for scenario, _, results in measurements:
        harness.print_table_row(
            scenario.alpha, scenario.noise, *(float(f"{seconds:.2g}") for _, seconds in results)
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(sc.methods.METHODS))
