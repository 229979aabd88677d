"""The checks of a plan that apply to every back end, made before any computing."""

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.memory import require_memory
from .plan import SimulationPlan

# Counts of examples are exact in float64 up to this value, which a year of computing does not reach.
MAX_EXAMPLE_COUNT = 2**53
# Eigenvalues of the input covariance below this fraction of the largest do not count towards its rank.
_MIN_RELATIVE_VARIANCE = 1e-9
# Fields, labels and output weights of this magnitude are still far below the thresholds of divergence.
_MAX_MAGNITUDE = 1e4


def validate_plan(plan: SimulationPlan, trial_count: int) -> None:
    """Raise `InputError` unless the scenario is realizable in the plan's dimension and the result fits."""
    _validate_dimension(plan)
    _validate_magnitudes(plan)
    _validate_example_counts(plan)
    _validate_input_rank(plan)
    _validate_user_functions(plan)
    remedy = "Ask for fewer `trials` or output times, or `record` less."
    require_memory(plan.estimate_result_bytes(trial_count), "The result", remedy)


def _validate_dimension(plan: SimulationPlan) -> None:
    """Require N ≥ K + M."""
    unit_count = plan.scenario.K + plan.scenario.M
    if unit_count > plan.dimension:
        raise InputError(
            f"`dimension` must be at least `students` + `teachers` = {unit_count}, to realize their "
            f"overlaps; got {plan.dimension}. Raise it, or use fewer units."
        )


def _validate_magnitudes(plan: SimulationPlan) -> None:
    """Require the initial state and the labels to be far from the thresholds of divergence."""
    scenario, moments = plan.scenario, plan.components.initial_moments
    student_outputs, teacher_outputs = scenario.output_weights()
    values_and_limits: dict[str, tuple[Array | float, float]] = {
        "Q0": (moments.Q, _MAX_MAGNITUDE**2),
        "T": (moments.T, _MAX_MAGNITUDE**2),
        "noise": (scenario.noise, _MAX_MAGNITUDE),
        "student_outputs": (student_outputs, _MAX_MAGNITUDE),
        "teacher_outputs": (teacher_outputs, _MAX_MAGNITUDE),
    }
    for field, (value, limit) in values_and_limits.items():
        if (magnitude := np.abs(value).max()) > limit:
            raise InputError(
                f"`{field}` must be at most {limit:g} in a simulation; got {magnitude:g}. Rescale it."
            )


def _validate_example_counts(plan: SimulationPlan) -> None:
    """Require a non-empty training set and batch, and every count below `MAX_EXAMPLE_COUNT`."""
    scenario, N = plan.scenario, plan.dimension
    # These are Python floats, which overflow to inf without a warning.
    examples_per_dimension = {
        "time": float(plan.times[-1]),
        "alpha": 0 if scenario.fresh_examples else scenario.alpha,
    }
    for field, value in examples_per_dimension.items():
        if value * N >= MAX_EXAMPLE_COUNT:
            raise InputError(
                f"`{field}` = {value:g} at `dimension` = {N} is {value * N:.3g} examples, and the limit is "
                f"{MAX_EXAMPLE_COUNT:.3g}. Lower either."
            )
    if not scenario.fresh_examples and plan.set_size == 0:
        raise InputError(
            f"`alpha` = {scenario.alpha:g} at `dimension` = {N} gives no examples. Raise either."
        )
    if plan.batch_size == 0:
        raise InputError(
            f"`batch_fraction` = {scenario.batch_fraction} of {plan.set_size} examples is an empty batch. "
            "Raise it, or raise `dimension`."
        )
    if plan.batch_size >= MAX_EXAMPLE_COUNT:
        raise InputError(f"`batch` must be below {MAX_EXAMPLE_COUNT:.3g}; got {plan.batch_size}. Lower it.")


def _validate_input_rank(plan: SimulationPlan) -> None:
    """Require the input covariance to have a rank of at least K + M."""
    inputs, unit_count = plan.components.inputs, plan.scenario.K + plan.scenario.M
    if inputs.is_isotropic:
        return
    require_memory(8 * unit_count * plan.dimension, "A network of this size", "Lower `dimension`.")
    variances = inputs.eigenvalues(plan.dimension)
    if (rank := np.sum(variances > _MIN_RELATIVE_VARIANCE * variances.max())) < unit_count:
        raise InputError(
            f"`inputs` vary in only {rank} directions, too few to realize the overlaps of {unit_count} "
            "units. Use fewer units, or inputs of higher rank."
        )


def _validate_user_functions(plan: SimulationPlan) -> None:
    """Compile the user's functions and evaluate the schedules, which raises `InputError` for a faulty one."""
    components = plan.components
    _ = components.activations, components.loss, components.rule
    components.optimizer.evaluate_rate_arrays(plan.times[:-1])
    _ = plan.breakpoint_steps
