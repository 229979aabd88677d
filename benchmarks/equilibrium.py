"""The cost of equilibrium's theories and of sampling, at small and large sizes.

Name any of `targets`, `theories` and `networks` to run only those.
"""

import sys
from functools import partial

import harness
import numpy as np

import softcommittee as sc
from softcommittee.runtime.progress import ignore_progress
from softcommittee.simulation.equilibrium.landscape import EnergyLandscape

LARGE_K = sc.Ensemble(noise=0.2)
FIVE_UNITS = LARGE_K.replace(units=5)
LOADS = np.geomspace(0.01, 1000, 100)


def time_call(function, *arguments, **options):
    return harness.measure_seconds(
        partial(function, *arguments, **options, progress=ignore_progress), repeats=10, budget=0.5
    )


def build_loads(point_count):
    """Build loads that span the transition."""
    return np.geomspace(1, 30, point_count)


def benchmark_targets():
    curve_seconds = time_call(sc.equilibrium, LARGE_K, build_loads(200))
    time_diagram = partial(time_call, sc.transitions, LARGE_K, examples_per_weight=LOADS)
    harness.print_table_header("Noise 0.2", "task", "seconds", "in learning curves")
    for name, seconds in {
        "learning curve, 200 loads through the transition": curve_seconds,
        "ten trained networks, K = 5, N = 100, load 10": time_call(sc.sample, FIVE_UNITS, 10),
        "phase diagram, 100 noises × 100 loads": time_diagram(noise=np.linspace(0, 1, 100)),
        "phase diagram, 100 temperatures × 100 loads": time_diagram(temperature=np.linspace(0, 0.1, 100)),
    }.items():
        harness.print_table_row(name, seconds, seconds / curve_seconds)


def benchmark_theories():
    high_temperature = {"ansatz": "high-temperature"}
    harness.print_table_header("Theories", "task", "points", "seconds", "ms a point")
    for name, sizes, measure_seconds in [
        ("1RSB curve", (1, 2000, 20_000), lambda n: time_call(sc.equilibrium, LARGE_K, 7 * build_loads(n))),
        (
            "1RSB, T = 0.01",
            (2000,),
            lambda n: time_call(sc.equilibrium, LARGE_K.replace(temperature=0.01), build_loads(n)),
        ),
        ("RS curve", (2000,), lambda n: time_call(sc.equilibrium, LARGE_K, build_loads(n), ansatz="rs")),
        (
            "fixed Δ",
            (2000,),
            lambda n: time_call(sc.equilibrium, LARGE_K, 6, specialization=np.arange(n) / n),
        ),
        ("lines", (1, 1000), lambda n: time_call(sc.transitions, LARGE_K, noise=np.linspace(0.2, 3, n))),
        *(
            (
                f"high temperature, K = {K}",
                (200,),
                lambda n, K=K: time_call(
                    sc.equilibrium, sc.Ensemble(units=K, temperature=0.1), build_loads(n), **high_temperature
                ),
            )
            for K in (3, 37, 1000)
        ),
        *(
            (f"finite K = {K}", (1,), lambda _, K=K: time_call(sc.equilibrium, LARGE_K.replace(units=K), 13))
            for K in (2, 5, 11)
        ),
    ]:
        for point_count in sizes:
            elapsed = measure_seconds(point_count)
            harness.print_table_row(name, point_count, elapsed, 1e3 * elapsed / point_count)


def benchmark_networks():
    harness.print_table_header(
        "Two trials at load 10", "K", "N", "T", "seconds", "gradient, ms", "its products in NumPy, ms"
    )
    for units, dimension, T in [
        (2, 37, 0),
        (7, 333, 0),
        (2, 1000, 0),
        (32, 70, 0),
        (3, 37, 0.02),
        (9, 90, 0.02),
    ]:
        ensemble, rng = LARGE_K.replace(units=units, temperature=T), np.random.default_rng(0)
        landscape = EnergyLandscape(ensemble, 10 * units * dimension, dimension, rng)
        weights, inputs = rng.normal(size=(units, dimension)), np.hstack(landscape.inputs)[:dimension]
        with harness.limit_cores(1):
            kernel_seconds = harness.measure_seconds(
                partial(landscape.evaluate_potential, weights), repeats=10
            )
            numpy_seconds = harness.measure_seconds(lambda w=weights, x=inputs: w @ x @ x.T, repeats=10)
        harness.print_table_row(
            units,
            dimension,
            T,
            time_call(sc.sample, ensemble, 10, dimension, 2),
            1e3 * kernel_seconds,
            1e3 * numpy_seconds,
        )


def main():
    print(harness.describe_hardware())
    sc.transitions(LARGE_K)
    sc.equilibrium(LARGE_K, 10)
    sc.equilibrium(LARGE_K.replace(units=2), 10)
    sc.sample(FIVE_UNITS, 10, dimension=10, trials=1)
    benchmarks = {
        "targets": benchmark_targets,
        "theories": benchmark_theories,
        "networks": benchmark_networks,
    }
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()


if __name__ == "__main__":
    main()
