"""Memory and core limits, read from mock cgroup files, SLURM variables and a mock dask worker."""

import os
from types import SimpleNamespace

import distributed
import numba
import psutil
import pytest

import softcommittee as sc
from softcommittee.runtime import cgroups
from softcommittee.runtime.memory import get_available_memory, require_memory
from softcommittee.runtime.threads import get_thread_count

GIB = 2**30
V1_UNLIMITED = 9223372036854771712


@pytest.fixture(autouse=True)
def mock_machine(tmp_path, monkeypatch):
    """A machine with 64 cores, 100 GiB available and no limits, on which this process holds 0.25 GiB."""
    monkeypatch.setattr(cgroups, "PROC_DIRECTORY", tmp_path)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GIB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda process: SimpleNamespace(rss=GIB // 4))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{content}\n")


def assert_limits(available_gib, core_count):
    assert (get_available_memory(), get_thread_count()) == (int(0.9 * available_gib * GIB), core_count)


def test_a_system_without_cgroups_has_the_whole_machine():
    assert_limits(100, 64)


@pytest.mark.parametrize(
    ("changes", "available_gib", "core_count"),
    [
        ({}, 6, 3),
        ({"job/step/memory.high": 3 * GIB, "job/step/cpu.max": "50000 100000"}, 2, 1),
        ({"job/memory.max": "max", "job/cpu.max": "max 100000"}, 100, 64),
        ({"job/memory.max": GIB}, 0, 3),
    ],
)
def test_cgroup_v2_uses_the_tightest_ancestor_and_ignores_page_cache(
    tmp_path, changes, available_gib, core_count
):
    mount = f"30 20 0:26 / {tmp_path}/control\\040groups rw shared:4 - cgroup2 cgroup2 rw"
    write_files(tmp_path, {"cgroup": "0::/job/step", "mountinfo": mount})
    files = {
        "job/memory.max": 8 * GIB,
        "job/memory.current": 7 * GIB,
        # Shared memory is part of `file`, and cannot be reclaimed.
        "job/memory.stat": f"file {6 * GIB}\nshmem {GIB}\nactive_file {2 * GIB}\ninactive_file {3 * GIB}",
        "job/cpu.max": "250000 100000",
        "job/step/memory.max": "max",
        "job/step/memory.current": GIB,
        "job/step/cpu.max": "max 100000",
    }
    write_files(tmp_path / "control groups", files | changes)
    assert_limits(available_gib, core_count)


@pytest.mark.parametrize("mount_root", ["/", "/docker/container"])
def test_cgroup_v1_is_found_on_a_host_and_in_a_container(tmp_path, mount_root):
    group = f"{mount_root.rstrip('/')}/job/step"
    mounts = [
        f"3{index} 20 0:26 {mount_root} {tmp_path}/{name} rw - cgroup cgroup rw,{name}"
        for index, name in enumerate(["cpuset", "cpu,cpuacct", "memory"])
    ]
    files = {
        "cgroup": f"5:cpuset:/other\n4:memory:{group}\n3:cpu,cpuacct:{group}\n0::/",
        "mountinfo": "\n".join(mounts),
        "memory/job/memory.limit_in_bytes": 4 * GIB,
        "memory/job/memory.usage_in_bytes": 4 * GIB,
        "memory/job/memory.stat": f"inactive_file 0\ntotal_active_file {GIB}\ntotal_inactive_file {2 * GIB}",
        "memory/job/step/memory.limit_in_bytes": V1_UNLIMITED,
        "cpu,cpuacct/job/cpu.cfs_quota_us": 400000,
        "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/job/step/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/job/step/cpu.cfs_period_us": 100000,
    }
    write_files(tmp_path, files)
    assert_limits(3, 4)
    write_files(tmp_path, {"memory/job/step/memory.stat": f"hierarchical_memory_limit {GIB}"})
    assert_limits(1, 4)


@pytest.mark.parametrize(
    ("variables", "available_gib", "core_count"),
    [
        ({"MEM_PER_NODE": 2048, "CPUS_ON_NODE": 8, "CPUS_PER_TASK": 4}, 1.75, 4),
        ({"MEM_PER_CPU": 1024, "CPUS_ON_NODE": 8}, 7.75, 8),
        ({"MEM_PER_NODE": 0}, 100, 64),
    ],
)
def test_slurm_allocations_are_respected(monkeypatch, variables, available_gib, core_count):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert_limits(available_gib, core_count)


@pytest.mark.parametrize(
    ("memory_limit", "pause_fraction", "available_gib"),
    [(10 * GIB, 0.8, 7.75 / 2), (10 * GIB, False, 9.25 / 2), (None, 0.8, 100)],
)
def test_tasks_share_the_limit_of_a_dask_worker(monkeypatch, memory_limit, pause_fraction, available_gib):
    manager = SimpleNamespace(memory_limit=memory_limit, memory_pause_fraction=pause_fraction)
    worker = SimpleNamespace(memory_manager=manager, state=SimpleNamespace(nthreads=2))
    monkeypatch.setattr(distributed, "get_worker", lambda: worker)
    assert_limits(available_gib, 2)


def test_an_allocation_above_the_limit_is_refused(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "512")
    with pytest.raises(sc.InputError, match=r"0\.242 GB is available"):
        require_memory(GIB, "The array", "")
