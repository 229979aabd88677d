"""A real scheduler and two worker processes, on loopback only."""

import os
import signal
import socket
import time

import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import softcommittee as sc
from softcommittee.runtime.memory import get_available_memory, require_memory
from softcommittee.runtime.threads import get_thread_count
from softcommittee.studies.sweeps import cluster as cluster_module

pytestmark = pytest.mark.slow

BASE = sc.Scenario(alpha=3, learning_rate=lambda t: 1 / (1 + t))
OVER = {"noise": np.linspace(0, 0.5, 6), "seed": [0, 1]}
SIMULATION_OPTIONS = {"time": 3, "dimension": 60, "trials": 2}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="2GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as local_cluster:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [
            connection
            for process in processes
            for connection in process.net_connections()
            if connection.status == "LISTEN"
        ]
        assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}
        yield local_cluster


def test_a_cluster_gives_the_numbers_of_a_local_run(cluster):
    local = sc.sweep(BASE, OVER, sc.simulate, **SIMULATION_OPTIONS)
    xr.testing.assert_identical(
        sc.sweep(BASE, OVER, sc.simulate, executor=cluster.scheduler_address, **SIMULATION_OPTIONS), local
    )
    theory = {"problem": sc.Scenario(alpha=10), "over": {"noise": [0.1, 0.3]}, "time": 5}
    with Client(cluster, set_as_default=False) as client:
        xr.testing.assert_identical(sc.sweep(**theory, executor=client), sc.sweep(**theory))


def test_a_worker_that_is_killed_during_a_point_does_not_change_the_result(cluster, tmp_path):
    def run(scenario, seed):
        (tmp_path / f"{os.getpid()}.worker").touch()
        if (scenario.noise, seed) == (0.2, 1) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.1)
        return sc.simulate(scenario, seed=seed, **SIMULATION_OPTIONS)

    swept = sc.sweep(BASE, OVER, run, store=tmp_path / "store", executor=cluster.scheduler_address)
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("*.worker"))) >= 2
    xr.testing.assert_identical(swept, sc.sweep(BASE, OVER, sc.simulate, **SIMULATION_OPTIONS))


def test_a_point_above_the_memory_limit_of_a_worker_is_refused(cluster):
    def run(scenario):
        require_memory(scenario.noise * 1e9, "This point", "")
        return {"usable": get_available_memory()}

    with Client(cluster, set_as_default=False) as client:
        swept = sc.sweep(BASE, {"noise": [0.1, 1.7]}, run, executor=client)
        assert client.submit(get_thread_count).result() == 1
    assert swept.failed.values.tolist() == [False, True]
    assert "needs 1.7 GB" in swept.failure[1].item()
    # dask pauses a worker at 80% of its limit.
    assert 0.5e9 < swept.usable[0] < 0.8 * 2e9


def test_an_address_without_a_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(sc.InputError, match="No dask scheduler answers"):
            sc.sweep(
                BASE,
                {"noise": [0]},
                time=1,
                executor=f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}",
            )
