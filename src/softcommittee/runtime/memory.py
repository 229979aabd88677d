"""The available memory, and the check that a computation fits in it."""

import psutil

from . import allocations, cgroups
from .errors import InputError
from .resource_limits import RESOURCE_LIMITS


def get_available_memory() -> int:
    """Return the bytes that a computation may allocate: 90% of what is left under the tightest limit.

    The limits are those of the machine, cgroups, SLURM and a dask worker, and the call's `RESOURCE_LIMITS`.
    """
    available = min(
        psutil.virtual_memory().available,
        cgroups.read_available_memory(),
        allocations.read_available_memory(),
    )
    return int(max(0, min(0.9 * available, RESOURCE_LIMITS.get().memory)))


def require_memory(byte_count: float, description: str, remedy: str) -> None:
    """Raise `InputError` unless `byte_count` bytes are available for the work in `description`."""
    available = get_available_memory()
    if byte_count > available:
        raise InputError(
            f"{description} needs {byte_count / 1e9:.3g} GB of memory, and {available / 1e9:.3g} GB is "
            f"available. {remedy}"
        )
