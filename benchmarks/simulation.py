"""`simulate` against the plain loop and against the hardware's limits.

Run `python benchmarks/simulation.py [table ...]`. Every time is for whole trials, with their data and 101
output times, on one core, unless the table says otherwise. Set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=
(empty) to time both programs with AVX2 alone.
"""

import math
import sys
import time

import harness
import numba
import numpy as np
import plain_loop

import softcommittee as sc
from softcommittee.model.request import parse_output_times
from softcommittee.runtime.cache_lines import allocate_aligned
from softcommittee.runtime.compilation import JIT_OPTIONS
from softcommittee.runtime.vector_builder import Accumulator, vector_intrinsic
from softcommittee.simulation.cpu.kernels.layout import round_up
from softcommittee.simulation.cpu.kernels.tiles import PREFETCH_DISTANCE, TILE_EXAMPLES, load_row_addresses
from softcommittee.simulation.cpu.student import Student


def build_scenario(K=2, M=None, alpha=20, **fields):
    """Build a scenario with label noise 0.3."""
    return sc.Scenario(**{"students": K, "teachers": M, "alpha": alpha, "noise": 0.3} | fields)


def time_simulation(scenario, time, dimension, trials=1, cores=1):
    """Measure the seconds that `simulate` takes, without compilation."""
    sc.simulate(scenario, 0.1, min(dimension, 500), trials=1)
    with harness.limit_cores(cores):
        return harness.measure_seconds(
            lambda: sc.simulate(scenario, time, dimension, trials), repeats=5, budget=4
        )


def time_plain_loop(scenario, time, dimension):
    """Measure the seconds that one trial of the plain loop takes, without compilation."""
    plain_loop.run_trial(scenario, [0, 1], 100)
    with harness.limit_cores(1):
        return harness.measure_seconds(
            lambda: plain_loop.run_trial(scenario, parse_output_times(time), dimension), budget=2
        )


def compare_with_plain_loop(title, cases):
    """Print the times of both programs for `cases` of (N, K, M, alpha, end time)."""
    harness.print_table_header(title, "N", "K", "M", "alpha", "t", "simulate (s)", "plain loop (s)", "ratio")
    for N, K, M, alpha, end_time in cases:
        scenario = build_scenario(K, M, alpha, learning_rate=1 / K)
        seconds, plain_seconds = (
            time_simulation(scenario, end_time, N),
            time_plain_loop(scenario, end_time, N),
        )
        harness.print_table_row(N, K, M, alpha, end_time, seconds, plain_seconds, plain_seconds / seconds)


def benchmark_fixed_set():
    """Compare with the plain loop on the manual's two main cases."""
    compare_with_plain_loop("A fixed set", [(1000, 2, 2, 20, 1000), (5000, 2, 2, 20, 1000)])


def benchmark_sizes():
    """Compare with the plain loop over a range of N, K, M and alpha."""
    cases = [
        (100, 2, 2, 20, 1000), (237, 5, 3, 100, 1000), (500, 1, 1, 20, 1000), (500, 2, 2, 0.5, 1000),
        (500, 2, 2, 20, 1000), (517, 3, 32, 5, 1000), (500, 4, 4, 20, 1000), (777, 7, 7, 100, 300),
        (700, 32, 32, 5, 300), (1234, 13, 1, 2, 300), (3001, 32, 4, 1, 30), (9001, 5, 5, 1, 30),
        (20_000, 2, 2, 0.5, 10),
    ]  # fmt: skip
    compare_with_plain_loop("Other sizes", cases)


def benchmark_fresh_examples():
    """Compare with the plain loop at alpha = inf, and time a million steps for several N and K."""
    compare_with_plain_loop("Fresh examples", [(1000, 2, 2, math.inf, 100), (1000, 32, 32, math.inf, 30)])
    harness.print_table_header("A million fresh examples", "N", "K = 2 (s)", "K = 8 (s)", "K = 32 (s)")
    for N in (100, 1000, 20_000, 10**6):
        harness.print_table_row(
            N, *(time_simulation(build_scenario(K, alpha=math.inf), 10**6 / N, N) for K in (2, 8, 32))
        )


