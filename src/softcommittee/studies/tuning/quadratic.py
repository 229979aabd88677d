"""A quadratic fit to noisy values in the box [-1, 1]^d, and its minimum in the box."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.arrays import Array

_BOOTSTRAP_SAMPLE_COUNT = 400
# A poorly determined minimum may lie outside the box, so a bootstrap sample may have coordinates up to this.
_MAX_SAMPLE_COORDINATE = 3.0
# If the values span fewer standard errors than this, a smaller box would resolve nothing more.
_MIN_SIGNAL_TO_NOISE = 10.0


class QuadraticFit:
    """The weighted least-squares fit f(x) = c + g·x + xᵀ H x / 2.

    Parameters
    ----------
    points
        The coordinates x, of shape (point, d).
    values, sems
        The function at `points` and its standard errors, each of shape (point,).
    """

    def __init__(self, points: Array, values: Array, sems: Array) -> None:
        self._points, self._axis_count = points, points.shape[1]
        # A standard error from a few replicas is itself uncertain, and a low one would get too much weight.
        self._sems = np.maximum(sems, np.median(sems))
        self._weighted_values = (values - values.min()) / self._sems
        design = _compute_monomials(points) / self._sems[:, None]
        self._pseudoinverse = np.linalg.pinv(design)
        self._coefficients = self._pseudoinverse @ self._weighted_values
        degrees_of_freedom = len(points) - design.shape[1]
        chi_square = np.square(design @ self._coefficients - self._weighted_values).sum()
        self.is_adequate = bool(
            chi_square / degrees_of_freedom < 1 + 3 * np.sqrt(2 / degrees_of_freedom)
            or self._weighted_values.max() < _MIN_SIGNAL_TO_NOISE
        )
        """Whether the residuals, or the differences of the values, are comparable to the noise."""
        self.minimum = self._find_minima(self._coefficients[None])[0]
        """The x in the box at which f is least, of shape (d,)."""

    def compute_decrease_significance(self) -> float:
        """Compute f(0) - f(`minimum`), in standard errors of that difference."""
        contrast = _compute_monomials(np.zeros(self._axis_count)) - _compute_monomials(self.minimum)
        return float(
            contrast @ self._coefficients / (np.linalg.norm(contrast @ self._pseudoinverse) + 1e-300)
        )

    def estimate_corrected_minimum(self, lower_corner: Array, upper_corner: Array) -> tuple[Array, Array]:
        """Estimate the minimum with a correction for cubic terms, (d,), and bootstrap samples, (sample, d).

        A cubic term too small to fail `is_adequate` can still move the minimum by several standard errors. So
        a cubic is fitted, and replaced by its second-order expansion at `minimum`. The samples may leave the
        box, as far as `lower_corner` and `upper_corner`.
        """
        neighbourhood = self.minimum + 0.01 * self._points
        expansion = np.linalg.pinv(_compute_monomials(neighbourhood)) @ _compute_monomials(neighbourhood, 3)
        estimator = expansion @ np.linalg.pinv(_compute_monomials(self._points, 3) / self._sems[:, None])
        noise = np.random.default_rng(0).normal(size=(_BOOTSTRAP_SAMPLE_COUNT, len(self._points)))
        samples = self._find_minima(
            (self._weighted_values + noise) @ estimator.T,
            np.maximum(lower_corner, -_MAX_SAMPLE_COORDINATE),
            np.minimum(upper_corner, _MAX_SAMPLE_COORDINATE),
        )
        shift = self._find_minima((estimator @ self._weighted_values)[None])[0] - self.minimum
        # The shift is noisy too, so it is shrunk by the factor shift²/(shift² + variance).
        return self.minimum + shift**3 / (shift**2 + samples.var(axis=0) + 1e-300), samples

    def _find_minima(self, coefficients: Array, low: ArrayLike = -1.0, high: ArrayLike = 1.0) -> Array:
        """Minimize each quadratic in `coefficients` (fit, monomial) over the box [low, high]: (fit, d).

        Each face of the box, of any dimension, has one stationary point. The lowest of them is the minimum.
        """
        axis_count, fit_count = self._axis_count, len(coefficients)
        gradient, hessian = coefficients[:, 1 : axis_count + 1], np.zeros((fit_count, axis_count, axis_count))
        hessian[:, *np.triu_indices(axis_count)] = coefficients[:, axis_count + 1 :]
        hessian = hessian + hessian.swapaxes(1, 2)
        candidates = []
        for sides in map(np.array, itertools.product((0, -1, 1), repeat=axis_count)):
            is_free, face = sides == 0, np.select([sides < 0, sides > 0], [low, high])
            point = np.tile(face, (fit_count, 1))
            if is_free.any():
                slope = (gradient + hessian @ face)[:, is_free, None]
                point[:, is_free] = -(np.linalg.pinv(hessian[:, is_free][:, :, is_free]) @ slope)[..., 0]
            candidates.append(np.clip(point, low, high))
        points = np.array(candidates)
        values = (_compute_monomials(points) * coefficients).sum(axis=-1)
        return points[values.argmin(axis=0), np.arange(fit_count)]


def _compute_monomials(points: Array, degree: int = 2) -> Array:
    """Compute the monomials of `points` (..., d) up to `degree`, in ascending degree: (..., monomial)."""
    axes = range(points.shape[-1])
    monomials = [
        list(factors)
        for order in range(degree + 1)
        for factors in itertools.combinations_with_replacement(axes, order)
    ]
    return np.stack([points[..., factors].prod(axis=-1) for factors in monomials], axis=-1)
