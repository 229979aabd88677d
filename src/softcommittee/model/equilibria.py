"""The axes and the result layout that equilibrium theories and samples share."""

import json
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.validation import Positive, validate_argument
from .ensemble import Ensemble

LOAD = "examples_per_weight"
# The variables of `transitions`: the loads at which the equilibrium changes.
TRANSITION_LINES = (
    "capacity", "dynamic_glass", "glass", "spinodal", "transition", "replica_symmetric", "instability",
)  # fmt: skip
# In order of increasing load.
PHASES = (
    "zero error",
    "zero-error glass",
    "unspecialized",
    "unspecialized glass",
    "specialized glass",
    "specialized",
)
_Load = Annotated[Positive, Field(ge=1e-6, le=1e12)]
_UNIT_AXES = {"Q": ("i", "k"), "R": ("i", "n"), "V": ("i", "k")}


def parse_axis(name: str, values: ArrayLike, annotation: Any) -> Array:
    """Convert the argument `name`, a number or a list, to an array within the range of type `annotation`."""
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.array([])
    if array.dtype.kind not in "iuf" or array.ndim > 1 or array.size == 0:
        raise InputError(f"`{name}` must be a number or a list of numbers; got {reprlib.repr(values)}.")
    for extreme in (array.min(), array.max()):
        validate_argument(name, extreme.item(), annotation)
    return array.astype(float)


def parse_loads(examples_per_weight: ArrayLike, name: str = LOAD) -> Array:
    """Validate loads P/(NK), given as the argument `name`."""
    return parse_axis(name, examples_per_weight, _Load)


def build_equilibrium_result(
    axes: Mapping[str, Array], values: Mapping[str, Array], attributes: Mapping[str, Any]
) -> xr.Dataset:
    """Label `values` whose first index runs over the product of `axes`. A scalar axis adds no dimension."""
    sizes = {name: points.size for name, points in axes.items() if points.ndim}
    variables = {
        name: (
            (*sizes, *_UNIT_AXES.get(name.removesuffix("_sem"), ())),
            value.reshape((*sizes.values(), *value.shape[1:])),
        )
        for name, value in values.items()
        if name not in axes
    }
    return xr.Dataset(variables, dict(axes), attributes)


def compute_phase_boundaries(lines: Mapping[str, Array]) -> Array:
    """Compute the load between each two consecutive `PHASES`, along a new first axis, from transition lines.

    A phase that does not occur has equal boundaries.
    """
    capacity, glass = np.nan_to_num(lines["capacity"]), np.nan_to_num(lines["glass"], nan=np.inf)
    transition = lines["transition"]
    unspecialized = [np.minimum(capacity, glass), capacity, np.maximum(capacity, glass), transition]
    return np.array([*np.minimum(unspecialized, transition), np.fmax(transition, lines["replica_symmetric"])])


def read_ensemble(result: xr.Dataset) -> Ensemble:
    """Rebuild the ensemble that `result` was computed for."""
    return Ensemble(**json.loads(result.attrs["ensemble"]))