def time_step(scenario, dimension, steps):
    """Measure the median seconds per example inside the training kernel."""
    train_on_range, durations = Student.train_on_range, []

    def train_with_timer(student, start, stop):
        start_time = time.perf_counter()
        train_on_range(student, start, stop)
        if stop - start > 100:
            durations.append((time.perf_counter() - start_time) / (stop - start))

    Student.train_on_range = train_with_timer
    try:
        sc.simulate(scenario, [steps / dimension], dimension, trials=1)
    finally:
        Student.train_on_range = train_on_range
    return np.median(durations)


def benchmark_options():
    """Time each scenario option relative to the default erf network."""
    cases = [
        *({"activation": name} for name in ("relu", "linear", "tanh", "gelu", "quadratic")),
        *({"rule": name, "labels": "sign"} for name in ("hebbian", "perceptron", "adatron")),
        {"output_learning_rate": 0.1},
        {"weight_decay": 0.01},
        {"learning_rate": [(0, 0.02), (300, 0.01)], "weight_decay": [(0, 0), (300, 0.1)]},
        {"learning_rate": lambda t: 0.02 / math.sqrt(1 + t)},
        {"sampling": "epochs"},
        *({"batch": size} for size in (2, 3, 5, 64)),
        {"batch_fraction": 0.1},
        {"batch_fraction": 1},
        {"inputs": "binary"},
        {"inputs": {"power_law": 1}},
    ]
    harness.print_table_header(
        "Options against erf, N = 1000, K = 2, alpha = 5", "option", "a step", "a trial to t = 1000"
    )
    erf = build_scenario(alpha=5, learning_rate=0.02)
    for fields in cases:
        name = ", ".join(f"{key} = {'a function' if callable(v) else v}" for key, v in fields.items())
        pair = erf.replace(**fields), erf
        sc.simulate(pair[0], 1, 100, trials=1)
        # Alternating the two keeps a drift in the machine's speed out of their ratio.
        rounds = [
            [
                [
                    time_step(s, 1000, 300_000),
                    harness.measure_seconds(lambda s=s: sc.simulate(s, 1000, trials=1), 1),
                ]
                for s in pair
            ]
            for _ in range(5)
        ]
        harness.print_table_row(
            name, *np.median([np.divide(option, baseline) for option, baseline in rounds], axis=0)
        )


@vector_intrinsic
def _emit_multiply_adds(emitter, values, count):
    """Emit twelve independent chains of `count` scalar multiply-adds each, in vector registers."""
    factor, sums = (
        emitter.load_vector(values.data, 0),
        [Accumulator(emitter, emitter.load_broadcast(values.data, i)) for i in range(12)],
    )
    with emitter.loop_over_range(emitter.builder.sdiv(count, emitter.add_indices(emitter.lane_count))):
        for total in sums:
            total.add_term(total.load_sum() * factor)
    emitter.store_vector(sum((total.load_sum() for total in sums), emitter.zero), values.data, 0)


@vector_intrinsic
def _read_tile(emitter, total, rows, order, position):
    """Emit the sum of a tile's rows into `total`, with the training kernel's prefetching."""
    addresses, prefetch_addresses = (
        load_row_addresses(emitter, rows, order, position, range(offset, offset + TILE_EXAMPLES))
        for offset in (0, PREFETCH_DISTANCE)
    )
    accumulator = Accumulator(emitter, emitter.load_vector(total.data, 0))
    with emitter.loop_over_columns(rows) as column:
        for row in prefetch_addresses:
            emitter.prefetch_line(row, column)
        a, b, c, d = (emitter.load_vector(row, column) for row in addresses)
        accumulator.add_term((a + b) + (c + d))
    emitter.store_vector(accumulator.load_sum(), total.data, 0)


@numba.njit(nogil=True, **JIT_OPTIONS)
def _run_multiply_adds(values, count):
    _emit_multiply_adds(values, count)


@numba.njit(nogil=True, **JIT_OPTIONS)
def _read_rows(total, rows, order):
    for position in range(0, len(order) - PREFETCH_DISTANCE - TILE_EXAMPLES, TILE_EXAMPLES):
        _read_tile(total, rows, order, position)


