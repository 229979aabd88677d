"""Means over independent trials or replicates, with their standard errors.

A value that some trials lack (NaN) has no mean, since omitting those trials would bias it. A single trial
has no standard error. Both are returned as NaN.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..runtime.arrays import Array


def compute_mean_and_sem(samples: ArrayLike, axis: int = 0, where: ArrayLike = True) -> tuple[Array, Array]:
    """Compute the mean along `axis` and its standard error √(Σ (x - mean)² / (n (n - 1))).

    `where` broadcasts against `samples`, and is false for entries that are padding.
    """
    samples = np.asarray(samples, dtype=float)
    mask = np.broadcast_to(np.asarray(where), samples.shape)
    count = mask.sum(axis=axis)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = samples.sum(axis=axis, where=mask) / count
        squares = np.square(samples - np.expand_dims(mean, axis)).sum(axis=axis, where=mask)
        return mean, np.sqrt(squares / (count * (count - 1)))


def average_over_trials(values: xr.Dataset, is_trial: xr.DataArray | bool = True) -> xr.Dataset:
    """Replace each variable along `trial` by its mean and `<name>_sem`, keeping all else.

    `is_trial` is false for the padding of a sweep point with fewer trials. A trial's own `_sem` is dropped,
    since the scatter between trials includes it.
    """
    averages = {}
    for name, variable in values.items():
        if "trial" in variable.dims and not str(name).endswith("_sem"):
            averages[name], averages[f"{name}_sem"] = xr.apply_ufunc(
                lambda samples, mask: compute_mean_and_sem(samples, -1, mask),
                variable,
                is_trial,
                input_core_dims=[["trial"], [] if is_trial is True else ["trial"]],
                output_core_dims=[[], []],
            )
    return values.drop_dims("trial").assign(averages)
