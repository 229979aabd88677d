"""Stacking the results of a grid of points, which may differ in their variables and sizes."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from ...runtime.arrays import Array
from ...runtime.errors import InputError


def stack_results(axes: Mapping[str, Array], results: Sequence[xr.Dataset | None]) -> xr.Dataset:
    """Stack one result, or None for a failure, for each point of the product of `axes`, which come first.

    Gaps are NaN, or False or "" in variables of those types. A point that has a variable and lacks its `_sem`
    did not sample, and gets 0. This gives what `xarray.combine_nested` would, in a hundredth of the time.
    """
    successes = {index: result.variables for index, result in enumerate(results) if result is not None}
    coordinates = {name for result in results if result is not None for name in result.coords}
    labels, sizes = _merge_result_axes(list(successes.values()))
    if conflicts := sorted(set(axes) & set(sizes)):
        raise InputError(
            f"Each result already has an axis `{conflicts[0]}`. Remove it from `over`, and give its "
            "list of values as an argument."
        )
    shape = tuple(len(values) for values in axes.values())
    stacked: dict[Hashable, Any] = {}
    for name in dict.fromkeys(name for variables in successes.values() for name in variables):
        if name in labels or (name in axes and name in coordinates):
            continue
        parts = {index: variables[name] for index, variables in successes.items() if name in variables}
        first = next(iter(parts.values()))
        if name in coordinates and all(first.equals(part) for part in parts.values()):
            stacked[name] = first
            continue
        if str(name).endswith("_sem"):
            for index, variables in successes.items():
                if (
                    index not in parts
                    and (exact_values := variables.get(str(name).removesuffix("_sem"))) is not None
                ):
                    parts[index] = exact_values.copy(data=np.zeros(exact_values.shape))
        array = _allocate_padded([len(results), *(sizes[axis] for axis in first.dims)], list(parts.values()))
        for index, part in parts.items():
            if part.dims != first.dims:
                raise InputError(
                    f"`{name}` has the axes {first.dims} at one point and {part.dims} at another. "
                    "Make a sweep of each kind."
                )
            array[(index, *_compute_destination_index(part, successes[index], labels))] = part.values
        # A field that is swept can also be a variable, as trained output weights are.
        stacked[f"{name}_result" if name in axes else name] = xr.Variable(
            (*axes, *first.dims), array.reshape(*shape, *array.shape[1:]), first.attrs
        )
    return xr.Dataset(stacked, {**axes, **labels}).set_coords(coordinates & set(stacked))


def _merge_result_axes(
    results: Sequence[Mapping[Hashable, xr.Variable[Any, Any]]],
) -> tuple[dict[Any, Array], dict[Hashable, int]]:
    """Merge the labels of each labelled axis over `results`, and find the size of every axis."""
    sizes: dict[Hashable, int] = {}
    variants: dict[Hashable, dict[bytes, Array]] = {}
    for variables in results:
        for name, variable in variables.items():
            for axis, size in zip(variable.dims, variable.shape, strict=True):
                sizes[axis] = max(sizes.get(axis, 0), size)
            if variable.dims == (name,):
                values = variable.values.astype(str) if variable.dtype == object else variable.values
                variants.setdefault(name, {})[values.tobytes()] = values
    labels = {axis: reduce(np.union1d, arrays.values()) for axis, arrays in variants.items()}
    return labels, sizes | {axis: len(values) for axis, values in labels.items()}


def _allocate_padded(shape: list[int], parts: list[xr.Variable[Any, Any]]) -> Array:
    """Allocate an array for `parts`, filled with NaN, False or "" if they leave gaps."""
    dtypes = {part.values.astype(str).dtype if part.dtype == object else part.dtype for part in parts}
    dtype = np.result_type(*dtypes)
    if dtype.kind in "bU" or sum(part.size for part in parts) == np.prod(shape):
        return np.zeros(shape, dtype)
    return np.full(shape, np.nan, np.result_type(dtype, np.float32))


def _compute_destination_index(
    part: xr.Variable[Any, Any],
    variables: Mapping[Hashable, xr.Variable[Any, Any]],
    labels: Mapping[Any, Array],
) -> Any:
    """Compute the index of `part`, one of a point's `variables`, within the merged `labels`."""
    partial_axes = [
        axis for axis, size in part.sizes.items() if axis in variables and size < len(labels[axis])
    ]
    if not partial_axes:
        return tuple(slice(size) for size in part.shape)
    return np.ix_(
        *(
            np.searchsorted(labels[axis], variables[axis].values) if axis in partial_axes else np.arange(size)
            for axis, size in part.sizes.items()
        )
    )