def benchmark_hardware_limit():
    """Compare a step with its lower bounds: reading N bytes of a random row, and 2KN multiply-adds."""
    headings = (
        "N",
        "K",
        "step (ns)",
        "reading a random row (ns)",
        "multiply-adds (ns)",
        "fraction of the limit",
    )
    harness.print_table_header("The training kernel on 500 MB of inputs", *headings)
    register = np.zeros(16, np.float32)
    for N, K in (5000, 2), (5000, 8), (5000, 32), (20_000, 2), (20_000, 8):
        rows = allocate_aligned((500_000_000 // N, round_up(N, 64) // 4), np.float32)
        rows += 1
        order = np.random.default_rng(0).integers(len(rows), size=len(rows))
        reading = harness.measure_seconds(
            lambda rows=rows, order=order: _read_rows(register, rows, order), 5
        ) / len(order)
        del rows
        register[:] = 0
        arithmetic = (
            2 * K * N * harness.measure_seconds(lambda: _run_multiply_adds(register, 10**8), 5) / 12e8
        )
        step = time_step(build_scenario(K, alpha=len(order) / N, learning_rate=1 / K), N, 4e9 / (K * N))
        harness.print_table_row(
            N, K, 1e9 * step, 1e9 * reading, 1e9 * arithmetic, max(reading, arithmetic) / step
        )


def benchmark_scaling():
    """Measure how the time grows with N, t, trials, alpha and the number of output times."""
    harness.print_table_header(
        "Ten times the work, from N = 1000, alpha = 2, t = 100, one trial", "ten times", "time ratio"
    )
    scenario = build_scenario(alpha=2)
    baseline = time_simulation(scenario, 100, 1000)
    harness.print_table_row("N (100 times the arithmetic)", time_simulation(scenario, 100, 10_000) / baseline)
    harness.print_table_row("t", time_simulation(scenario, 1000, 1000) / baseline)
    harness.print_table_row("trials", time_simulation(scenario, 100, 1000, trials=10) / baseline)
    harness.print_table_row("alpha", time_simulation(build_scenario(), 100, 1000) / baseline)
    harness.print_table_header("Output times, N = 1000, alpha = 20, t = 1000", "output times", "seconds")
    for count in (10, 100, 1000, 10_000):
        harness.print_table_row(count, time_simulation(build_scenario(), np.linspace(0, 1000, count), 1000))


def benchmark_threads():
    """Measure the speedup of two threads over one."""
    harness.print_table_header("Two cores against one", "N", "alpha", "t", "trials", "ratio")
    for N, alpha, end_time, trials in (
        (200, 20, 1000, 20),
        (1000, 20, 1000, 4),
        (5000, 20, 1000, 2),
        (1000, math.inf, 1000, 4),
    ):
        serial, parallel = (
            time_simulation(build_scenario(alpha=alpha), end_time, N, trials, cores) for cores in (1, 2)
        )
        harness.print_table_row(N, alpha, end_time, trials, serial / parallel)


def benchmark_memory():
    """Measure the time and the peak memory of one trial in a new process."""
    harness.print_table_header("One trial in a new process", "N", "alpha", "t", "seconds", "peak memory (MB)")
    for N, alpha, end_time in (
        (1000, 20, 1000),
        (1000, 20, 10_000),
        (5000, 20, 1000),
        (1000, math.inf, 10_000),
    ):
        call = f"sc.simulate(sc.Scenario(alpha='{alpha}', noise=0.3), {end_time}, {N}, trials=1)"
        seconds, peak = harness.measure_new_process(f"import softcommittee as sc; {call}")
        harness.print_table_row(N, alpha, end_time, seconds, round(peak / 1e6))


TABLES = {
    "headline": benchmark_fixed_set,
    "sizes": benchmark_sizes,
    "fresh": benchmark_fresh_examples,
    "options": benchmark_options,
    "limit": benchmark_hardware_limit,
    "scaling": benchmark_scaling,
    "threads": benchmark_threads,
    "memory": benchmark_memory,
}

if __name__ == "__main__":
    print(harness.describe_hardware())
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
