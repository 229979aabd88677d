"""The completed points of sweeps, one file each, under a key that covers all that determines their numbers.

Each file is written atomically, and is never modified afterwards. So a store needs no lock, suits a network
file system, and can serve several sweeps at once. The files are .npz, since netCDF takes twenty times as long
to write, and they are read without unpickling.
"""

import errno
import hashlib
import io
import json
import os
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from .atomic_writes import sync_directory, write_atomically
from .destinations import PathLike

_REMEDIES = {
    errno.ENOSPC: "Free some disk space",
    errno.EDQUOT: "Delete files or raise your disk quota",
    errno.EFBIG: "Raise the limit on file size (`ulimit -f`)",
    **dict.fromkeys((errno.EACCES, errno.EPERM), "Get write permission for the directory"),
    errno.EROFS: "Move `store` to a writable file system",
    errno.ENOENT: "Restore the missing directory or remount its file system",
    errno.ESTALE: "Remount the network file system",
    errno.EIO: "Check the disk or the network file system for faults",
    errno.EMFILE: "Close some files or raise the limit on open files (`ulimit -n`)",
    errno.ENFILE: "Close other programs that hold files open",
    errno.ENOMEM: "Free some memory",
    errno.ENAMETOOLONG: "Give `store` a shorter path",
    errno.ELOOP: "Remove the loop of symbolic links from the path",
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR), "Move the file that has the directory's name"),
    errno.EISDIR: "Remove the subdirectory that has the name of a point's file",
}


class PointStore:
    """A directory that maps a point's key to its result, or to the reason why its computation failed."""

    def __init__(self, directory: PathLike) -> None:
        if not isinstance(directory, str | os.PathLike) or not str(directory):
            raise InputError(f"`store` must name a directory; got {directory!r}.")
        self.directory = Path(directory).expanduser()
        try:
            new_directories = [
                path for path in (self.directory, *self.directory.parents) if not path.exists()
            ]
            self.directory.mkdir(parents=True, exist_ok=True)
            for directory in new_directories:
                sync_directory(directory.parent)
        except OSError as error:
            raise InputError(
                f"`store` must be a directory that exists or can be made; got '{directory}' "
                f"({error.strerror}). {_get_remedy(error)}, or choose another `store`."
            ) from None

    def require_writable(self) -> None:
        """Raise `InputError` if no point could be added."""
        if not os.access(self.directory, os.W_OK | os.X_OK):
            raise InputError(
                f"`store` is a read-only directory; got '{self.directory}'. Copy it, or choose another."
            )

    def read(self, key: str) -> xr.Dataset | str | None:
        """Read the result or the failure under `key`. Return None if its file is missing or corrupt."""
        try:
            with zipfile.ZipFile(self._get_path(key)) as archive:
                header = json.loads(archive.read("header.json"))
                if header["settings"] != key:
                    return None
                if "failure" in header:
                    return str(header["failure"])
                variables = {
                    name: xr.Variable(axes, _parse_array(archive.read(f"{index}.npy")), attributes)
                    for index, (name, axes, attributes) in enumerate(header["variables"])
                }
                coordinates = {name: variables.pop(name) for name in header["coordinates"]}
                return xr.Dataset(variables, coordinates, header["attributes"])
        except OSError, zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError:
            return None

    def write(self, key: str, outcome: xr.Dataset | str) -> None:
        """Write a result, or the reason for a failure, under `key`. It is durable when this returns."""
        header: dict[str, object] = {"settings": key}
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            if isinstance(outcome, str):
                header["failure"] = outcome
            else:
                header["variables"] = [(name, v.dims, v.attrs) for name, v in outcome.variables.items()]
                header |= {"coordinates": list(outcome.coords), "attributes": outcome.attrs}
                for index, variable in enumerate(outcome.variables.values()):
                    values = variable.values
                    with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                        np.save(member, values.astype(str) if values.dtype == object else values)
            archive.writestr("header.json", json.dumps(header, default=_convert_to_json))
        try:
            write_atomically(self._get_path(key), content.getvalue())
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}, so the sweep has stopped. The points in '{self.directory}' are intact. "
                f"{_get_remedy(error)}, and run the same sweep again to finish it.",
            ) from None

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"


def _get_remedy(error: OSError) -> str:
    return _REMEDIES.get(error.errno or 0, "Check that files can be written in the directory")


def _parse_array(content: bytes) -> Array:
    """Parse a .npy file of version 1.0. Its header, which costs the most, is the same for most points."""
    data_offset = 10 + int.from_bytes(content[8:10], "little")
    shape, is_fortran_order, dtype = _parse_array_header(content[8:data_offset])
    return (
        np.frombuffer(content, dtype, offset=data_offset)
        .reshape(shape, order="F" if is_fortran_order else "C")
        .copy()
    )


@lru_cache(maxsize=1024)
def _parse_array_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))


def _convert_to_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
