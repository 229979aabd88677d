"""Results as flat tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ..runtime.errors import InputError

# Axes over hidden units become columns, such as Q_0_1. Every other axis becomes rows.
_UNIT_AXES = ("i", "k", "n")
_UNSUPPORTED_AXES = ("example", "time2")
# A spreadsheet evaluates a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def build_table(result: xr.Dataset) -> pd.DataFrame:
    """Build a table with a row for each trial and time (or other point), and a column for each scalar."""
    if unsupported := [
        name for name, variable in result.items() if set(variable.dims) & set(_UNSUPPORTED_AXES)
    ]:
        raise InputError(
            f"A table cannot hold {', '.join(f'`{name}`' for name in unsupported)}. "
            "Save to a .nc file, or remove them first with `drop_vars`."
        )
    row_sizes = {axis: size for axis, size in result.sizes.items() if axis not in _UNIT_AXES}
    axes = {axis: result[axis].variable for axis in row_sizes}
    columns = {}
    for name, variable in (axes | dict(result.coords.variables) | dict(result.variables)).items():
        if name in _UNIT_AXES:
            continue
        unit_sizes = {axis: size for axis, size in variable.sizes.items() if axis in _UNIT_AXES}
        values = variable.set_dims(unit_sizes | row_sizes).values
        for index in np.ndindex(*unit_sizes.values()):
            columns["_".join(map(str, (name, *index)))] = np.ravel(values[index])
    return pd.DataFrame(columns)


def format_csv(results: xr.Dataset | Mapping[str, xr.Dataset]) -> bytes:
    """Encode the table as CSV at full precision. Several results are stacked, and named in `result`."""
    if isinstance(results, xr.Dataset):
        frame = build_table(results)
    else:
        frame = pd.concat({name: build_table(result) for name, result in results.items()}, names=["result"])
        frame = frame.reset_index("result")
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_escape_formula)
    return frame.rename(columns=_escape_formula).to_csv(index=False).encode()


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
