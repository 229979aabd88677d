"""The entry point of every theory of learning over time."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from ..model.request import parse_output_times, parse_record_options
from ..model.results import build_attributes, build_learning_curve
from ..model.scenario import Scenario
from ..model.schedules import RATE_FIELDS
from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.progress import Progress, ignore_progress
from ..runtime.validation import Positive, Seed, format_unknown_name, validate_argument
from .method import Method, Task
from .methods import METHODS

MAX_ACCURACY = 0.1


def predict(
    scenario: Scenario,
    time: ArrayLike,
    method: str | Method | None = None,
    accuracy: float | None = None,
    record: str | Iterable[str] = (),
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Predict a learning curve by theory, in the limit of infinite input dimension.

    Parameters
    ----------
    scenario
        The problem.
    time
        An increasing list of output times, or an end time for 101 points from 0.
    method
        A theory's name, or an object from `softcommittee.methods`. The default is exact: `one-pass` for
        fresh examples and `dmft` for a fixed training set.
    accuracy
        The target numerical error. Each method has its own default.
    record
        Additional variables to return at the output times: "fields", "correlation" or "response".
    seed
        The seed of a theory that samples.
    progress
        Called with the fraction completed.

    Returns
    -------
    xarray.Dataset
        The three errors over `time`, `Q` (time, i, k) and `R` (time, i, n). A theory that samples adds the
        uncertainty of each as `<name>_sem`.
    """
    scenario = validate_argument("scenario", scenario, Scenario)
    theory, task = prepare_prediction(scenario, time, method, accuracy, record, seed, progress)
    settings = theory.model_dump(exclude_none=True)
    attributes = build_attributes(
        "prediction", scenario, theory.name, task.seed, accuracy=task.accuracy, **settings
    )
    return build_learning_curve(scenario, task.times, theory.solve(task), attributes)


def prepare_prediction(
    scenario: Scenario,
    time: ArrayLike,
    method: str | Method | None = None,
    accuracy: float | None = None,
    record: str | Iterable[str] = (),
    seed: int = 0,
    progress: Progress | None = None,
) -> tuple[Method, Task]:
    """Validate the arguments of `predict`, and return the method and its task without solving it."""
    scenario = validate_argument("scenario", scenario, Scenario)
    record = parse_record_options(
        record, dict.fromkeys(name for method_class in METHODS.values() for name in method_class.records)
    )
    theory = choose_method(scenario, method, record)
    accuracy_type = Annotated[Positive, Field(ge=theory.finest_accuracy, le=MAX_ACCURACY)]
    task = Task(
        scenario,
        parse_output_times(time),
        theory.usual_accuracy(scenario)
        if accuracy is None
        else validate_argument("accuracy", accuracy, accuracy_type),
        record,
        validate_argument("seed", seed, Seed),
        progress or ignore_progress,
    )
    task = replace(task, scenario=_probe_schedules(scenario, task.times))
    theory.admit(task)
    return theory, task


def _probe_schedules(scenario: Scenario, times: Array) -> Scenario:
    """Validate the schedules, and return the scenario with each function's `breakpoints` located."""
    for schedule in scenario.schedules():
        schedule(times[:-1])
    # Steps of finite length read a schedule at their start only.
    if scenario.batch_fraction is not None:
        return scenario
    probed_functions = {
        field: function
        for field in RATE_FIELDS
        if (function := scenario.schedule(field).locate_breakpoints(times))
    }
    return scenario.replace(**probed_functions) if probed_functions else scenario


def choose_method(
    scenario: Scenario, method: str | Method | None, record: frozenset[str] = frozenset()
) -> Method:
    """Return the theory that `method` names, or the default. Raise `InputError` if it lacks coverage."""

    def find_objection(theory: Method) -> str | None:
        unsupported_records = sorted(record.difference(theory.records))
        return theory.objection(scenario) or (
            f"`record` = {unsupported_records}" if unsupported_records else None
        )

    theories = {name: method_class() for name, method_class in METHODS.items()}
    covering_names = [name for name, theory in theories.items() if find_objection(theory) is None]
    if method is None:
        # If no theory covers the request, report the objection of the exact theory for this `alpha`.
        regime = "fresh examples" if scenario.fresh_examples else "fixed set"
        method = next(iter(covering_names or (name for name in theories if regime in theories[name].covers)))
    if not isinstance(method, Method):
        if not isinstance(method, str) or method not in theories:
            raise InputError(format_unknown_name("`method`", method, theories))
        method = theories[method]
    if reason := find_objection(method):
        remedy = (
            f"Use method `{covering_names[0]}`."
            if covering_names
            else "No theory covers this; use `simulate`."
        )
        raise InputError(f"Method `{method.name}` does not cover {reason}. {remedy}")
    return method
