"""Reading a matrix from NumPy's binary formats, without unpickling."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.memory import require_memory

ARRAY_SUFFIXES = (".npy", ".npz")


def read_array_file(path: Path) -> Array:
    """Read the array in a .npy or .npz file, with all axes after the first flattened."""
    array = _load_array(path)
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise InputError(
            f"'{path}' has dtype {array.dtype} and shape {array.shape}. Save a matrix of real numbers."
        )
    require_memory(8 * array.size, f"Reading '{path}', of shape {array.shape},", "Save fewer rows.")
    values = np.array(array, dtype=float, order="C")
    if not np.isfinite(values).all():
        index = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"'{path}' has {values[tuple(index)]} at {index.tolist()}. Correct it, or delete its row."
        )
    return values.reshape(len(values), -1)


def _load_array(path: Path) -> np.ndarray[Any, Any]:
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            # Memory mapping checks the header against the file's size, and cannot unpickle.
            return np.lib.format.open_memmap(path, mode="r")
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            names = archive.files
            if len(names) == 1:
                return np.asarray(archive[names[0]])
    except ValueError, EOFError, zipfile.BadZipFile, zlib.error:
        raise InputError(
            f"'{path}' is not a whole {suffix} file of numbers, and pickled objects are never loaded. "
            "Write a numeric array with `numpy.save`."
        ) from None
    raise InputError(
        f"'{path}' contains {len(names)} arrays, {names}, and exactly one is required. "
        "Write the array of inputs alone with `numpy.save`."
    )
