"""The entry point of experiments at equilibrium."""

from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from ...model.committee import HeldOutSample, compute_regression_error, compute_specialization, match_units
from ...model.ensemble import Ensemble
from ...model.equilibria import LOAD, build_equilibrium_result, parse_loads
from ...model.results import build_attributes
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError, InputError
from ...runtime.memory import get_available_memory, require_memory
from ...runtime.progress import Progress, ignore_progress
from ...runtime.threads import get_thread_count, run_jobs
from ...runtime.validation import Count, Seed, validate_argument
from .gibbs import compute_thermal_average
from .landscape import TILE_SIZE, EnergyLandscape
from .training import minimize_energy

DEFAULT_DIMENSION, DEFAULT_TRIALS = 100, 10
MAX_TRIALS = 100_000
# Below this, thermal changes of the energy are lost in its rounding error.
MIN_TEMPERATURE = 1e-10
# The held-out sample for the errors that involve signs: 2¹⁵ examples up to 64 units.
_MAX_HELD_OUT_EXAMPLES, _MAX_HELD_OUT_FIELDS = 2**15, 2**21


class SamplingPlan(NamedTuple):
    """The checked arguments of `sample`, with the number of examples at each load."""

    ensemble: Ensemble
    loads: Array
    example_counts: list[int]
    dimension: int
    trials: int
    start: str
    seed: int
    thread_count: int


