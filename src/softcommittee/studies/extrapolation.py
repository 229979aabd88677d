"""Extrapolation of simulations to infinite input dimension."""

import json
import reprlib
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field

from ..model.results import read_settings
from ..runtime.errors import InputError
from ..runtime.validation import Count, validate_argument
from .sweeps.layout import extract_point, get_swept_axes, iterate_points, restack_points
from .trials import average_matched_trials


def extrapolate(runs: xr.Dataset, order: int = 1) -> xr.Dataset:
    """Extrapolate a sweep of `simulate` or `sample` over `dimension` to N = ∞.

    The mean over trials of every variable is fitted by a polynomial in 1/N, with each N weighted by its
    number of trials times N.

    Parameters
    ----------
    runs
        A sweep over "dimension", and over any other axes.
    order
        The degree of the polynomial, from 1 to 4.

    Returns
    -------
    The polynomial at 1/N = 0, in the layout of a sampled theory. Each `<name>_sem` is inflated where the
    residuals of the fit exceed the standard errors of the means.
    """
    if (
        not isinstance(runs, xr.Dataset)
        or "dimension" not in get_swept_axes(runs)
        or "trial" not in runs.dims
    ):
        raise InputError(
            '`runs` must be a sweep of `simulate` or `sample` over "dimension", with its trials; '
            f"got {reprlib.repr(runs)}."
        )
    order = validate_argument("order", order, Annotated[Count, Field(le=4)])
    if (dimension_count := runs.sizes["dimension"]) <= order:
        raise InputError(
            f"`order` = {order} needs {order + 1} values of `dimension`; got {dimension_count}. Add more."
        )
    other_axes = [axis for axis in get_swept_axes(runs) if axis != "dimension"]
    shape = [runs.sizes[axis] for axis in other_axes]
    limits = [
        _extrapolate_series(runs.isel(dict(zip(other_axes, index, strict=True))), order)
        for index in np.ndindex(*shape)
    ]
    swept = {name: values for name, values in json.loads(runs.attrs["sweep"]).items() if name != "dimension"}
    failed = np.reshape([limit is None for limit in limits], shape)
    if failed.all():
        raise InputError(f"`order` = {order} needs {order + 1} values of `dimension` that did not fail.")
    reasons = np.where(failed, f"Fewer than {order + 1} values of `dimension` succeeded.", "")
    template = xr.Dataset(
        {"failed": (other_axes, failed), "failure": (other_axes, reasons)},
        {name: runs[name] for name in swept if name in runs.coords},
        runs.attrs | {"kind": "extrapolation", "method": "extrapolation", "sweep": json.dumps(swept)},
    )
    stacked = restack_points(template, other_axes, limits)
    return stacked if swept else extract_point(stacked)


def _extrapolate_series(series: xr.Dataset, order: int) -> xr.Dataset | None:
    """Extrapolate a sweep whose only swept axis is `dimension`, or return None if too many points failed."""
    points = [point for point in iterate_points(series) if point is not None]
    if len(points) <= order:
        return None
    N = np.array([read_settings(point)["dimension"] for point in points], float)
    reference = average_matched_trials(points[N.argmax()])
    averages = [average_matched_trials(point, reference) for point in points]
    # Weights from the measured variance would favour the dimensions whose few trials agree by chance.
    weights = np.sqrt(N * [point.sizes["trial"] for point in points])
    design = np.vander(N.min() / N, order + 1, increasing=True)
    estimator = np.linalg.pinv(design * weights[:, None]) * weights
    intercept_weights, residual_projector = estimator[0], np.eye(len(N)) - design @ estimator
    limit = {}
    for name, variable in reference.items():
        if f"{name}_sem" not in reference:
            continue
        mean, sem = (
            np.stack([average[key].values for average in averages], -1) for key in (name, f"{name}_sem")
        )
        variance = sem**2 @ intercept_weights**2
        if len(N) > order + 1:
            residual_sum = (mean @ residual_projector.T) ** 2 @ weights**2
            expected_sum = sem**2 @ residual_projector.T**2 @ weights**2
            variance = variance * np.maximum(
                residual_sum / np.where(expected_sum > 0, expected_sum, np.inf), 1
            )
        limit[name] = variable.copy(data=mean @ intercept_weights)
        limit[f"{name}_sem"] = variable.copy(data=np.sqrt(variance))
    return xr.Dataset(limit)
