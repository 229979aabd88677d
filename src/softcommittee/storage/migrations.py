"""Migration of results that were saved in an earlier format version."""

import json
from typing import Any

import numpy as np
import xarray as xr

from ..model.moments import compute_matrix_power
from ..model.results import FORMAT_VERSION, Kind
from ..model.scenario import Scenario

_FIELDS_OF_DEFAULT_R0 = ("students", "teachers", "Q0", "T")


def migrate_result(result: xr.Dataset, format_version: int) -> xr.Dataset:
    """Convert a result that was read from a file of `format_version` to the current format."""
    if format_version == FORMAT_VERSION:
        return result
    for attribute in ("scenario", "simulation_scenario"):
        if attribute in result.attrs:
            result = _record_version_1_default_R0(result, attribute)
    kind = {"kind": _infer_version_1_kind(result)} if "method" in result.attrs else {}
    return result.assign_attrs(format_version=FORMAT_VERSION, **kind)


def _infer_version_1_kind(result: xr.Dataset) -> Kind:
    """Infer the attribute `kind`, which version 1 lacks, from the method and the variables."""
    method = result.attrs["method"]
    conditions: dict[Kind, bool] = {
        "comparison": "statistic" in result.coords,
        "confirmation": "confirmed" in result,
        "threshold": "threshold_sem" in result,
        "tuning": "tuning" in result.attrs,
        "summary": "plateau_height" in result,
        "custom": method == "custom",
        "fixed-points": method == "fixed-points",
        "extrapolation": method == "extrapolation",
        "simulation": method == "simulation",
        "sample": method == "sample",
        "transitions": "ensemble" in result.attrs and "transition" in result,
        "equilibrium": "ensemble" in result.attrs,
    }
    return next((kind for kind, matches in conditions.items() if matches), "prediction")


def _record_version_1_default_R0(result: xr.Dataset, attribute: str) -> xr.Dataset:
    """Store an unset `R0` in the attributes wherever K ≠ M, since version 1 defined another default.

    In a sweep over a field that the default depends on, `R0` becomes a coordinate along those axes.
    """
    fields, sweep = json.loads(result.attrs[attribute]), json.loads(result.attrs.get("sweep", "{}"))
    if "R0" in sweep or fields.get("R0") is not None:
        return result
    names = [name for name in _FIELDS_OF_DEFAULT_R0 if name in sweep and name in result.coords]
    if not names:
        R0 = _compute_version_1_default_R0(fields)
        return result if R0 is None else result.assign_attrs({attribute: json.dumps(fields | {"R0": R0})})
    axes = xr.broadcast(*(result[name] for name in names))
    values = [
        _compute_version_1_default_R0(fields | dict(zip(names, map(_parse_label, labels), strict=True)))
        for labels in zip(*(axis.values.ravel().tolist() for axis in axes), strict=True)
    ]
    if not any(values):
        return result
    labels = np.reshape(["default" if R0 is None else json.dumps(R0) for R0 in values], axes[0].shape)
    return result.assign_coords(R0=(axes[0].dims, labels)).assign_attrs(
        sweep=json.dumps(sweep | {"R0": values}), swept_fields=f"{result.attrs['swept_fields']} R0"
    )


def _parse_label(label: str | float) -> Any:
    """Recover a number, a matrix or None from its label on a sweep's axis."""
    return None if label == "default" else json.loads(label) if isinstance(label, str) else label


def _compute_version_1_default_R0(fields: dict[str, Any]) -> list[list[float]] | None:
    """Compute 0.2 Q0^½ I T^½, or return None where the default is unchanged or the point was refused."""
    try:
        Q, R, T = Scenario(
            **{name: fields[name] for name in _FIELDS_OF_DEFAULT_R0 if name in fields}
        ).overlaps()
    except ValueError:
        return None
    if len(Q) == len(T):
        return None
    return (0.2 * compute_matrix_power(Q, 0.5) @ np.eye(*R.shape) @ compute_matrix_power(T, 0.5)).tolist()
