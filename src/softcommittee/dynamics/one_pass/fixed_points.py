"""The fixed points of learning from fresh examples, their stability, and the largest learning rate."""

import math

import numpy as np
import xarray as xr

from ...model.averages import compute_errors
from ...model.components import Components
from ...model.features import find_uncovered_feature
from ...model.optimizers import Rates
from ...model.results import build_attributes
from ...model.scenario import Scenario
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError, InputError
from ...runtime.progress import Progress, ignore_progress, scale_progress
from ...runtime.validation import validate_argument
from .closed_forms import find_closed_form
from .equations import Averager
from .spectrum import MAX_MODES_PER_OCTAVE, compress_spectrum
from .stationary import FixedPoint, compute_jacobian, integrate_to_fixed_point

POINT_NAMES = ("plateau", "optimum")
COVERED_FEATURES = (
    "fresh examples",
    "activations",
    "output weights",
    "trained outputs",
    "batches",
    "binary inputs",
    "structured inputs",
)
MAX_VARIABLE_COUNT = 2000
# The limit for one finite difference of the whole Jacobian, which takes about a minute at this size.
_MAX_ARCSIN_COUNT = 1e10
# Below this fraction of the error at v = 0, an error is rounding or the remainder of a slow approach.
_MAX_RELATIVE_ERROR = 1e-8


def fixed_points(scenario: Scenario, progress: Progress | None = None) -> xr.Dataset:
    """Find the plateau and the optimum of one-pass learning, with the eigenvalues of the equations there.

    The `plateau` is the fixed point reached from R = 0 and Q = I/2, with any trained output weights at 1.
    The `optimum` is the better of those reached from a copy of the teacher and from the scenario's own start.
    If the solution diverges or does not converge, the point's values are NaN. So are its eigenvalues if the
    equations have no linearisation, as for a ReLU unit whose weights vanish.

    Parameters
    ----------
    scenario
        Gradient descent on the squared loss, with fresh examples, real labels and constant rates. The two
        activations must be among erf and tanh, among ReLU and GELU, or among linear and quadratic.
    progress
        Called with the fraction completed.

    Returns
    -------
    xarray.Dataset
        Along `point`: `generalization_error`, `Q`, `R` and `student_outputs`. `eigenvalue` (point, mode)
        holds the real parts, largest first, and `frequency` the imaginary parts. A small deviation along a
        mode grows as exp(eigenvalue·t), so the first eigenvalue of the plateau is the rate of escape from it.
    """
    scenario, progress = validate_argument("scenario", scenario, Scenario), progress or ignore_progress
    components = Components(scenario)
    averager, rates = _require_closed_form(components), components.optimizer.evaluate_rates(0.0)
    if rates.learning_rate == 0:
        raise InputError("`learning_rate` must be positive to have fixed points; got 0.")
    symmetric = scenario.replace(Q0=0.5, R0=0, **{"student_outputs": 1} if scenario.trains_outputs else {})
    points = [
        integrate_to_fixed_point(Components(symmetric), averager, rates, scale_progress(progress, 0, 0.1)),
        _find_optimum(components, averager, scale_progress(progress, 0.1, 0.4)),
    ]
    datasets = {}
    for index, (name, point) in enumerate(zip(POINT_NAMES, points, strict=True)):
        if point is not None:
            jacobian_progress = scale_progress(progress, 0.4 + 0.3 * index, 0.7 + 0.3 * index)
            jacobian = compute_jacobian(components, averager, point, rates, jacobian_progress)
            datasets[name] = _build_point_dataset(components, point, jacobian)
    if not datasets:
        raise ComputationError(
            f"The solution does not converge to a fixed point at `learning_rate` = {rates.learning_rate:g}. "
            "Lower it."
        )
    result = xr.concat(list(datasets.values()), "point", join="outer").assign_coords(point=list(datasets))
    progress(1.0)
    return result.reindex(point=list(POINT_NAMES)).assign_attrs(
        build_attributes("fixed-points", scenario, "fixed-points")
    )


def largest_learning_rate(scenario: Scenario, progress: Progress | None = None) -> float:
    """Compute the learning rate above which one-pass learning cannot converge to the teacher.

    At a student that equals the teacher, the linearised equations are ηA + η²B, where the mean gradient A is
    stabilizing and its variance B is destabilizing. The limit is defined for noiseless labels and no decay,
    so the scenario's own rates and `noise` are ignored.

    Parameters
    ----------
    scenario
        As for `fixed_points`, with a student that can represent the teacher exactly.
    progress
        Called with the fraction completed.

    Returns
    -------
    float
        The η at which the largest eigenvalue reaches 0, or infinity if it never does.
    """
    scenario, progress = validate_argument("scenario", scenario, Scenario), progress or ignore_progress
    # The optimum is located at a rate that is stable for networks of this size.
    v, teacher_outputs = scenario.output_weights()
    stable_rate = 0.05 / (1 + v @ v + teacher_outputs @ teacher_outputs) / (1 + scenario.overlaps().T.max())
    output_rate = stable_rate * scenario.trains_outputs
    components = Components(
        scenario.replace(noise=0, weight_decay=0, learning_rate=stable_rate, output_learning_rate=output_rate)
    )
    averager = _require_closed_form(components)
    point = _find_optimum(components, averager, scale_progress(progress, 0, 0.4))
    if point is None or not _has_zero_error(components, point):
        raise ComputationError(
            "No student was found that equals the teacher, so no learning rate converges to it. Give the "
            "student the teacher's activation, enough units and its output weights, or use `fixed_points`."
        )
    forward, backward = (
        compute_jacobian(components, averager, point, Rates(eta, 0.0, 0.0), scale_progress(progress, *span))
        for eta, span in [(1.0, (0.4, 0.7)), (-1.0, (0.7, 1.0))]
    )
    if forward is None or backward is None:
        raise ComputationError(
            "The equations have no linearisation at the optimum, as happens when the weights of a ReLU unit "
            "vanish. Use as many `students` as `teachers`."
        )
    A, B = (forward - backward) / 2, (forward + backward) / 2
    # Directions that leave the output unchanged are in the null space of both.
    inverse_rate = float(np.linalg.eigvals(-np.linalg.pinv(A, rcond=1e-6) @ B).real.max())
    return 1 / inverse_rate if inverse_rate > 0 else math.inf


