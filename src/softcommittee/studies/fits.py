"""Fits of power laws and exponentials to results, with standard errors."""

import reprlib
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.validation import Real, format_unknown_name, validate_argument
from .regression import DecayParameters, fit_decay

type Offset = float | Literal["fit"]


class _SeriesFit(NamedTuple):
    """The variables of a fit to one series."""

    amplitude: float = np.nan
    amplitude_sem: float = np.nan
    offset: float = np.nan
    offset_sem: float = np.nan
    rate: float = np.nan
    rate_sem: float = np.nan
    misfit: float = np.nan


def fit_power_law(
    values: ArrayLike, along: str | ArrayLike, sem: ArrayLike | None = None, offset: Offset = 0.0
) -> xr.Dataset:
    """Fit `values` = offset + amplitude·x^exponent.

    Parameters
    ----------
    values, along, sem, offset
        As in `fit_exponential`. Every x must be positive.

    Returns
    -------
    `amplitude`, `exponent` and `offset`, each with its `_sem`, and `misfit`.
    """
    values, x = _parse_coordinates(values, along)
    if (x <= 0).any():
        raise InputError(f"A power law needs `along` above 0; got {float(x.min()):g}. Omit that point.")
    # In -log x, a power law is an exponential whose rate is the exponent.
    return _fit_all_series(values, -xr.ufuncs.log(x), sem, offset).rename(
        rate="exponent", rate_sem="exponent_sem"
    )


def fit_exponential(
    values: ArrayLike, along: str | ArrayLike = "time", sem: ArrayLike | None = None, offset: Offset = 0.0
) -> xr.Dataset:
    """Fit `values` = offset + amplitude·exp(-rate·x).

    Parameters
    ----------
    values
        A variable of a result, or a list. Each series along its other axes is fitted separately, from its
        finite points. If it has trials, their mean is fitted, and the standard errors come from a jackknife
        over trials, which allows for correlations between the points.
    along
        The name of the axis that is x, or a list of x.
    sem
        Independent standard errors of `values`. Without them, all points have the same relative
        uncertainty, which is estimated from the residuals.
    offset
        A known offset, or "fit".

    Returns
    -------
    `amplitude`, `rate` and `offset`, each with its `_sem`, and `misfit`: the root mean square residual, in
    standard errors if `sem` is given and otherwise relative. A misfit above 1 inflates the standard errors.
    """
    return _fit_all_series(*_parse_coordinates(values, along), sem, offset)


def _parse_data_array(name: str, argument: object, axis: object) -> xr.DataArray:
    """Convert the `argument` called `name` to a float DataArray. A list gets the dimension `axis`."""
    try:
        array = (
            argument
            if isinstance(argument, xr.DataArray)
            else xr.DataArray(np.asarray(argument), dims=[axis])
        )
        return array.astype(float)
    except ValueError, TypeError:
        raise InputError(
            f"`{name}` must be a list of numbers, or one variable of a result; got {reprlib.repr(argument)}."
        ) from None


def _parse_coordinates(values: ArrayLike, along: str | ArrayLike) -> tuple[xr.DataArray, xr.DataArray]:
    """Convert `values` and `along` to DataArrays y and x, where the one axis of x is an axis of y."""
    if not isinstance(along, str):
        x = _parse_data_array(
            "along", along, values.dims[-1] if isinstance(values, xr.DataArray) and values.ndim else "x"
        )
        values = _parse_data_array("values", values, x.dims[0] if x.ndim else "x")
        if x.ndim != 1 or values.sizes.get(x.dims[0]) != x.size:
            raise InputError(f"`along` must have one number for each of `values`; got {x.size}.")
        return values, x
    values = _parse_data_array("values", values, "x")
    axes = [str(axis) for axis in values.dims if axis in values.coords and axis != "trial"]
    if along not in axes:
        raise InputError(f"{format_unknown_name('axis in `along`', along, axes)} Or give a list of x.")
    return values, _parse_data_array("along", values[along], along)


