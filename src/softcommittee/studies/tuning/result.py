"""The result of `tune`."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from ...model.scenario import Scenario
from ...model.schedules import RATE_FIELDS
from ..formatting import format_with_uncertainty
from .bounds import Bounds


class Tuning(dict[str, xr.Dataset]):
    """The best settings, and a dictionary of the underlying results, which `save` and `plot` accept.

    The results are `tried`, with every point of the search, and the learning curves `tuned` and `untuned`.
    The last is missing if the scenario as it was given diverges.
    """

    scenario: Scenario
    """The best scenario."""
    time: float
    """The stopping time."""
    best: Mapping[str, Any]
    """The best value of each setting that was tuned: a number, or a schedule's (time, value) points.

    If the search does not improve on the untuned scenario, these are its values, in the form given.
    """
    best_sem: Mapping[str, float]
    """The standard error of each number in `best`; NaN if the untuned scenario was kept."""
    error: float
    """Its generalization error at `time`, from a solve that is independent of the search."""
    error_sem: float
    bounds: Mapping[str, Bounds]
    """The range in which each setting was tuned."""
    untuned_scenario: Scenario
    """The scenario as it was given."""
    untuned_time: float
    untuned_error: float
    """Its generalization error at `untuned_time`; NaN if it diverges."""
    untuned_error_sem: float
    notes: list[str]
    """Warnings, such as a best value on one of its bounds."""

    @property
    def tried(self) -> xr.Dataset:
        """The settings and the error of each point of the search."""
        return self["tried"]

    def _format_best_value(self, name: str) -> str:
        value = self.best[name]
        if is_schedule(name, value):
            return f"[{', '.join(f'[{time:.4g}, {rate:.4g}]' for time, rate in value)}]"
        return (
            format_with_uncertainty(value, self.best_sem.get(name, 0))
            if isinstance(value, float)
            else str(value)
        )

    def __repr__(self) -> str:
        lines = [f"{name} = {self._format_best_value(name)}" for name in self.best]
        untuned = (
            format_with_uncertainty(self.untuned_error, self.untuned_error_sem)
            if "untuned" in self
            else "fails"
        )
        lines.append(
            f"generalization_error = {format_with_uncertainty(self.error, self.error_sem)} "
            f"(untuned: {untuned})"
        )
        return "\n".join([*lines, *self.notes])


def is_schedule(name: str, value: Any) -> bool:
    """Test whether the `value` of the setting `name` is a list of (time, value) points."""
    return name in RATE_FIELDS and isinstance(value, tuple)
