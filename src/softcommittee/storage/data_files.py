"""Reading the data files that `inputs` names."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from .array_files import ARRAY_SUFFIXES, read_array_file
from .text_tables import read_text_table


def read_matrix(path: str | PathLike[str]) -> Array:
    """Read a matrix, one example to a row, from a .npy, .npz or delimited text file.

    An .npz file must contain one array. A stack of images, such as (n, 28, 28), is flattened to (n, 784).
    Text may be compressed (.gz, .bz2, .xz), may be delimited by commas, semicolons, tabs, bars or spaces, and
    may use decimal commas. Titles, headers, `#` comments, empty rows and index columns are skipped. A label
    column, or a row or column that could be either data or numbering, raises `InputError`.
    """
    path = Path(path).expanduser()
    try:
        return read_array_file(path) if path.suffix.lower() in ARRAY_SUFFIXES else read_text_table(path)
    except OSError as error:
        raise InputError(
            f"Cannot read '{path}': {error.strerror or error}. Check the path in `inputs`."
        ) from None


def load_data_files(fields: dict[str, Any], directory: Path) -> tuple[dict[str, Any], list[Path]]:
    """Return `fields` with each file name in `inputs` replaced by its matrix, and the paths that were read.

    A file name is a string with a suffix: alone ("digits.csv"), in a table ({covariance = "sigma.npy"}), or
    among the values of a sweep. Relative paths are resolved against `directory`.
    """
    paths: list[Path] = []

    def load_value(value: Any) -> Any:
        if isinstance(value, list):
            return [load_value(item) for item in value]
        if isinstance(value, Mapping):
            return {key: _flatten_spectrum(key, load_value(item)) for key, item in value.items()}
        if isinstance(value, str) and Path(value).suffix:
            paths.append(directory / Path(value).expanduser())
            return read_matrix(paths[-1])
        return value

    return {name: load_value(value) if name == "inputs" else value for name, value in fields.items()}, paths


def _flatten_spectrum(key: str, value: Any) -> Any:
    is_vector = isinstance(value, np.ndarray) and 1 in value.shape
    return value.ravel() if key.lower() == "spectrum" and is_vector else value
