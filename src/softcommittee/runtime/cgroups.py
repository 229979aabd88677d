"""The memory and CPU limits of this process's Linux control groups, v1 and v2, and of their ancestors."""

import math
import os
import re
from functools import cache
from pathlib import Path, PurePosixPath

PROC_DIRECTORY = Path("/proc/self")
# cgroup v1 reports "no limit" as a number just below 2**63.
_UNLIMITED_BYTES = 2**62
_RECLAIMABLE_FIELDS_V1 = ("total_active_file", "total_inactive_file")
_RECLAIMABLE_FIELDS_V2 = ("active_file", "inactive_file", "slab_reclaimable")


def read_available_memory() -> float:
    """Return the bytes left under the tightest memory limit, or infinity. Page cache counts as available."""
    available = math.inf
    for directory in _find_directories(PROC_DIRECTORY, ""):
        # Above memory.high the kernel throttles a process almost to a halt.
        limit = min(_read_limit(directory / "memory.max"), _read_limit(directory / "memory.high"))
        available = min(
            available, _subtract_usage(limit, directory / "memory.current", _RECLAIMABLE_FIELDS_V2)
        )
    for depth, directory in enumerate(_find_directories(PROC_DIRECTORY, "memory")):
        limit = _read_limit(directory / "memory.limit_in_bytes")
        if depth == 0:
            # This covers the ancestors that a container does not mount.
            limit = min(limit, _read_statistics(directory).get("hierarchical_memory_limit", math.inf))
        usage_path = directory / "memory.usage_in_bytes"
        available = min(available, _subtract_usage(limit, usage_path, _RECLAIMABLE_FIELDS_V1))
    return available


def read_cpu_quota() -> float:
    """Return the tightest CPU bandwidth limit in cores, which can be fractional, or infinity."""
    quotas = [
        _read_text(directory / "cpu.max").split() for directory in _find_directories(PROC_DIRECTORY, "")
    ]
    quotas += [
        [_read_text(directory / "cpu.cfs_quota_us"), _read_text(directory / "cpu.cfs_period_us")]
        for directory in _find_directories(PROC_DIRECTORY, "cpu")
    ]
    limited = [fields for fields in quotas if len(fields) == 2 and all(map(str.isdecimal, fields))]
    return min((int(quota) / int(period) for quota, period in limited), default=math.inf)


@cache
def _find_directories(proc_directory: Path, controller: str) -> tuple[Path, ...]:
    """Find this process's cgroup and its mounted ancestors, innermost first. `controller` is "" for v2."""
    memberships = [line.split(":", 2) for line in _read_text(proc_directory / "cgroup").splitlines()]
    groups = [PurePosixPath(path) for _, names, path in memberships if controller in names.split(",")]
    directories: list[Path] = []
    for line in _read_text(proc_directory / "mountinfo").splitlines() if groups else ():
        mount_fields, _, filesystem_fields = (part.split(" ") for part in line.partition(" - "))
        filesystem, options = filesystem_fields[0], filesystem_fields[-1].split(",")
        if (filesystem == "cgroup" and controller in options) if controller else filesystem == "cgroup2":
            root, mount_point = map(_unescape_path, mount_fields[3:5])
            if groups[0].is_relative_to(root):
                relative = groups[0].relative_to(root)
                directories += [Path(mount_point, path) for path in (relative, *relative.parents)]
    return tuple(directories)


def _unescape_path(field: str) -> str:
    """Decode the octal escapes with which mountinfo writes spaces and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _subtract_usage(limit: float, usage_path: Path, reclaimable_fields: tuple[str, ...]) -> float:
    """Return `limit` less the cgroup's memory that the kernel cannot reclaim."""
    if limit >= _UNLIMITED_BYTES:
        return math.inf
    statistics = _read_statistics(usage_path.parent)
    reclaimable = sum(statistics.get(name, 0) for name in reclaimable_fields)
    return limit - max(int(_read_text(usage_path) or 0) - reclaimable, 0)


def _read_statistics(directory: Path) -> dict[str, int]:
    rows = map(str.split, _read_text(directory / "memory.stat").splitlines())
    return {name: int(value) for name, value in rows}


def _read_limit(path: Path) -> float:
    text = _read_text(path)
    return int(text) if text.isdecimal() else math.inf


def _read_text(path: Path) -> str:
    """Read a kernel file, or return "" if the system or the controller does not provide it."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
