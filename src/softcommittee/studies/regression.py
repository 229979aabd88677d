"""Weighted least squares for y = offset + amplitude·exp(-rate·x), which is also a power law in exp(x)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import fminbound

from ..runtime.arrays import Array

# The magnitudes of the rates that are scanned if the offset is fitted, in e-folds over the range of x.
_SCAN_E_FOLDS = np.geomspace(0.02, 200, 41)


class DecayParameters(NamedTuple):
    """The parameters of y = offset + amplitude·exp(-rate·x), or their standard errors."""

    amplitude: float = np.nan
    rate: float = np.nan
    offset: float = np.nan


class DecayFit(NamedTuple):
    """A fit, with its amplitude at x = 0. Every field is NaN if the data do not determine it."""

    parameters: DecayParameters
    sems: DecayParameters
    residuals: Array
    """In units of the given uncertainties, of shape (point,)."""


def fit_decay(x: Array, y: Array, sigma: Array, offset: float | None) -> DecayFit:
    """Fit y = offset + amplitude·exp(-rate·x).

    Parameters
    ----------
    x, y, sigma
        The points and the independent uncertainties of `y`, each of shape (point,).
    offset
        The known offset, or None to fit it. If it is known, the fit is a straight line through
        log |y - offset|, which must be finite.
    """
    # Centring x decorrelates the amplitude from the rate, and avoids overflow.
    origin = float(x.mean())
    x = x - origin
    if offset is None:
        amplitude, rate, offset = _fit_with_free_offset(x, y, sigma)
        exponential = np.exp(-rate * x)
        residuals = (y - offset - amplitude * exponential) / sigma
        jacobian = (
            np.stack([exponential, -amplitude * x * exponential, np.ones_like(x)], axis=1) / sigma[:, None]
        )
    else:
        distance = np.abs(y - offset)
        slope, intercept = np.polyfit(x, np.log(distance), 1, w=distance / sigma)
        amplitude, rate = np.sign(y[0] - offset) * np.exp(intercept), -slope
        residuals = (np.log(distance) - intercept - slope * x) * distance / sigma
        jacobian = np.stack([np.full_like(x, 1 / amplitude), -x], axis=1) * (distance / sigma)[:, None]
    column_norms = np.linalg.norm(jacobian, axis=0)
    if not np.all(np.isfinite(column_norms) & (column_norms > 0)):
        return DecayFit(DecayParameters(), DecayParameters(), residuals + np.nan)
    # Each row is the derivative of one parameter with respect to y/sigma. A known offset has none.
    by_amplitude, by_rate, *by_offset = np.linalg.pinv(jacobian / column_norms) / column_norms[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        growth = np.exp(rate * origin)
        sems = DecayParameters(
            growth * np.linalg.norm(by_amplitude + amplitude * origin * by_rate),
            float(np.linalg.norm(by_rate)),
            float(np.linalg.norm(by_offset)),
        )
        return DecayFit(DecayParameters(amplitude * growth, rate, offset), sems, residuals)


def _fit_with_free_offset(x: Array, y: Array, sigma: Array) -> DecayParameters:
    """Fit by variable projection: search over the rate, and solve for the amplitude and offset at each."""
    weights = (sigma.min() / sigma) ** 2
    weights /= weights.sum()
    centred_y = y - weights @ y

    def solve_linear_parameters(rates: Array) -> tuple[Array, Array, Array]:
        """Compute the weighted mean square residual, the amplitude and the offset at each of `rates`."""
        exponentials = np.exp(-np.multiply.outer(rates, x))
        means = exponentials @ weights
        exponentials = exponentials - means[..., None]
        amplitudes = (exponentials * centred_y) @ weights / (exponentials**2 @ weights)
        costs = (centred_y - amplitudes[..., None] * exponentials) ** 2 @ weights
        return costs, amplitudes, weights @ y - amplitudes * means

    def compute_cost(rate: float) -> float:
        cost, _, _ = solve_linear_parameters(np.asarray(rate))
        return float(cost)

    rates = np.concatenate([-_SCAN_E_FOLDS[::-1], _SCAN_E_FOLDS]) / np.ptp(x)
    costs, _, _ = solve_linear_parameters(rates)
    index = int(costs.argmin())
    if index in (0, len(rates) - 1):
        return DecayParameters()
    rate = fminbound(compute_cost, rates[index - 1], rates[index + 1], xtol=1e-9 * abs(rates[index]))
    _, amplitude, offset = solve_linear_parameters(np.asarray(rate))
    return DecayParameters(float(amplitude), float(rate), float(offset))
