"""`simulate`, the entry point of simulations of learning over time."""

from collections.abc import Iterable
from typing import Annotated

import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from ..model.components import Components
from ..model.inputs import InputDistribution
from ..model.request import parse_output_times, parse_record_options
from ..model.results import build_attributes, build_learning_curve
from ..model.scenario import Scenario
from ..runtime.errors import InputError
from ..runtime.progress import Progress, ignore_progress
from ..runtime.validation import Count, Seed, validate_argument
from .cpu.backend import CpuBackend
from .plan import SimulationPlan, Start
from .validation import MAX_EXAMPLE_COUNT, validate_plan

DEFAULT_DIMENSION = 1000


def simulate(
    scenario: Scenario,
    time: ArrayLike,
    dimension: int = DEFAULT_DIMENSION,
    trials: int = 10,
    start: Start = "exact",
    record: str | Iterable[str] = (),
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Train finite networks, and measure their learning curves.

    Parameters
    ----------
    scenario
        The problem.
    time
        An increasing list of output times, or an end time for 101 points from 0.
    dimension
        N, the number of inputs. A data matrix in `inputs` sets it.
    trials
        The number of independent runs, each with its own teacher, data and initial weights. They run in
        parallel.
    start
        "exact" starts at exactly `Q0` and `R0`. "random" starts at independent Gaussian weights whose
        expected squared norms are the diagonal of `Q0`.
    record
        Additional variables to return at the output times: "fields" or "correlation".
    seed
        With a trial's index, this determines the trial, whatever the number of trials or threads.
    progress
        Called with the completed fraction.

    Returns
    -------
    xarray.Dataset
        The three errors over (trial, time), `Q` (trial, time, i, k) and `R` (trial, time, i, n). Sign labels
        add `classification_error`, and trained output weights add `student_outputs` (trial, time, i).
    """
    scenario = validate_argument("scenario", scenario, Scenario)
    backend, components = CpuBackend(), Components(scenario)
    backend.require_coverage(scenario)
    plan = SimulationPlan(
        components,
        parse_output_times(time),
        _resolve_dimension(components.inputs, dimension),
        validate_argument("start", start, Start),
        parse_record_options(record, ("fields", "correlation")),
    )
    trials, seed = validate_argument("trials", trials, Count), validate_argument("seed", seed, Seed)
    validate_plan(plan, trials)
    backend.require_memory(plan, trials)
    values = backend.run_trials(plan, seed, range(trials), progress or ignore_progress)
    settings = {"dimension": plan.dimension, "trials": trials, "start": plan.start}
    return build_learning_curve(
        scenario, plan.times, values, build_attributes("simulation", scenario, "simulation", seed, **settings)
    )


def _resolve_dimension(inputs: InputDistribution, dimension: int) -> int:
    """Validate the argument `dimension`, and return N, which `inputs` may determine instead."""
    dimension = validate_argument("dimension", dimension, Annotated[Count, Field(lt=MAX_EXAMPLE_COUNT)])
    if inputs.dimension is None:
        return dimension
    if dimension not in (inputs.dimension, DEFAULT_DIMENSION):
        raise InputError(
            f"`dimension` is {inputs.dimension}, the columns of `inputs`; got {dimension}. Omit it."
        )
    return inputs.dimension
