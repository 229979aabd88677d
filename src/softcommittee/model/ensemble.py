"""`Ensemble`, the statement of a problem of learning at equilibrium."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..runtime.validation import NonNegative, Positive, PositiveOrInfinite, Record
from .scenario import MAX_UNITS

# λ0: the only size of labels ±λ for which the teacher is a stationary point of the loss of a wide network.
MATCHED_LABEL_SCALE = math.sqrt(math.pi / 6)
# With larger labels the difference between the phases' free energies is below rounding error.
MAX_LABEL_SCALE = 100
MAX_TEMPERATURE = 1e6


def _parse_unit_count(units: float) -> float:
    if math.isinf(units):
        return units
    if units != int(units) or not 2 <= units <= MAX_UNITS:
        raise ValueError(f"must be a whole number from 2 to {MAX_UNITS}, or inf")
    return int(units)


class Ensemble(Record):
    """Student networks with Gibbs weight exp(-H/temperature), on a fixed set of examples from a teacher.

    Student and teacher have K units each, with weight vectors of length 1; the teacher's are orthogonal::

        output = Σ_i g(J_i·ξ)/√K        τ = Σ_n g(B_n·ξ)/√K        H = Σ_examples (output - label)²/2
        label = τ + noise·N(0, 1) for regression, and label_scale·sign(τ) for classification
    """

    units: Annotated[PositiveOrInfinite, AfterValidator(_parse_unit_count)] = math.inf
    """K, the hidden units of both student and teacher."""
    noise: Annotated[NonNegative, Field(le=MAX_LABEL_SCALE)] = 0.0
    """Standard deviation of the label noise, for regression."""
    temperature: Annotated[NonNegative, Field(le=MAX_TEMPERATURE)] = 0.0
    """The temperature; 0 for the networks of least training error."""
    task: Literal["regression", "classification"] = "regression"
    """Whether the labels are the teacher's outputs or their signs."""
    label_scale: Annotated[Positive, Field(ge=1 / MAX_LABEL_SCALE, le=MAX_LABEL_SCALE)] | None = None
    """λ, for classification with labels ±λ; √(π/6) if unset."""
    activation: Literal["erf", "relu"] = "erf"
    """The function g: erf(x/√2) or max(x, 0)."""

    @property
    def K(self) -> int:
        """The number of units, if it is finite."""
        return int(self.units)

    @property
    def infinite(self) -> bool:
        """Whether there are infinitely many units."""
        return math.isinf(self.units)

    @property
    def classifies(self) -> bool:
        """Whether the labels are signs."""
        return self.task == "classification"

    @property
    def label_size(self) -> float:
        """λ, with its default filled in."""
        return self.label_scale or MATCHED_LABEL_SCALE

    @model_validator(mode="after")
    def _validate_task_fields(self) -> Self:
        if not self.classifies and self.label_scale is not None:
            raise ValueError(
                f"`label_scale` = {self.label_scale} applies only to classification. "
                'Set `task` to "classification", or leave `label_scale` unset.'
            )
        if self.classifies and self.noise:
            raise ValueError(
                f"`noise` = {self.noise} applies only to regression: class labels are exact. Set it to 0."
            )
        if self.classifies and self.activation == "relu":
            raise ValueError(
                'With `activation` = "relu" no output is negative, so all labels are alike. Use "erf".'
            )
        return self
