"""Losses and activations that the theory has no special case for."""

import math

import numpy as np
import pytest
from checks import assert_agrees

import softcommittee as sc
from softcommittee.dynamics.one_pass.closed_forms import find_closed_form
from softcommittee.model.activations import Activation
from softcommittee.model.components import Components
from softcommittee.model.expansions import Expansion
from softcommittee.model.losses import LOSSES, Loss
from softcommittee.model.statistics import compute_mean_and_sem
from softcommittee.runtime.compilation import inlined


@inlined
def evaluate_pseudo_huber(output, label):
    root = math.sqrt(0.04 + (label - output) ** 2)
    return root, (label - output) / root


@pytest.fixture
def pseudo_huber_loss(monkeypatch):
    # A code in the range of users' functions keeps these kernels out of the disk cache.
    loss = LOSSES.add_definition(Loss("pseudo-huber", evaluate_pseudo_huber, code=10**6))
    monkeypatch.setattr(Components, "loss", loss)


@pytest.mark.slow
@pytest.mark.usefixtures("pseudo_huber_loss")
@pytest.mark.parametrize("rule", ["gradient-descent", "hebbian", "perceptron"])
def test_initial_derivatives_match_monte_carlo_for_a_nonquadratic_loss(rule):
    scenario = sc.Scenario(
        students=1, rule=rule, noise=1.0, learning_rate=1, output_learning_rate=1, Q0=1, R0=-0.6
    )
    components, rng, time = Components(scenario), np.random.default_rng(0), 1e-4
    x, y = rng.multivariate_normal([0, 0], components.initial_moments.build_covariance(), 400_000).T
    labels, output = components.activation(y) + rng.normal(size=len(y)), components.activation(x)
    G = components.compute_updates(x[None], np.ones(1), labels)[0]
    delta = components.loss.compute_delta(output, labels)
    result = sc.predict(scenario, [0, time])
    for name, samples in {"R": G * y, "Q": 2 * G * x + G**2, "student_outputs": delta * output}.items():
        derivative = (result[name][1] - result[name][0]).item() / time
        derivative_sem = result[f"{name}_sem"][1].item() / time
        assert_agrees(derivative, *compute_mean_and_sem(samples), derivative_sem, allowance=1e-3)


@pytest.mark.parametrize(
    ("expansion", "has_closed_form"),
    [
        (Expansion(sigmoids=((0.5, 2.0), (0.2, 0.3))), True),
        (Expansion(quadratic=3.0), True),
        (Expansion(linear=1.0, quadratic=1.0), False),
        (Expansion(linear=0.1, sigmoids=((1.0, 1.0),)), False),
        (Expansion(linear=0.6, gated_terms=((0.4, 0.0),)), False),
        (Expansion(sigmoids=((1.0, 0.0),)), False),
        (None, False),
    ],
)
def test_closed_form_is_selected_by_the_expansion(monkeypatch, expansion, has_closed_form):
    monkeypatch.setattr(Components, "activation", Activation("new", None, expansion))
    assert (find_closed_form(Components(sc.Scenario())) is not None) == has_closed_form
