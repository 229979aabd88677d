"""`Scenario`, the statement of a problem of learning over time."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.validation import Count, NonNegative, Positive, PositiveOrInfinite, Record
from .field_types import (
    ActivationChoice,
    LabelChoice,
    LossChoice,
    Matrix,
    Rate,
    RuleChoice,
    SamplingChoice,
    UnitValues,
)
from .inputs import ISOTROPIC_NAMES, InputChoice, resolve_inputs
from .moments import FieldMoments, compute_matrix_power
from .schedules import RATE_FIELDS, Schedule
from .user_code import Omitted, require_not_omitted

MAX_UNITS = 1024
# How far given overlaps may be from symmetric and positive semidefinite, relative to their magnitude.
_OVERLAP_TOLERANCE = 1e-10

UnitCount = Annotated[Count, Field(le=MAX_UNITS)]


class Scenario(Record):
    """A student network that learns a teacher network, by default through stochastic gradient descent.

    With inputs ξ of dimension N::

        output = Σ_i v_i g(J_i·ξ)        label = Σ_n v*_n g*(B_n·ξ) + noise·N(0, 1)
        J_i ← J_i + (learning_rate/N) G_i ξ - (weight_decay/N) J_i
        G_i = (label - output) v_i g'(J_i·ξ)

    One unit of time is N examples. A number given for a matrix means that multiple of the identity.
    Fields left as `None` follow the others, so `replace(students=3)` resizes them.
    """

    students: UnitCount = 2
    """K, the student's hidden units."""
    teachers: UnitCount | None = None
    """M, the teacher's hidden units; as many as `students` if unset."""
    alpha: PositiveOrInfinite = math.inf
    """Training examples per input dimension; inf for a fresh example at every step."""
    learning_rate: Rate = 0.5
    """The step size η: a number, or a schedule of (time, value) points."""
    noise: NonNegative = 0.0
    """Standard deviation of the label noise."""
    weight_decay: Rate = 0.0
    """The decay rate γ: a number, or a schedule of (time, value) points."""
    Q0: Matrix | None = None
    """Initial student overlaps J Jᵀ (K×K); I/2 if unset."""
    R0: Matrix | None = None
    """Initial student-teacher overlaps J Bᵀ (K×M); if unset, small ones that distinguish all units."""
    T: Matrix | None = None
    """Teacher overlaps B Bᵀ (M×M); I if unset."""
    activation: ActivationChoice = "erf"
    """The student's g: erf, relu, linear, tanh, gelu or quadratic; in Python, also a function."""
    teacher_activation: ActivationChoice | None = None
    """The teacher's g*; the same as `activation` if unset."""
    student_outputs: UnitValues = 1.0
    """The student's output weights v, at the start if they are trained: K numbers, or one for all."""
    teacher_outputs: UnitValues = 1.0
    """The teacher's output weights v*: M numbers, or one for all."""
    output_learning_rate: Rate = 0.0
    """The step size or schedule for the output weights; 0 keeps them fixed."""
    loss: LossChoice = "squared"
    """What gradient descent minimizes: squared, (label - output)²/2."""
    rule: RuleChoice = "gradient-descent"
    """The learning rule G: gradient-descent, hebbian, perceptron or adatron; in Python, also a function."""
    labels: LabelChoice = "real"
    """real for the teacher's noisy output, or sign for its sign."""
    sampling: SamplingChoice = "replacement"
    """How a fixed set is presented: with replacement, or in reshuffled epochs."""
    batch: Count = 1
    """Examples in a step. Their updates are added, so a step takes the time batch/N."""
    batch_fraction: Annotated[Positive, Field(le=1)] | None = None
    """A batch as a fraction of the fixed set, all distinct; 1 is full-batch gradient descent."""
    inputs: InputChoice = "gaussian"
    """gaussian, binary (±1), a data matrix, or a table such as {power_law = 1.5} or {spectrum = [4, 1]}."""

    @property
    def K(self) -> int:
        """The number of student units."""
        return self.students

    @property
    def M(self) -> int:
        """The number of teacher units."""
        return self.teachers or self.students

    @property
    def fresh_examples(self) -> bool:
        """Whether no example is presented twice."""
        return math.isinf(self.alpha)

    @property
    def trains_outputs(self) -> bool:
        """Whether the student's output weights learn, and so also decay."""
        rate = self.output_learning_rate
        return any(value for _, value in rate) if isinstance(rate, tuple) else rate != 0

    def schedule(self, field: Literal["learning_rate", "weight_decay", "output_learning_rate"]) -> Schedule:
        """Return the rate in `field` as a function of time, however it was given."""
        return Schedule(field, require_not_omitted(field, getattr(self, field)))

    def schedules(self) -> list[Schedule]:
        """Return η, γ and η_v as functions of time."""
        return [self.schedule(field) for field in RATE_FIELDS]

    def output_weights(self) -> tuple[Array, Array]:
        """Return the student's v at time 0, of shape (K,), and the teacher's v*, of shape (M,)."""
        v = self._expand_unit_values("student_outputs", self.K)
        return v, self._expand_unit_values("teacher_outputs", self.M)

    def overlaps(self) -> FieldMoments:
        """Return Q (K, K), R (K, M) and T (M, M) at time 0, with defaults filled in."""
        K, M = self.K, self.M
        Q = self._expand_covariance("Q0", K, "students", default=0.5)
        T = self._expand_covariance("T", M, "teachers", default=1.0)
        if self.R0 is None:
            R = (
                compute_matrix_power(Q, 0.5)
                @ _build_default_correlations(K, M)
                @ compute_matrix_power(T, 0.5)
            )
        else:
            R = _expand_matrix("R0", self.R0, (K, M), "`students` × `teachers`")
        return FieldMoments(Q, R, T)

    def starting_at(self, state: Mapping[Any, Any]) -> Self:
        """Return this scenario with a measured state as its start, at time 0 of every schedule.

        Parameters
        ----------
        state
            One `Q`, one `R` and any `student_outputs`, such as `runs.isel(trial=0, time=0)`. A state after
            time 0 is refused if its overlaps do not determine its future: on a fixed training set, or with
            inputs that are not isotropic.
        """
        if not isinstance(state, Mapping) or any(np.ndim(state.get(name, 0)) != 2 for name in "QR"):
            raise InputError(
                "`state` must hold one `Q` and one `R`. Choose a trial and a time, as in "
                "`runs.isel(trial=0, time=0)`."
            )
        self._require_resumable(state)
        fields = {"Q": "Q0", "R": "R0", "student_outputs": "student_outputs"}
        measured = {field: np.asarray(state[name]) for name, field in fields.items() if name in state}
        Q, R = measured["Q0"], measured["R0"]
        has_valid_shapes = (Q.shape, R.shape) == ((self.K, self.K), (self.K, self.M))
        if has_valid_shapes and np.isfinite(Q).all() and np.isfinite(R).all():
            # For a student in the teacher's span, rounding can leave the residual slightly indefinite.
            residual_covariance = FieldMoments(Q, R, self.overlaps().T).factorize().residual_covariance
            deficit = -np.linalg.eigvalsh(residual_covariance)[0]
            if 0 < deficit < 1e-5 * np.abs(Q).max():
                measured["Q0"] = Q + deficit * np.eye(self.K)
        return self.replace(**measured)

    def _require_resumable(self, state: Mapping[Any, Any]) -> None:
        """Raise `InputError` if the weights of `state` hold information that its overlaps do not."""
        origin = json.loads(getattr(state, "attrs", {}).get("scenario", "{}"))
        # A dictionary states a start. A result from which `time` was dropped may be from any time.
        time = float(state.get("time", math.nan if origin else 0))
        if time == 0:
            return
        if not self.fresh_examples and float(state.get("alpha", origin.get("alpha", 0))) != math.inf:
            cause = f"the fixed training set (`alpha` = {self.alpha:g})"
        elif self.inputs not in ISOTROPIC_NAMES:
            cause = f"the eigenvectors of `inputs` ({self.inputs})"
        else:
            return
        raise InputError(
            f"`state` is at {'an unknown time' if math.isnan(time) else f'time {time:g}'}. After time 0 the "
            f"weights are correlated with {cause}, so `Q` and `R` do not determine the rest of the run. "
            "Select the state at time 0, without `drop`, or repeat the run to a later `time`. For new "
            "weights with these overlaps, use `replace(Q0=state.Q, R0=state.R)`."
        )

    def _expand_covariance(self, field: str, size: int, size_field: str, default: float) -> Array:
        """Expand `field` to a `size` × `size` matrix, and require it to be positive semidefinite."""
        value = default if getattr(self, field) is None else getattr(self, field)
        matrix = _expand_matrix(field, value, (size, size), f"`{size_field}` × `{size_field}`")
        if np.abs(matrix - matrix.T).max() > _OVERLAP_TOLERANCE * np.abs(matrix).max():
            raise ValueError(f"`{field}` must be symmetric; got {matrix.tolist()}. Make its triangles equal.")
        if (eigenvalue := _find_negative_eigenvalue(matrix)) is not None:
            raise ValueError(
                f"No vectors have the overlaps `{field}` = {matrix.tolist()}: it has the negative eigenvalue "
                f"{eigenvalue:.3g}. Raise its diagonal, or shrink the entries off it."
            )
        return (matrix + matrix.T) / 2

    def _expand_unit_values(self, field: str, unit_count: int) -> Array:
        """Expand `field` to one number for each unit."""
        value = getattr(self, field)
        if isinstance(value, tuple) and len(value) != unit_count:
            raise ValueError(
                f"`{field}` must have {unit_count} numbers, one for each unit; got {list(value)}. "
                "Change the list or the number of units."
            )
        return np.full(unit_count, value)

    @model_validator(mode="after")
    def _validate_field_combinations(self) -> Self:
        self.output_weights()
        if self.batch_fraction is not None and self.fresh_examples:
            raise ValueError(
                f"`batch_fraction` = {self.batch_fraction:g} is a fraction of a fixed set, and `alpha` is "
                "inf. Give a finite `alpha`, or use `batch`."
            )
        if self.batch_fraction is not None and self.batch > 1:
            raise ValueError("`batch` and `batch_fraction` both set the size of a batch. Remove one.")
        if not isinstance(self.inputs, Omitted):
            resolve_inputs(self.inputs).require_capacity(self.K + self.M, self.alpha)
        return self

    @model_validator(mode="after")
    def _validate_overlaps(self) -> Self:
        moments = self.overlaps()
        if (eigenvalue := _find_negative_eigenvalue(moments.build_covariance())) is not None:
            raise ValueError(
                f"No vectors have the overlaps `R0` = {moments.R.tolist()} with this `Q0` and `T`: together "
                f"they have the negative eigenvalue {eigenvalue:.3g}. Shrink `R0`, or raise `Q0`."
            )
        return self


