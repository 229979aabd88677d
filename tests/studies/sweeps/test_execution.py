import ast
import errno
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import loky
import numba
import psutil
import pytest
import xarray as xr
from numba.core.compiler_lock import global_compiler_lock

import softcommittee as sc
from softcommittee.runtime import allocations, cgroups
from softcommittee.runtime.memory import get_available_memory, require_memory
from softcommittee.runtime.threads import get_thread_count
from softcommittee.studies.sweeps import execution

BASE = sc.Scenario(noise=0.1, learning_rate=lambda t: 1 / (1 + t))
OVER = {"noise": [0.0, 0.1, 0.2], "seed": [0, 1]}


def sweep_simulations(over=OVER, **options):
    return sc.sweep(BASE, over, sc.simulate, time=2, dimension=50, trials=3, **options)


def get_process_id(scenario):
    return {"process": os.getpid()}


@pytest.fixture
def two_core_machine(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setattr(cgroups, "read_cpu_quota", lambda: 2)
    monkeypatch.setattr(allocations, "read_core_count", lambda: 2)


def test_numbers_depend_neither_on_threads_nor_on_order():
    local = sweep_simulations()
    with ThreadPoolExecutor(3) as pool:
        xr.testing.assert_identical(sweep_simulations(executor=pool), local)
    reversed_axes = sweep_simulations({"seed": [1, 0], "noise": [0.2, 0.1, 0.0]})
    xr.testing.assert_equal(reversed_axes.sortby(["seed", "noise"]).transpose("noise", ...), local)


@pytest.mark.slow
def test_numbers_are_the_same_in_other_processes():
    local = sweep_simulations()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        xr.testing.assert_identical(sweep_simulations(executor=pool), local)
    xr.testing.assert_identical(sweep_simulations(workers=2), local)


@pytest.mark.slow
def test_workers_divide_the_cores_and_a_point_above_their_memory_limit_is_retried_alone(two_core_machine):
    size = 0.7 * get_available_memory()

    def run(scenario):
        if scenario.noise == 1:
            require_memory(size, "This point", "")
        if scenario.noise == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"threads": get_thread_count(), "process": os.getpid()}

    assert (sc.sweep(BASE, {"noise": [0, 0.5, 0.7]}, run, workers=2).threads == 2).all()
    swept = sc.sweep(BASE, {"noise": [0, 1, *range(3, 10)]}, run, workers=2)
    assert swept.threads.values.tolist() == [1, 2] + 7 * [1]
    assert os.getpid() not in swept.process
    swept = sc.sweep(BASE, {"noise": [0, 2, 3, 4, 5, 6, 7]}, run, workers=2)
    assert swept.noise[swept.failed].values.tolist() == [2]
    assert "SIGKILL" in swept.failure.sel(noise=2).item()


@pytest.mark.slow
def test_an_interrupt_kills_the_running_workers(two_core_machine, tmp_path):
    def run(scenario):
        (tmp_path / f"{os.getpid()}.started").touch()
        time.sleep(60)
        (tmp_path / f"{os.getpid()}.completed").touch()

    def interrupt_running_points(fraction):
        if len(list(tmp_path.iterdir())) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sc.sweep(BASE, {"noise": [0, 1, 2]}, run, progress=interrupt_running_points, workers=2)
    assert [path.suffix for path in tmp_path.iterdir()] == [".started"] * 2
    assert not any(psutil.pid_exists(int(path.stem)) for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("point_seconds", "compilation_seconds", "point_count", "workers", "expected_local_count"),
    [
        (0.01, 0, 50, None, 50),
        (0.01, 30, 50, None, 50),
        (0.75, 0, 6, None, 6),
        (0.75, 0, 50, None, 3),
        (60, 0, 5, None, 1),
        (60, 0, 2, None, 2),
        (60, 0, 5, 1, 5),
        (0.01, 0, 5, 2, 0),
    ],
)
def test_only_long_sweeps_use_workers_and_every_point_runs_once(
    two_core_machine,
    monkeypatch,
    point_seconds,
    compilation_seconds,
    point_count,
    workers,
    expected_local_count,
):
    """The clock is simulated, and a thread stands in for the worker processes."""
    elapsed, started = [0.0], []
    monkeypatch.setattr(execution, "perf_counter", lambda: elapsed[0])
    monkeypatch.setattr("numba.core.event.timer", lambda: elapsed[0])
    monkeypatch.setattr(execution, "start_worker_pool", lambda *arguments: ThreadPoolExecutor(1))

    def compute_point(call, limits, progress=lambda fraction: None):
        with global_compiler_lock:
            elapsed[0] += 0 if started else compilation_seconds
        started.append(call.problem.noise)
        elapsed[0] += point_seconds
        progress(0.1)
        return xr.Dataset({"is_local": threading.current_thread() is calling_thread})

    calling_thread = threading.current_thread()
    monkeypatch.setattr(execution.Call, "execute", compute_point)
    swept = sc.sweep(BASE, {"noise": range(point_count)}, time=1, workers=workers)
    assert started == list(range(point_count))
    assert swept.is_local.values.tolist() == [index < expected_local_count for index in range(point_count)]