def _require_closed_form(components: Components) -> Averager:
    """Return the closed-form averages. Raise `InputError` if the scenario is not covered or is too large."""
    scenario, remedy = components.scenario, "Follow the dynamics with `predict` instead."
    if feature := find_uncovered_feature(scenario, COVERED_FEATURES):
        raise InputError(f"Fixed points are not computed for {feature}. {remedy}")
    closed_form = find_closed_form(components)
    if closed_form is None:
        raise InputError(
            "For fixed points, `activation` and `teacher_activation` must both be among erf and tanh, among "
            f"relu and gelu, or among linear and quadratic. {remedy}"
        )
    mode_count = len(np.unique(components.inputs.eigenvalues()))
    if mode_count > MAX_MODES_PER_OCTAVE:
        raise InputError(
            f"For fixed points, `inputs` may have at most {MAX_MODES_PER_OCTAVE} distinct eigenvalues; "
            f"got {mode_count}. {remedy}"
        )
    pair_count = scenario.K * (scenario.K + 1) // 2
    variable_count = mode_count * (pair_count + scenario.K * scenario.M)
    arcsin_count = variable_count * pair_count * closed_form.cost_per_pair
    if variable_count > MAX_VARIABLE_COUNT or arcsin_count > _MAX_ARCSIN_COUNT:
        raise InputError(
            f"`students` = {scenario.K} and `teachers` = {scenario.M} are too many for fixed points with "
            f"this `activation` and these `inputs`. Use fewer units. {remedy}"
        )
    return closed_form


def _start_at_teacher(components: Components) -> Components:
    """Return the problem whose students start as the teachers of largest v*² T, and any surplus ones at 0."""
    scenario, T = components.scenario, components.initial_moments.T
    v, teacher_outputs = scenario.output_weights()
    copy_count = min(scenario.K, scenario.M)
    indices = np.sort(np.argsort(-(teacher_outputs**2) * T.diagonal(), kind="stable")[:copy_count])
    if scenario.trains_outputs:
        v[:copy_count] = teacher_outputs[indices]
    selection = np.zeros((scenario.K, scenario.M))
    selection[np.arange(copy_count), indices] = np.where(v[:copy_count] * teacher_outputs[indices] < 0, -1, 1)
    return Components(scenario.replace(Q0=selection @ T @ selection.T, R0=selection @ T, student_outputs=v))


def _find_optimum(components: Components, averager: Averager, progress: Progress) -> FixedPoint | None:
    """Return the better of the fixed points reached from the teacher and from the initial state, if any."""
    scenario, rates = components.scenario, components.optimizer.evaluate_rates(0.0)
    from_teacher = integrate_to_fixed_point(
        _start_at_teacher(components), averager, rates, scale_progress(progress, 0, 0.5)
    )
    if from_teacher is not None and scenario.K == scenario.M and _has_zero_error(components, from_teacher):
        return from_teacher
    from_start = integrate_to_fixed_point(components, averager, rates, scale_progress(progress, 0.5, 1))
    # Surplus students give a continuum of optima, of which the relevant one is reached from the start.
    if from_start is not None and _has_zero_error(components, from_start):
        return from_start
    candidates = [point for point in (from_start, from_teacher) if point is not None]
    return min(candidates, key=lambda point: _compute_error(components, point), default=None)


def _sum_overlaps(components: Components, point: FixedPoint) -> tuple[Array, Array]:
    """Compute Q, (K, K), and R, (K, M), from C = Σ_λ s_λ C_λ."""
    _, trace_fractions = compress_spectrum(components.inputs)
    K, C = components.scenario.K, np.tensordot(trace_fractions, point.overlaps, 1)
    return C[:K, :K], C[:K, K:]


def _compute_error(components: Components, point: FixedPoint) -> float:
    """Compute the generalization error at `point`."""
    errors = compute_errors(components, *_sum_overlaps(components, point), point.student_outputs)
    return float(errors["generalization_error"])


def _has_zero_error(components: Components, point: FixedPoint) -> bool:
    """Return whether the error at `point` is negligible relative to that of a student with output 0."""
    reference_error = _compute_error(components, point._replace(student_outputs=0 * point.student_outputs))
    return _compute_error(components, point) <= _MAX_RELATIVE_ERROR * reference_error


def _build_point_dataset(components: Components, point: FixedPoint, jacobian: Array | None) -> xr.Dataset:
    """Build the variables of the result for one `point`. Without a `jacobian` it has no eigenvalues."""
    eigenvalues = np.empty(0) if jacobian is None else np.sort_complex(np.linalg.eigvals(jacobian))[::-1]
    Q, R = _sum_overlaps(components, point)
    return xr.Dataset(
        {
            "generalization_error": _compute_error(components, point),
            "Q": (("i", "k"), Q),
            "R": (("i", "n"), R),
            "student_outputs": ("i", point.student_outputs),
            "eigenvalue": ("mode", eigenvalues.real),
            "frequency": ("mode", eigenvalues.imag),
        },
        {"mode": np.arange(len(eigenvalues))},
    )
