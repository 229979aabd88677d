"""`dmft` against our own simulator, on one core. Run `python benchmarks/dmft.py [table ...]`."""

import sys

import harness
import numpy as np

import softcommittee as sc

SPECIALIZATION = sc.Scenario(alpha=20, learning_rate=1, noise=0.3, R0=0.2)
TIMES = np.array([10, 25, 50, 75, 100, 150, 200, 300.0])
ERRORS = ("generalization_error", "training_error")


def timed(function, *arguments, **options):
    """The seconds of one call on one core, and its result."""
    results = []
    with harness.limit_cores(1):
        seconds = harness.measure_seconds(lambda: results.append(function(*arguments, **options)), budget=2)
    return seconds, results[0]


def targets():
    harness.print_table_header("K = M = 2, alpha = 20, noise 0.3", "call", "seconds", "ratio")
    trial, _ = timed(sc.simulate, SPECIALIZATION, TIMES, 5000, trials=1)
    harness.print_table_row("one trial at N = 5000, t = 300", trial, "")
    short = np.mean([timed(sc.predict, SPECIALIZATION, TIMES, seed=seed)[0] for seed in range(4)])
    harness.print_table_row("dmft to t = 300, mean of 4 seeds", short, f"{short / trial:.2g} trials")
    long, _ = timed(sc.predict, SPECIALIZATION, TIMES * 10 / 3)
    harness.print_table_row("dmft to t = 1000", long, f"{long / short:.2g} × t = 300")
    both = (
        harness.measure_seconds(
            lambda: [sc.predict(SPECIALIZATION, TIMES, seed=seed) for seed in range(4)], 1
        )
        / 4
    )
    harness.print_table_row("dmft to t = 300 on all cores", both, f"{short / both:.2g} × faster")


def cheapest_simulation():
    """The trials that bring bias and 2.5 standard errors within 1%, at the N that needs the least time.

    The bias is b/N, with b measured at N = 100 against the theory, less two of its standard errors.
    """
    cases = {
        "overfitting, alpha = 2, t = 40": (SPECIALIZATION.replace(alpha=2, noise=0.5), TIMES * 40 / 300),
        "specialization, alpha = 20, t = 300": (SPECIALIZATION, TIMES),
    }
    harness.print_table_header("The cost of 1%", "case", "dmft (s)", "simulation (s)", "at N", "trials")
    for name, (scenario, times) in cases.items():
        seconds, theory = timed(sc.predict, scenario, times)
        exact = theory[list(ERRORS)].to_dataarray()
        small = sc.simulate(scenario, times, 100, trials=1000)[list(ERRORS)].to_dataarray() / exact - 1
        bias = 100 * (abs(small.mean("trial")) - 2 * small.std("trial") / np.sqrt(1000)).clip(min=0)
        options = []
        for N in (250, 500, 1000, 2000, 4000, 8000):
            if (bias / N).max() < 0.008:
                trials = int(np.ceil(((2.5 * small.std("trial") / (0.01 - bias / N)) ** 2).max() * 100 / N))
                options.append((trials * timed(sc.simulate, scenario, times, N, trials=2)[0] / 2, N, trials))
        harness.print_table_row(name, seconds, *min(options, default=("none", "> 8000", "")))


def sizes():
    cases = [
        (1, 1, 100, "erf", 700, 10), (3, 2, 7, "relu", 70, 10_000), (2, 5, 0.5, "tanh", 7, 101),
        (7, 7, 13, "gelu", 30, 101), (32, 32, 30, "erf", 10, 10),
    ]  # fmt: skip
    headings = "K", "M", "alpha", "activation", "t", "output times", "dmft (s)", "ten trials, N = 1000 (s)"
    harness.print_table_header("Other sizes, with noise 0.3", *headings)
    for K, M, alpha, activation, end, count in cases:
        scenario = sc.Scenario(
            students=K, teachers=M, alpha=alpha, activation=activation, noise=0.3, learning_rate=1 / K
        )
        sc.predict(scenario, [0], accuracy=0.1)
        sc.simulate(scenario, 0.1, 100, trials=1)
        times = np.linspace(0, end, count)
        seconds = (timed(run, scenario, times)[0] for run in (sc.predict, sc.simulate))
        harness.print_table_row(K, M, alpha, activation, end, count, *seconds)


TABLES = {table.__name__: table for table in (targets, cheapest_simulation, sizes)}

if __name__ == "__main__":
    print(harness.describe_hardware())
    sc.predict(SPECIALIZATION, 1, accuracy=0.1)
    sc.simulate(SPECIALIZATION, 1, 100, trials=1)
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