DAEMONIC_SCRIPT = """
import multiprocessing, softcommittee as sc
from softcommittee.studies.sweeps import execution

def compute_in_daemon(workers):
    execution._POOL_STARTUP_SECONDS = execution._DISPATCH_SECONDS = 0
    swept = sc.sweep(sc.Scenario(), {"noise": range(1, 5)}, lambda s: {"square": s.noise**2}, workers=workers)
    linear = sc.Scenario(students=1, activation="linear", noise=0.5)
    tuned = sc.tune(linear, {"learning_rate": (0.1, 1)}, time=5)
    return swept.square.values.tolist(), tuned.scenario.model_dump_json()

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(repr(pool.map(compute_in_daemon, [None, 2])))
"""


@pytest.mark.slow
def test_sweep_and_tune_compute_their_points_in_a_daemonic_process(tmp_path):
    (script := tmp_path / "script.py").write_text(DAEMONIC_SCRIPT)
    output = subprocess.run([sys.executable, script], check=True, capture_output=True, text=True).stdout
    linear = sc.Scenario(students=1, activation="linear", noise=0.5)
    expected = sc.tune(linear, {"learning_rate": (0.1, 1)}, time=5).scenario.model_dump_json()
    assert ast.literal_eval(output) == [([1, 4, 9, 16], expected)] * 2


def test_points_run_in_the_calling_process_if_no_worker_can_start(monkeypatch):
    def raise_error(*arguments, **options):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(loky, "ProcessPoolExecutor", raise_error)
    assert (sc.sweep(BASE, {"noise": [0, 1, 2]}, get_process_id, workers=2).process == os.getpid()).all()


def test_an_unpicklable_run_is_computed_locally_and_reported_on_an_executor(monkeypatch):
    monkeypatch.setattr(execution, "start_worker_pool", lambda *arguments: ThreadPoolExecutor(1))
    lock = threading.Lock()

    def run(scenario):
        with lock:
            return {"double": 2 * scenario.noise}

    assert sc.sweep(BASE, {"noise": [1, 2]}, run, workers=2).double.values.tolist() == [2, 4]
    with ThreadPoolExecutor(1) as pool, pytest.raises(sc.ComputationError, match="picklable"):
        sc.sweep(BASE, {"noise": [1, 2]}, run, executor=pool)


def test_short_sweeps_start_no_process():
    assert (sc.sweep(BASE, {"noise": [0, 1, 2]}, get_process_id).process == os.getpid()).all()


def test_an_executor_that_was_shut_down_is_reported():
    with ThreadPoolExecutor(1) as pool:
        pass
    with pytest.raises(sc.ComputationError, match="after shutdown"):
        sweep_simulations(executor=pool)


def test_a_worker_never_uses_stale_module_state(tmp_path):
    (tmp_path / "settings.py").write_text("rate = 1.0")
    (tmp_path / "study.py").write_text("""
import os, numpy as np, loky, settings, softcommittee as sc

def read_rate(scenario):
    return {"rate": scenario.learning_rate(0), "process": os.getpid()}

scenario = sc.Scenario(learning_rate=lambda t: settings.rate, activation=lambda x: np.sin(x))
with loky.ProcessPoolExecutor(1) as executor:
    for settings.rate in 1.0, 2.0:
        result = sc.sweep(scenario, {"noise": [0.0]}, read_rate, executor=executor)
        print(result.rate.item(), "local" if result.process.item() == os.getpid() else "worker")
""")
    output = subprocess.check_output([sys.executable, "study.py"], cwd=tmp_path, text=True)
    assert output.splitlines() == ["1.0 worker", "2.0 local"]