def _fit_all_series(
    values: xr.DataArray, x: xr.DataArray, sem: ArrayLike | None, offset: Offset
) -> xr.Dataset:
    """Validate the arguments, and fit an exponential in `x` at each index of the other axes of `values`."""
    is_offset_fitted = isinstance(offset, str) and offset == "fit"
    known_offset = None if is_offset_fitted else validate_argument("offset", offset, Real)
    axis, min_point_count = x.dims[0], _count_parameters(known_offset) + 1
    if (point_count := np.unique(x.values[np.isfinite(x.values)]).size) < min_point_count:
        raise InputError(
            f"This fit needs {min_point_count} different finite values in `along`; got {point_count}."
        )
    if sem is not None and "trial" in values.dims:
        raise InputError("`values` has trials, which give the standard errors. Omit `sem`.")
    sems = xr.zeros_like(x) if sem is None else _parse_data_array("sem", sem, axis)
    if sems.sizes.get(axis, x.size) != x.size or (sems < 0).any():
        raise InputError("`sem` must have one number for each of `values`, and none negative.")
    table = xr.apply_ufunc(
        lambda trial_values, series_sem: np.array(
            _fit_series(x.values, trial_values, series_sem, known_offset)
        ),
        values if "trial" in values.dims else values.expand_dims("trial"),
        sems.broadcast_like(x),
        input_core_dims=[["trial", axis], [axis]],
        output_core_dims=[["column"]],
        vectorize=True,
        keep_attrs=False,
    )
    return table.assign_coords(column=list(_SeriesFit._fields)).to_dataset("column").assign_attrs(kind="fit")


def _count_parameters(known_offset: float | None) -> int:
    """Count the free parameters: the amplitude, the rate and any fitted offset."""
    return 3 if known_offset is None else 2


def _fit_series(x: Array, trial_values: Array, sem: Array, offset: float | None) -> _SeriesFit:
    """Fit the mean of `trial_values` (trial, point) against `x` (point,). A `sem` of all 0 means unknown."""
    trial_values = trial_values[np.isfinite(trial_values).any(axis=1)]
    is_finite = np.isfinite(x) & np.isfinite(sem) & np.isfinite(trial_values).all(axis=0)
    trial_count, degrees_of_freedom = len(trial_values), is_finite.sum() - _count_parameters(offset)
    if degrees_of_freedom < 1 or trial_count == 0:
        return _SeriesFit()
    x, trial_values, sem = x[is_finite], trial_values[:, is_finite], sem[is_finite]
    y = trial_values.mean(axis=0)
    if offset is not None and not ((y > offset).all() or (y < offset).all()):
        raise InputError(
            f"`values` range from {y.min():.4g} to {y.max():.4g}, and must lie on one side of `offset` = "
            f'{offset:g}. Fit fewer points, or use offset="fit".'
        )
    if sem.any():
        # An exact point among sampled ones gets the weight of the most precise sampled one.
        sigma = np.maximum(sem, sem[sem > 0].min())
    else:
        distance = np.abs(y - (offset or 0.0))
        sigma = np.maximum(distance, 1e-16 * distance.max() + 1e-300)
    fit = fit_decay(x, y, sigma, offset)
    misfit = np.sqrt(np.square(fit.residuals).sum() / degrees_of_freedom)
    if trial_count > 1:
        jackknife_means = (trial_count * y - trial_values) / (trial_count - 1)
        estimates = [fit_decay(x, mean, sigma, offset).parameters for mean in jackknife_means]
        sems = DecayParameters(*np.std(estimates, axis=0) * np.sqrt(trial_count - 1))
    else:
        sems = DecayParameters(*np.array(fit.sems) * (max(misfit, 1.0) if sem.any() else misfit))
    sem_fields = {f"{name}_sem": value for name, value in sems._asdict().items()}
    return _SeriesFit(**fit.parameters._asdict(), **sem_fields, misfit=misfit)
