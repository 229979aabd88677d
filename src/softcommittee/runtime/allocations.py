"""The memory and cores that SLURM or a dask worker has allocated to this process."""

import math
import os
import sys
from typing import Any

import psutil

PROCESS_BASE_BYTES = 400e6
"""The memory of a process's own imports and compiled code."""


def read_available_memory() -> float:
    """Return the bytes left in the tightest allocation, or infinity if there is none."""
    return min(_read_slurm_memory(), _read_dask_memory())


def read_core_count() -> float:
    """Return the cores of the tightest allocation, or infinity if there is none."""
    slurm_cores = _read_count("SLURM_CPUS_PER_TASK") or _read_count("SLURM_CPUS_ON_NODE") or math.inf
    worker = _get_dask_worker()
    return min(slurm_cores, worker.state.nthreads if worker else math.inf)


def _read_slurm_memory() -> float:
    """Read the job's limit from the environment, since not every site enforces it with a cgroup."""
    core_count = _read_count("SLURM_CPUS_ON_NODE") or _read_count("SLURM_CPUS_PER_TASK") or 1
    mebibytes = _read_count("SLURM_MEM_PER_NODE") or core_count * _read_count("SLURM_MEM_PER_CPU")
    return mebibytes * 2**20 - psutil.Process().memory_info().rss if mebibytes else math.inf


def _read_dask_memory() -> float:
    """Return one task's part of the memory below the level at which dask pauses or kills its worker."""
    worker = _get_dask_worker()
    if worker is None or not worker.memory_manager.memory_limit:
        return math.inf
    # A paused worker takes no more tasks, which would block a sweep.
    terminate_fraction = sys.modules["dask"].config.get("distributed.worker.memory.terminate")
    fraction = min(worker.memory_manager.memory_pause_fraction or 1, terminate_fraction or 1)
    limit = fraction * worker.memory_manager.memory_limit
    resident = psutil.Process().memory_info().rss
    return min(limit - resident, (limit - min(resident, PROCESS_BASE_BYTES)) / worker.state.nthreads)


def _get_dask_worker() -> Any:
    """Return the dask worker that runs the current task, or None. This never imports dask."""
    try:
        return sys.modules["distributed"].get_worker()
    except KeyError, AttributeError, ValueError:
        return None


def _read_count(variable: str) -> int:
    """Read an environment variable as an integer, or return 0, which to SLURM means no limit."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0
