import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from checks import assert_agrees

import softcommittee as sc
from softcommittee.model.activations import ACTIVATIONS, resolve_activation
from softcommittee.model.averages import compute_errors, compute_pair_averages
from softcommittee.model.components import Components

VECTORS = np.random.default_rng(1).normal(size=(4, 5)) / 2
COVARIANCE = VECTORS @ VECTORS.T


def test_closed_forms_match_quadrature():
    # A field that is always 0, and two that are equal, are among them.
    vectors = np.vstack([VECTORS, np.zeros(5), 3 * VECTORS[0]])
    C = vectors @ vectors.T
    for f, g in itertools.product(map(resolve_activation, ACTIVATIONS), repeat=2):
        exact = compute_pair_averages(f, g, C.diagonal(), C.diagonal(), C)
        numerical = compute_pair_averages(replace(f, expansion=None), g, C.diagonal(), C.diagonal(), C)
        np.testing.assert_allclose(exact, numerical, rtol=1e-7, atol=1e-7, err_msg=f"{f.name}, {g.name}")


def test_a_perceptrons_classification_error_is_its_angle():
    R = np.array([-1, 0, 0.3, 0.999999, 1])[:, None, None]
    error = compute_errors(Components(sc.Scenario(students=1, labels="sign")), np.ones_like(R), R)[
        "classification_error"
    ]
    np.testing.assert_allclose(error, np.arccos(R[:, 0, 0]) / math.pi, atol=1e-12)


@pytest.mark.parametrize("labels", ["real", "sign"])
@pytest.mark.parametrize(
    ("K", "M", "student", "teacher"),
    [(2, 2, "gelu", "erf"), (1, 1, "tanh", "relu"), (2, 2, "linear", "linear"), (1, 2, "erf", "quadratic")],
)
def test_errors_match_sampling(K, M, student, teacher, labels):
    C, v, u = COVARIANCE[: K + M, : K + M], [0.7, -1.2][:K], [1.5, -0.4][:M]
    scenario = sc.Scenario(
        students=K, teachers=M, Q0=C[:K, :K], R0=C[:K, K:], T=C[K:, K:], noise=0.3, labels=labels
    ).replace(activation=student, teacher_activation=teacher, student_outputs=v, teacher_outputs=u)
    rng, count = np.random.default_rng(0), 400_000
    fields, (f, g) = VECTORS[: K + M] @ rng.normal(size=(5, count)), Components(scenario).activations
    output, clean = v @ f(fields[:K]), u @ g(fields[K:])
    noisy = clean + 0.3 * rng.normal(size=count)
    if labels == "sign":
        clean, noisy = np.where(clean > 0, 1, -1), np.where(noisy > 0, 1, -1)
    samples = {
        "generalization_error": (clean - output) ** 2 / 2,
        "test_error": (noisy - output) ** 2 / 2,
        "classification_error": (clean > 0) != (output > 0),
    }
    for name, value in compute_errors(Components(scenario), C[:K, :K], C[:K, K:]).items():
        assert_agrees(value, samples[name].mean(), samples[name].std() / math.sqrt(count), allowance=1e-3)
