"""Label models: how the teacher's fields y and the noise determine a label.

The *target* is the teacher's noiseless output Σ v*_n g*(y_n). A label is a function of target + noise·z, for
a standard normal z.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compilation import inlined
from .activations import ACTIVATIONS, Activation


@inlined
def compute_sign(value: Any) -> Any:
    """Return +1 if `value` is positive and -1 otherwise, in the type of `value`, inside a kernel."""
    return type(value)(1) if value > 0 else type(value)(-1)


def compute_signs(values: Array) -> Array:
    """Apply `compute_sign` to an array, keeping its dtype."""
    one = values.dtype.type(1)
    return np.where(values > 0, one, -one)


def find_misclassified(outputs: Array, labels: Array) -> Array:
    """Return a boolean array that is true where an output and its label differ in `compute_sign`."""
    return (outputs > 0) != (labels > 0)


@dataclass(frozen=True)
class LabelModel:
    """Real labels: label = target + noise·z. Subclasses apply a function to that sum."""

    activation: Activation
    """The teacher's g*."""
    output_weights: Array
    """The teacher's v*, of shape (M,)."""
    noise: float
    """The standard deviation of the noise."""

    is_binary: ClassVar[bool] = False
    """Whether every label is ±1, so that results have a `classification_error`."""

    def compute_targets(self, teacher_fields: Array) -> Array:
        """Compute Σ v*_n g*(y_n), of shape (..., examples), from fields of shape (..., M, examples)."""
        return self.output_weights @ self.activation(teacher_fields)

    def compute_labels(self, targets: Array) -> Array:
        """Convert targets to labels: clean ones, or noisy ones if the noise has been added to `targets`."""
        return targets

    def compute_noisy_labels(self, teacher_fields: Array, standard_noise: Array) -> Array:
        """Compute the labels of fields (..., M, examples), given z of shape (..., examples)."""
        return self.compute_labels(self.compute_targets(teacher_fields) + self.noise * standard_noise)

    def compute_mean_signs(self, targets: Array) -> Array:
        """Compute E[sign(target + noise·z)] = erf(target / (√2 noise)) for each target."""
        return ACTIVATIONS["erf"](targets / self.noise) if self.noise else compute_signs(targets)

    def compute_label_moments(self, targets: Array) -> tuple[Array, Array | float]:
        """Compute the mean and the variance of the noisy label, over the noise, for each target."""
        return targets, self.noise**2


class SignLabelModel(LabelModel):
    """Labels ±1: label = sign(target + noise·z). Noise flips the labels near the decision boundary."""

    is_binary = True

    def compute_labels(self, targets: Array) -> Array:
        return compute_signs(targets)

    def compute_label_moments(self, targets: Array) -> tuple[Array, Array]:
        means = self.compute_mean_signs(targets)
        return means, 1 - means.astype(float) ** 2


# By the value of the scenario's field `labels`.
LABEL_MODELS: dict[str, type[LabelModel]] = {"real": LabelModel, "sign": SignLabelModel}
