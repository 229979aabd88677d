"""The layout of a sweep's Dataset, and its conversion to and from the results of single points.

The attribute `sweep` maps each swept axis to its values, in JSON. An axis of numbers or of names has these
as its labels. Other values, such as schedules, are labelled by their text.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...runtime.arrays import Array
from .stacking import stack_results

# Axes whose length can change from point to point. The shorter results are padded with NaN.
_PADDED_AXES = ("i", "k", "n", "trial")


def build_axis_labels(values: Sequence[Any]) -> Array:
    """Build the labels of an axis from its values in JSON's types."""
    if all(isinstance(value, int | float) for value in values):
        return np.array(values)
    return np.array([_format_label(value) for value in values])


def _format_label(value: Any) -> str:
    """Format a value as text. A function or a data matrix is labelled by its description and digest."""
    if isinstance(value, dict) and "omitted" in value:
        return f"{value['omitted'].removeprefix('the function ')} {value['digest'][:6]}"
    return "default" if value is None else value if isinstance(value, str) else json.dumps(value)


def get_swept_axes(result: xr.Dataset) -> list[str]:
    """Get the axes that `sweep` gave a result, less any on which a single value has since been selected."""
    return [name for name in json.loads(result.attrs.get("sweep", "{}")) if name in result.dims]


def iterate_points(result: xr.Dataset) -> Iterator[xr.Dataset | None]:
    """Yield each point as an ordinary result, or None if it failed. The last axis varies fastest."""
    axes = get_swept_axes(result)
    for index in np.ndindex(*(result.sizes[axis] for axis in axes)):
        point = result.isel(dict(zip(axes, index, strict=True)))
        yield None if "failed" in point and point.variables["failed"].values else extract_point(point)


def extract_point(point: xr.Dataset) -> xr.Dataset:
    """Restore the attributes of a selected point of a sweep, and drop its padding. Return others as is."""
    if "sweep" not in point.attrs:
        return point
    attributes = dict(point.attrs)
    swept, fields = json.loads(attributes.pop("sweep")), attributes.pop("swept_fields", "").split()
    problem = "scenario" if "scenario" in attributes else "ensemble"
    metadata = {name: json.loads(attributes.get(name, "{}")) for name in (problem, "settings")}
    for name, values in swept.items():
        if name not in point.coords:
            continue
        label = point.variables[name].values.item()
        value = values[build_axis_labels(values).tolist().index(label)] if isinstance(label, str) else label
        if name in ("seed", "method"):
            attributes[name] = value
        else:
            metadata[problem if name in fields else "settings"][name] = value
    attributes |= {name: json.dumps(value) for name, value in metadata.items()}
    if "method_used" in point:
        attributes["method"] = point.variables["method_used"].values.item()
    point = point.drop_vars([*swept, "failed", "failure", "method_used"], errors="ignore")
    point = point.rename({f"{name}_result": name for name in swept if f"{name}_result" in point})
    masks = {axis: _compute_value_mask(point, axis) for axis in _PADDED_AXES if axis in point.dims}
    point = point.isel(
        {axis: has_value for axis, has_value in masks.items() if has_value.any() and not has_value.all()}
    )
    point.attrs = attributes
    return point


def _compute_value_mask(point: xr.Dataset, axis: str) -> Array:
    """Compute a mask of the indices along `axis` at which some variable is not NaN."""
    has_value = np.zeros(point.sizes[axis], bool)
    for name, variable in point.variables.items():
        if axis in variable.dims and name != axis and variable.dtype.kind == "f":
            other_axes = tuple(index for index, other in enumerate(variable.dims) if other != axis)
            has_value |= ~np.isnan(variable.values).all(axis=other_axes)
    return has_value


def map_points(function: Callable[[xr.Dataset], xr.Dataset], result: xr.Dataset) -> xr.Dataset:
    """Apply a function of one ordinary result to each point of a sweep, or to a result that is no sweep."""
    axes = get_swept_axes(result)
    if not axes:
        return function(extract_point(result))
    return restack_points(
        result, axes, [None if point is None else function(point) for point in iterate_points(result)]
    )


def restack_points(
    template: xr.Dataset, axes: Sequence[str], points: Sequence[xr.Dataset | None]
) -> xr.Dataset:
    """Stack new `points` along `axes`, with the labels, failures and attributes of the sweep `template`."""
    stacked = stack_results({axis: template[axis].values for axis in axes}, points)
    status_variables: Mapping[str, Any] = {
        name: template[name] for name in ("failed", "failure", "method_used") if name in template
    }
    selected = {
        name: template[name] for name in json.loads(template.attrs["sweep"]) if name in template.coords
    }
    return stacked.assign(status_variables).assign_coords(selected).assign_attrs(template.attrs)
