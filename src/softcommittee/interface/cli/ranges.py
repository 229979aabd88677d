"""Parsing lists of values and ranges of the form [log:]LOW:HIGH[:COUNT]."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ...runtime.errors import InputError
from .options import parse_toml_value

_MAX_POINT_COUNT = 10**6
_DEFAULT_AXIS_POINT_COUNT = 11
_INTEGER_AXES = ("students", "teachers", "units", "batch", "dimension", "trials", "seed")


def expand_ranges(
    name: str, values: Any, build_grid: Callable[[float, float, int], Array], default_count: int
) -> list[Any]:
    """Flatten `values` to a list, replacing each range by its points.

    `build_grid` is `np.linspace` or `np.geomspace`, and the prefix "log:" selects the latter. A range without
    a COUNT has `default_count` points. `name` is the option that an error message names.
    """
    if isinstance(values, list):
        return [point for value in values for point in expand_ranges(name, value, build_grid, default_count)]
    if not isinstance(values, str):
        return [values]
    if values.startswith("log:"):
        values, build_grid = values.removeprefix("log:"), np.geomspace
    try:
        if ":" not in values:
            return [float(values)]
        low_text, high_text, count_text = (*values.split(":"), str(default_count))[:3]
        low, high, count = float(low_text), float(high_text), int(count_text)
        lower_limit = 0 if build_grid is np.geomspace else -math.inf
        if values.count(":") < 3 and lower_limit < low < high < math.inf and 2 <= count <= _MAX_POINT_COUNT:
            return build_grid(low, high, count).tolist()
    except ValueError:
        pass
    raise InputError(
        f"`{name}` must be numbers, LOW:HIGH or LOW:HIGH:COUNT, with LOW below HIGH (and above 0 on a log "
        f"scale) and COUNT from 2 to {_MAX_POINT_COUNT}; got {values!r}."
    )


def parse_axis_values(name: str, values: Any) -> Any:
    """Parse a sweep's axis from a TOML list or comma-separated values and ranges. A list is unchanged."""
    if not isinstance(values, str):
        return values
    if values.startswith("["):
        return parse_toml_value(values)
    axis_values: list[Any] = []
    for token in map(str.strip, values.split(",")):
        if ":" not in token:
            axis_values.append(parse_toml_value(token))
            continue
        points = expand_ranges(name, token, np.linspace, _DEFAULT_AXIS_POINT_COUNT)
        # Rounding to 12 digits makes 0.3 equal the literal 0.3, for `sel` and for the store's keys.
        axis_values += dict.fromkeys(
            round(point) if name in _INTEGER_AXES else float(f"{point:.12g}") for point in points
        )
    return axis_values
