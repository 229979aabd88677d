"""The one-pass theory on one core: its time across sizes and activations, and its start-up time."""

import harness
import numpy as np

import softcommittee as sc

END_TIME = 1000
CASES = [
    ("erf", 2),
    ("erf", 8),
    ("erf", 32),
    *((g, 2) for g in ("linear", "relu", "gelu", "tanh")),
    ("relu", 8),
]


def measure_solve_times():
    harness.print_table_header(
        f"Seconds to t = {END_TIME} at accuracy 1e-6", "activation", "K = M", "default start", "random start"
    )
    for activation, K in CASES:
        J = np.random.default_rng(0).normal(size=(K, 1000)) / np.sqrt(2000)
        default = sc.Scenario(students=K, activation=activation, learning_rate=1 / K, noise=0.1)
        scenarios = default, default.replace(Q0=J @ J.T, R0=J[:, :K])
        sc.predict(default, 1)
        with harness.limit_cores(1):
            times = [
                harness.measure_seconds(lambda s=s: sc.predict(s, END_TIME), repeats=10, budget=1)
                for s in scenarios
            ]
        harness.print_table_row(activation, K, *times)


def measure_startup_times():
    imports = "import numba, numpy, pydantic.main, scipy.integrate, xarray"
    # xarray imports dask, if it is installed, for its first array. numba imports much for its first kernel.
    first_use = "xarray.Dataset({'x': [0]}); numba.core.registry.cpu_target.target_context.refresh()"
    programs = {
        "import the dependencies": imports,
        "also what they import on first use": f"{imports}; {first_use}",
        "predict in Python": "import softcommittee as sc; sc.predict(sc.Scenario(), 100)",
        "softcommittee predict": "import io, sys; sys.stdout = io.StringIO()\n"
        "from softcommittee.interface.cli import run_command; run_command(['predict'])",
    }
    repetitions = [[harness.measure_new_process(code)[0] for code in programs.values()] for _ in range(3)]
    times = np.min(repetitions, axis=0)
    harness.print_table_header("A new process, with the kernels already compiled", "task", "seconds", "ratio")
    for name, seconds in zip(programs, times, strict=True):
        harness.print_table_row(name, seconds, seconds / times[0])


if __name__ == "__main__":
    print(harness.describe_hardware())
    measure_solve_times()
    measure_startup_times()