def sample(
    ensemble: Ensemble,
    examples_per_weight: ArrayLike,
    dimension: int = DEFAULT_DIMENSION,
    trials: int = DEFAULT_TRIALS,
    start: str = "teacher",
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Measure an ensemble on finite networks, each trial with its own data.

    At zero temperature a network is trained to a local minimum by L-BFGS. Above it, networks are drawn by
    Hamiltonian Monte Carlo and averaged. Either way a trial stays in the phase that its start leads to.

    Parameters
    ----------
    ensemble
        The problem, with finite `units`.
    examples_per_weight
        The load P/(NK), or a list of loads. P is rounded to a whole number.
    dimension
        N, which is at least `units`.
    trials
        Independent runs at each load.
    start
        "teacher", which finds the specialized branch where it exists, or "random".
    seed
        The seed of all random numbers.
    progress
        Called with the fraction done.

    Returns
    -------
    xarray.Dataset
        Over `trial` and load: the three errors, `classification_error`, `specialization`, `Q` and `R` with
        each unit matched to a teacher's, and `noise_variance`, the mean square of the noise that was drawn.
        Training adds `free_energy`; Monte Carlo adds `effective_draws` and `acceptance`.
    """
    plan = prepare_sampling(ensemble, examples_per_weight, dimension, trials, start, seed)
    jobs = [
        partial(_run_trial, plan, count, trial)
        for trial in range(plan.trials)
        for count in plan.example_counts
    ]
    rows = run_jobs(jobs, progress or ignore_progress, plan.thread_count)
    variables = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    settings = {"dimension": plan.dimension, "trials": plan.trials, "start": plan.start}
    attributes = build_attributes("sample", plan.ensemble, "sample", plan.seed, **settings)
    return build_equilibrium_result(
        {"trial": np.arange(plan.trials), LOAD: plan.loads}, variables, attributes
    )


def prepare_sampling(
    ensemble: Ensemble,
    examples_per_weight: ArrayLike,
    dimension: int = DEFAULT_DIMENSION,
    trials: int = DEFAULT_TRIALS,
    start: str = "teacher",
    seed: int = 0,
) -> SamplingPlan:
    """Validate the arguments of `sample`, and check that the run fits in memory."""
    ensemble = validate_argument("ensemble", ensemble, Ensemble)
    if ensemble.infinite:
        raise InputError(
            "`sample` builds real networks, so `units` must be finite; got inf. Try `units` = 5."
        )
    if 0 < ensemble.temperature < MIN_TEMPERATURE:
        raise InputError(
            f"`sample` needs a `temperature` of 0 or at least {MIN_TEMPERATURE}; got {ensemble.temperature}."
        )
    loads = parse_loads(examples_per_weight)
    dimension = validate_argument("dimension", dimension, Annotated[Count, Field(le=10**9)])
    trials = validate_argument("trials", trials, Annotated[Count, Field(le=MAX_TRIALS)])
    start = validate_argument("start", start, Literal["teacher", "random"])
    seed = validate_argument("seed", seed, Seed)
    K = ensemble.K
    if dimension < K:
        raise InputError(
            f"`dimension` must be at least `units` = {K}, for an orthogonal teacher; got {dimension}."
        )
    example_counts = [round(load * dimension * K) for load in loads.ravel().tolist()]
    if min(example_counts) < 1:
        raise InputError(
            f"`{LOAD}` = {loads.min()} leaves no example at `dimension` = {dimension}. Raise either."
        )

    trial_bytes = 8 * (
        (max(example_counts) + TILE_SIZE) * (dimension + 2 * K + 8)
        + 40 * K * dimension
        + 4 * _MAX_HELD_OUT_FIELDS
    )
    result_bytes = trials * len(example_counts) * (4000 + 32 * K**2)
    remedy = f"Lower `dimension`, `{LOAD}` or `trials`."
    require_memory(trial_bytes + result_bytes, f"Sampling with {max(example_counts)} examples", remedy)
    thread_count = max(1, min(get_thread_count(), (get_available_memory() - result_bytes) // trial_bytes))
    return SamplingPlan(ensemble, loads, example_counts, dimension, trials, start, seed, thread_count)


def _run_trial(plan: SamplingPlan, example_count: int, trial: int, progress: Progress) -> dict[str, Any]:
    """Draw one training set, train or sample a network on it, and return its result variables."""
    ensemble, dimension, start, seed = plan.ensemble, plan.dimension, plan.start, plan.seed
    # The stream depends on the trial and its own load, and not on the other loads.
    rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(trial, example_count))))
    K = ensemble.K
    landscape = EnergyLandscape(ensemble, example_count, dimension, rng)
    vectors = np.eye(K, dimension) if start == "teacher" else rng.standard_normal((K, dimension))
    position = landscape.whiten_vectors(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    held_out = HeldOutSample(ensemble, min(_MAX_HELD_OUT_EXAMPLES, _MAX_HELD_OUT_FIELDS // K), rng)

    def measure_observables(weights: Array, energy: float) -> Array:
        """Return the training error, the regression error, and the flattened Q and R of matched units."""
        weights = weights[match_units(weights[:, :K])]
        Q, R = weights @ weights.T, weights[:, :K]
        return np.concatenate(
            [[energy / example_count, compute_regression_error(ensemble, Q, R)], Q.ravel(), R.ravel()]
        )

    load = example_count / (dimension * K)
    try:
        if ensemble.temperature == 0:
            observables = measure_observables(*minimize_energy(landscape, position, progress))
            extras = {}
        else:
            average = compute_thermal_average(landscape, position, measure_observables, 2, rng, progress)
            observables = average.measurements
            extras = {"effective_draws": average.effective_draws, "acceptance": average.acceptance}
    except ComputationError as error:
        raise ComputationError(f"Trial {trial} at `{LOAD}` = {load:g}: {error}") from None
    (training_error, regression_error), overlaps = np.split(observables, [2])
    Q, R = np.reshape(overlaps, (2, K, K))
    if ensemble.temperature == 0:
        extras["free_energy"] = load * training_error
    errors = held_out.compute_errors(Q, R)
    if not ensemble.classifies:
        # The error is not linear in the overlaps, so its thermal mean is taken draw by draw.
        errors |= {
            "generalization_error": regression_error,
            "test_error": regression_error + ensemble.noise**2 / 2,
        }
    return {
        **errors,
        "training_error": training_error,
        "specialization": compute_specialization(R),
        **extras,
        "noise_variance": landscape.noise_variance,
        "Q": Q,
        "R": R,
    }
