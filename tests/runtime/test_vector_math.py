import numba
import numpy as np
import pytest
from scipy.special import erf, ndtr

from softcommittee.model.activations import resolve_activation
from softcommittee.runtime.compilation import JIT_OPTIONS
from softcommittee.runtime.vector_math import evaluate_scaled_erf, exp


@numba.njit(**JIT_OPTIONS)
def tabulate_functions(x):
    table = np.empty((3, x.size), x.dtype)
    for s in range(x.size):
        table[0, s] = exp(x[s])
        table[1, s], table[2, s] = evaluate_scaled_erf(x[s])
    return table


@pytest.mark.parametrize("float_type", [np.float32, np.float64])
def test_matches_scipy_to_rounding(float_type):
    x = np.linspace(-25, 25, 20001).astype(float_type)
    exact, eps = x.astype(float), np.finfo(float_type).eps
    exponential, g, slope = tabulate_functions(x)
    np.testing.assert_allclose(exponential, np.exp(exact), rtol=40 * eps)
    np.testing.assert_allclose(g, erf(exact / np.sqrt(2)), rtol=0, atol=20 * eps)
    np.testing.assert_allclose(slope, np.sqrt(2 / np.pi) * np.exp(-(exact**2) / 2), rtol=0, atol=20 * eps)


@pytest.mark.parametrize("float_type", [np.float32, np.float64])
def test_saturates_and_keeps_nan(float_type):
    _, g, slope = tabulate_functions(np.array([1e10, -np.inf, np.nan], float_type))
    np.testing.assert_allclose(g, [1, -1, np.nan])
    np.testing.assert_allclose(slope, [0, 0, np.nan], atol=1e-12)


@pytest.mark.parametrize("float_type", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "reference"),
    [("erf", lambda x: erf(x / np.sqrt(2))), ("tanh", np.tanh), ("gelu", lambda x: x * ndtr(x))],
)
def test_activations_have_relative_accuracy_near_zero(name, reference, float_type):
    x = np.outer([-1, 1], np.append(0, np.geomspace(1e-30, 1, 5000))).astype(float_type)
    np.testing.assert_allclose(
        resolve_activation(name)(x), reference(x.astype(float)), rtol=30 * np.finfo(float_type).eps
    )
