"""Averaging over trials, whose hidden units may have specialized in different orders."""

import xarray as xr

from ..model.statistics import average_over_trials
from .unit_matching import match_units

# A variable with any other axis, such as `example`, differs in meaning between trials and is not averaged.
_AVERAGED_AXES = frozenset({"time", "time2", "i", "k", "n", "trial", "examples_per_weight"})


def average_matched_trials(runs: xr.Dataset, reference: xr.Dataset | None = None) -> xr.Dataset:
    """Compute means over trials with standard errors in `<name>_sem`, the layout of a sampled theory.

    Hidden units are first matched to those of `reference`, or else to those of the most typical trial.
    """
    curves = runs[[name for name, variable in runs.items() if set(variable.dims) <= _AVERAGED_AXES]]
    if "Q" in runs and "R" in runs and "time" in runs.dims:
        curves = match_units(curves, reference)
    return average_over_trials(curves).assign_attrs(runs.attrs)
