"""A built-in activation, loss or rule is one definition and one table entry."""

import math

import numba
import numpy as np
import pytest
from checks import assert_agrees, summarize_trials

import softcommittee as sc
from softcommittee.model import activations, components, losses, rules
from softcommittee.model.kernel_dispatch import FunctionTable
from softcommittee.runtime.compilation import inlined


@inlined
def evaluate_softsign(x):
    scale = type(x)(1 / math.sqrt(1 + x * x))
    return x * scale, scale * scale * scale


@inlined
def evaluate_pseudo_huber(output, label):
    norm = type(output)(math.sqrt(1 + 4 * (label - output) ** 2))
    return (norm - type(output)(1)) / type(output)(4), (label - output) / norm


@inlined
def evaluate_slopeless_rule(x, slope, v, output, label, delta):
    return v * delta


@pytest.fixture
def extended_tables(monkeypatch, tmp_path):
    # These definitions are not part of the source by which the kernel cache is keyed.
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    for module, name, entry in [
        (activations, "ACTIVATIONS", activations.Activation("softsign", evaluate_softsign)),
        (losses, "LOSSES", losses.Loss("pseudo-huber", evaluate_pseudo_huber)),
        (rules, "RULES", rules.Rule("slopeless", evaluate_slopeless_rule)),
    ]:
        monkeypatch.setattr(module, name, FunctionTable(*getattr(module, name).values(), entry))
    monkeypatch.setattr(components, "LOSSES", losses.LOSSES)


def test_delta_is_minus_the_derivative_of_each_loss():
    output, label, step = 0.3, -1.1, 1e-6
    for loss in losses.LOSSES.values():
        slope = (loss.definition(output + step, label)[0] - loss.definition(output - step, label)[0]) / (
            2 * step
        )
        assert loss.compute_delta(output, label) == pytest.approx(-slope, rel=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [math.inf, 3])
def test_new_entries_work_in_theory_and_simulation(extended_tables, alpha):
    fields = {"activation": "softsign", "loss": "pseudo-huber", "rule": "slopeless"}
    scenario = sc.Scenario(alpha=alpha, noise=0.5, output_learning_rate=0.3, **fields)
    theory, runs = sc.predict(scenario, [1, 4]), sc.simulate(scenario, [1, 4], trials=16)
    for name in "generalization_error", "training_error", "student_outputs":
        assert_agrees(theory[name], *summarize_trials(runs[name]), theory[f"{name}_sem"], allowance=0.01)
    # With the squared loss the result is far outside those bounds.
    squared = sc.simulate(scenario.replace(loss="squared"), [1, 4], trials=4)
    assert np.abs(squared.Q.mean("trial") / theory.Q - 1)[-1, 0, 0] > 0.1