def _build_default_correlations(K: int, M: int) -> Array:
    """Build the K×M matrix P in the default R0 = Q0^½ P T^½, with distinct rows and distinct columns.

    Unit j of the wider network is paired with unit j mod min(K, M) of the other, in L rounds whose
    correlations fall linearly from 0.2 to 0.2/L. Units with equal overlaps would stay equal in every theory.
    """
    if K == M:
        return 0.2 * np.eye(K)
    index = np.arange(max(K, M))
    rounds = index // min(K, M)
    correlations = np.zeros((K, M))
    correlations[index % K, index % M] = 0.2 * (1 - rounds / (rounds[-1] + 1))
    # Vectors with these correlations exist only if the spectral norm, which is one of these, is below 1.
    norm = max(np.linalg.norm(correlations, axis=axis).max() for axis in (0, 1))
    return correlations * min(1, 0.5 / norm)


def _expand_matrix(field: str, value: Any, shape: tuple[int, int], shape_description: str) -> Array:
    """Expand a number to that multiple of the identity, and require the matrix to have `shape`."""
    matrix = value * np.eye(*shape) if isinstance(value, float) else np.array(value)
    if matrix.shape != shape:
        raise ValueError(
            f"`{field}` must be {shape[0]}×{shape[1]} ({shape_description}); got "
            f"{'×'.join(map(str, matrix.shape))}. Change the matrix or the number of units."
        )
    return matrix


def _find_negative_eigenvalue(matrix: Array) -> float | None:
    """Return the lowest eigenvalue of a symmetric matrix if it is negative beyond rounding error."""
    eigenvalues = np.linalg.eigvalsh(matrix)
    return float(eigenvalues[0]) if eigenvalues[0] < -_OVERLAP_TOLERANCE * abs(eigenvalues[-1]) else None
