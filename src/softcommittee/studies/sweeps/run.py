"""The entry point of sweeps."""

import json
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...dynamics.prediction import predict
from ...model.ensemble import Ensemble
from ...model.results import build_attributes
from ...model.scenario import Scenario
from ...runtime.errors import InputError
from ...runtime.progress import Progress, ignore_progress
from ...runtime.validation import Record
from ...statics.equilibrium import equilibrium
from ...storage.destinations import PathLike
from ...storage.point_store import PointStore
from .calls import Failure, Outcome, Run
from .cluster import validate_executor, validate_workers
from .grid import Grid
from .points import compute_points, require_any_result
from .stacking import stack_results


def sweep(
    problem: Scenario | Ensemble,
    over: Mapping[str, Iterable[Any]],
    run: Run | None = None,
    store: PathLike | None = None,
    executor: Any = None,
    progress: Progress | None = None,
    *,
    workers: int | None = None,
    **arguments: Any,
) -> xr.Dataset:
    """Repeat a call for every combination of some settings, and gather the results in one Dataset.

    Each point is exactly `run(problem.replace(...), **arguments)`, with the same `seed` unless that is swept.
    So its numbers depend neither on `executor`, nor on `workers`, nor on the other points.

    Parameters
    ----------
    problem
        A `Scenario` or an `Ensemble`.
    over
        A list of values for each axis. A name is a field of the problem, or else an argument of `run`.
    run
        `predict`, `simulate`, `equilibrium`, `transitions`, `sample`, or your own function of a problem that
        returns a Dataset or a dictionary of numbers. The default is `predict` or `equilibrium`.
    store
        A directory in which each point is saved as it completes. Stored points are not computed again.
    executor
        Any `concurrent.futures.Executor`, a dask `Client`, or the address of a dask scheduler. The default
        uses this machine's cores.
    progress
        Called with the fraction done.
    workers
        The number of local worker processes; 1 computes every point in the calling process. By default a
        short sweep runs in the calling process, and a long one continues on one worker per core.
    arguments
        The other arguments of `run`, such as `time`.

    Returns
    -------
    The variables of `run`, with the axes of `over` first. Where a point has `failed` they are NaN, and
    `failure` gives the reason. If every point fails, the first reason is raised.
    """
    if not isinstance(problem, Scenario | Ensemble):
        raise InputError(f"`problem` must be a Scenario or an Ensemble; got {reprlib.repr(problem)}.")
    if run is None:
        run = predict if isinstance(problem, Scenario) else equilibrium
    if not callable(run):
        raise InputError(f"`run` must be a function, such as `sc.simulate`; got {reprlib.repr(run)}.")
    grid = Grid(problem, over, run, arguments)
    validate_executor(executor)
    workers = validate_workers(workers, executor)
    outcomes = compute_points(
        grid, progress or ignore_progress, None if store is None else PointStore(store), executor, workers
    )
    require_any_result(outcomes)
    return _gather_outcomes(problem, grid, outcomes)


def _gather_outcomes(problem: Record, grid: Grid, outcomes: Sequence[Outcome]) -> xr.Dataset:
    """Stack the `outcomes` over `grid`. The result has the kind of its points, or else "custom"."""
    results = [None if isinstance(outcome, Failure) else outcome for outcome in outcomes]
    reasons = [outcome.reason if isinstance(outcome, Failure) else "" for outcome in outcomes]
    methods = ["" if result is None else str(result.attrs.get("method", "")) for result in results]
    distinct_methods = sorted(set(methods) - {""})
    status_variables: dict[str, Any] = {
        "failed": [result is None for result in results],
        "failure": np.array(reasons, object),
    }
    if len(distinct_methods) > 1:
        status_variables["method_used"] = methods
    shape = [len(labels) for labels in grid.labels.values()]
    stacked = stack_results(grid.labels, results).assign(
        {name: (tuple(grid.labels), np.reshape(values, shape)) for name, values in status_variables.items()}
    )

    attributes = [result.attrs for result in results if result is not None]
    settings = _find_common_entries([json.loads(table.get("settings", "{}")) for table in attributes])
    common_attributes = _find_common_entries(attributes)
    return stacked.assign_attrs(
        common_attributes
        | build_attributes(
            common_attributes.get("kind", "custom"),
            problem,
            ", ".join(distinct_methods) or "custom",
            **settings,
        )
        | {"sweep": json.dumps(grid.values), "swept_fields": " ".join(grid.fields)}
    )


def _find_common_entries(tables: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    """Find the entries that are equal in all `tables`."""
    return {
        name: value
        for name, value in tables[0].items()
        if all(name in table and np.array_equal(table[name], value) for table in tables)
    }
