"""Whether two scenarios state the same problem, however their fields were written."""

from typing import Any

import numpy as np

from ..model.inputs import InputDistribution, resolve_inputs
from ..model.scenario import Scenario
from ..model.schedules import RATE_FIELDS, Schedule
from ..model.user_code import Omitted
from ..runtime.arrays import Array

# Values that were measured from float32 weights, or typed to seven digits, agree to this relative tolerance.
_RELATIVE_TOLERANCE = 1e-6


def find_different_fields(first: Scenario, second: Scenario, end_time: float) -> list[str]:
    """List the fields whose meaning differs up to `end_time`, for scenarios that were read from results."""
    first_values, second_values = resolve_fields(first), resolve_fields(second)
    if sizes := [name for name in ("students", "teachers") if first_values[name] != second_values[name]]:
        return sizes
    if None in (first_values["sampling"], second_values["sampling"]):
        del first_values["sampling"]
    return [
        name
        for name, value in first_values.items()
        if not _is_equivalent(name, value, second_values[name], end_time)
    ]


def resolve_fields(scenario: Scenario) -> dict[str, Any]:
    """Map each field to its value, with defaults filled in and fields that have no effect set to None."""
    return (
        dict(scenario)
        | dict(zip(("Q0", "R0", "T"), scenario.overlaps(), strict=True))
        | dict(zip(("student_outputs", "teacher_outputs"), scenario.output_weights(), strict=True))
        | {
            "teachers": scenario.M,
            "teacher_activation": scenario.teacher_activation or scenario.activation,
            "sampling": None
            if scenario.fresh_examples or scenario.batch_fraction == 1
            else scenario.sampling,
        }
    )


def _is_equivalent(name: str, first: Any, second: Any, end_time: float) -> bool:
    """Test whether two resolved values of the field `name` have the same effect up to `end_time`."""
    if isinstance(first, Omitted) or isinstance(second, Omitted):
        return isinstance(first, Omitted) and isinstance(second, Omitted) and first.digest == second.digest
    if name in RATE_FIELDS:
        first, second = _sample_schedules(Schedule(name, first), Schedule(name, second), end_time)
    elif name == "inputs":
        first, second = resolve_inputs(first), resolve_inputs(second)
        if first.family != second.family:
            return False
        first, second = _sample_spectra(first, second)
    if not (isinstance(first, float | np.ndarray) and isinstance(second, float | np.ndarray)):
        return bool(first == second)
    rounding_error = 1e-14 * np.abs(first).max() if np.ndim(first) else 0.0
    return bool(np.allclose(first, second, rtol=_RELATIVE_TOLERANCE, atol=rounding_error))


def _sample_schedules(first: Schedule, second: Schedule, end_time: float) -> tuple[Array, Array]:
    """Evaluate both at two times inside each interval on which both are linear."""
    edges = np.unique(np.clip([0, *first.breakpoints, *second.breakpoints, end_time], 0, end_time))
    times = np.append(edges[:-1] + np.outer([1 / 3, 2 / 3], np.diff(edges)), 0)
    return first(times), second(times)


def _sample_spectra(first: InputDistribution, second: InputDistribution) -> tuple[Array, Array]:
    """Evaluate both quantile functions of the eigenvalues on each interval on which both are constant."""
    first_spectrum, second_spectrum = np.sort(first.eigenvalues()), np.sort(second.eigenvalues())
    first_count, second_count = len(first_spectrum), len(second_spectrum)
    edges = np.union1d(np.arange(first_count) * second_count, np.arange(second_count) * first_count)
    return first_spectrum[edges // second_count], second_spectrum[edges // first_count]
