"""The attributes that describe every result, and the layout of a learning curve."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, Literal

import xarray as xr

from ..runtime.arrays import Array
from ..runtime.validation import Record
from .scenario import Scenario

FORMAT_VERSION = 2
PACKAGE_VERSION = version("softcommittee")

# The attribute `kind`: what a result holds. A sweep has the kind of its points, and the attribute `sweep`.
type Kind = Literal[
    "prediction", "simulation", "comparison", "extrapolation", "summary", "fit", "fixed-points",
    "equilibrium", "transitions", "sample",
    "tuning", "confirmation", "threshold", "custom",
]  # fmt: skip

ERRORS = ("generalization_error", "test_error", "training_error")

# The axes of each variable of one learning curve. `<name>_sem` has the axes of `<name>`.
CURVE_AXES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(ERRORS, ("time",)),
    "classification_error": ("time",),
    "Q": ("time", "i", "k"),
    "R": ("time", "i", "n"),
    "student_outputs": ("time", "i"),
    "q": ("time", "i", "k"),
    "x": ("time", "example", "i"),
    "y": ("example", "n"),
    "z": ("example",),
    "correlation": ("time", "time2", "i", "k"),
    "response": ("time", "time2", "i", "k"),
}
# The values of `record`. "fields" gives x, y and z for at most `MAX_RECORDED_EXAMPLES` training examples.
RECORD_OPTIONS = ("fields", "correlation", "response")
MAX_RECORDED_EXAMPLES = 4096


def build_attributes(
    kind: Kind, problem: Record, method: str, seed: int | None = None, /, **settings: Any
) -> dict[str, Any]:
    """Build a result's attributes. The problem and the settings are JSON, since netCDF cannot nest."""
    return {
        "kind": kind,
        type(problem).__name__.lower(): problem.model_dump_json(exclude_none=True),
        "method": method,
        **({} if seed is None else {"seed": seed}),
        "settings": json.dumps(settings),
        "softcommittee_version": PACKAGE_VERSION,
        "format_version": FORMAT_VERSION,
    }


def build_learning_curve(
    scenario: Scenario, times: Array, values: Mapping[str, Array], attributes: Mapping[str, Any]
) -> xr.Dataset:
    """Label the arrays of a learning curve, adding `test_error` if it is missing and the labels are real.

    An array with one axis more than `CURVE_AXES` gives it is a stack of trials.
    """
    values = dict(values)
    if "test_error" not in values and scenario.labels == "real":
        values["test_error"] = values["generalization_error"] + scenario.noise**2 / 2
        if "generalization_error_sem" in values:
            values["test_error_sem"] = values["generalization_error_sem"]
    order = list(CURVE_AXES)
    variables = {}
    for name in sorted(values, key=lambda name: (order.index(name.removesuffix("_sem")), name)):
        axes = CURVE_AXES[name.removesuffix("_sem")]
        variables[name] = (axes if values[name].ndim == len(axes) else ("trial", *axes), values[name])
    used_axes = {axis for axes, _ in variables.values() for axis in axes}
    return xr.Dataset(variables, {axis: times for axis in ("time", "time2") if axis in used_axes}, attributes)


def get_kind(result: object) -> Kind | None:
    """Return the attribute `kind` of a result, or None for anything that is not a result."""
    return result.attrs.get("kind") if isinstance(result, xr.Dataset) else None


def read_scenario(result: xr.Dataset) -> Scenario:
    """Rebuild the scenario that `result` was computed for. A user's function or data matrix is `Omitted`."""
    return Scenario(**json.loads(result.attrs["scenario"]))


def read_settings(result: xr.Dataset) -> dict[str, Any]:
    """Parse the numerical settings that `result` was computed with."""
    return json.loads(result.attrs["settings"])
