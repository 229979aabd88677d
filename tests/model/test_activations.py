import math

import numpy as np
import pytest
from scipy.special import erf, ndtr

import softcommittee as sc
from softcommittee.model.activations import ACTIVATIONS, resolve_activation

REFERENCE_FORMULAS = {
    "erf": lambda x: erf(x / math.sqrt(2)),
    "relu": lambda x: np.maximum(x, 0),
    "linear": lambda x: x,
    "tanh": np.tanh,
    "gelu": lambda x: x * ndtr(x),
    "quadratic": np.square,
}
X = np.linspace(-9, 9, 200)


def assert_matches(g, reference):
    step = 1e-4
    np.testing.assert_allclose(g(X), reference(X), atol=1e-14)
    np.testing.assert_allclose(
        g.compute_slope(X), (reference(X + step) - reference(X - step)) / (2 * step), atol=1e-7
    )


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_built_ins_and_their_derivatives(name):
    g = resolve_activation(name)
    assert_matches(g, REFERENCE_FORMULAS[name])
    np.testing.assert_allclose(g(X.astype(np.float32)), REFERENCE_FORMULAS[name](X), rtol=1e-6, atol=2e-6)


def test_a_users_kink_is_not_differenced():
    g = resolve_activation(lambda x: math.sin(x) if x > 0 else 0.25 * x)
    assert_matches(g, lambda x: np.where(x > 0, np.sin(x), 0.25 * x))
    assert g.is_regular
    np.testing.assert_allclose(g.compute_slope([-1e-9, 1e-9]), [0.25, 1])


def test_a_given_slope_is_used_and_a_kink_away_from_zero_is_detected():
    g = resolve_activation(lambda x: (min(x, 1.0), 7.0 if x < 1 else 0))
    assert (g.compute_slope(0.3), g.is_regular) == (7, False)


def raise_error(x):
    raise ValueError


def call_uncompiled_helper(x):
    return assert_matches(x, x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (call_uncompiled_helper, r"cannot be compiled.*test_activations.py.*line \d+.*assert_matches"),
        (lambda x, y: x, "cannot be compiled"),
        (lambda x: None, "must return a real number"),
        (raise_error, "cannot be compiled.*line.*ValueError"),
        (np.log, "not finite at x = -9.42"),
    ],
)
def test_a_bad_function_is_refused(function, message):
    with pytest.raises(sc.InputError, match=message):
        resolve_activation(function)
