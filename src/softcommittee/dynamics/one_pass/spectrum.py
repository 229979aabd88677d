"""The eigenvalues of the input covariance by which the overlaps are resolved."""

import numpy as np

from ...model.inputs import InputDistribution
from ...model.moments import RANK_TOLERANCE
from ...runtime.arrays import Array

# An overlap depends on its eigenvalue as exp(-λs), which this many nodes sum over an octave to 1e-14.
MAX_MODES_PER_OCTAVE = 8


def compress_spectrum(inputs: InputDistribution) -> tuple[Array, Array]:
    """Compute eigenvalues λ of the input covariance, and their fractions s_λ of its trace, each (modes,).

    An octave with more than `MAX_MODES_PER_OCTAVE` eigenvalues is replaced by its Gauss rule, so the number
    of modes grows only with the range of the spectrum.
    """
    if inputs.is_isotropic:
        return np.ones(1), np.ones(1)
    spectrum = inputs.eigenvalues()
    values, counts = np.unique(spectrum[spectrum > RANK_TOLERANCE], return_counts=True)
    fractions = values * counts / (values @ counts)
    octave_starts = np.flatnonzero(np.diff(np.floor(np.log2(values)))) + 1
    rules = map(
        _build_gauss_rule, np.split(values, octave_starts), np.split(fractions, octave_starts), strict=True
    )
    eigenvalues, trace_fractions = (np.concatenate(parts) for parts in zip(*rules, strict=True))
    return eigenvalues, trace_fractions


def _build_gauss_rule(values: Array, weights: Array) -> tuple[Array, Array]:
    """Build at most `MAX_MODES_PER_OCTAVE` nodes and weights with the same moments (Golub and Welsch)."""
    if len(values) <= MAX_MODES_PER_OCTAVE:
        return values, weights
    scaled_values = 2 * (values - values[0]) / np.ptp(values) - 1
    polynomials = np.polynomial.chebyshev.chebvander(scaled_values, MAX_MODES_PER_OCTAVE - 1)
    basis = np.linalg.qr(polynomials * np.sqrt(weights)[:, None]).Q
    nodes, eigenvectors = np.linalg.eigh(basis.T @ (values[:, None] * basis))
    return nodes, weights.sum() * eigenvectors[0] ** 2
