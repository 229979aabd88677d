import math

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.model.components import Components

x, v, output, label = np.random.default_rng(0).normal(size=(4, 50))
MISTAKE = np.sign(label) * (label * output < 0)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("gradient-descent", v * np.cos(x) * (label - output)),
        ("hebbian", v * label),
        ("perceptron", v * MISTAKE),
        ("adatron", v * abs(x) * MISTAKE),
        (lambda x, v, out, label: v * x * math.sin(label - out), v * x * np.sin(label - output)),
        (lambda x, v, out, label: label if label * out < 1 else 0, label * (label * output < 1)),
    ],
)
def test_rules(choice, expected):
    G = Components(sc.Scenario(rule=choice)).rule
    np.testing.assert_allclose(G(x, np.cos(x), v, output, label, label - output), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x, r"cannot be compiled.*test_rules.py.*line \d+"),
        (lambda x, v, output, label: (x, v), "must return one number"),
        (lambda x, v, output, label: math.sqrt(label), "not finite at x = .*label = -"),
        (max, "`def` or `lambda`"),
    ],
)
def test_a_bad_rule_is_refused_before_computing(function, message):
    with pytest.raises(sc.InputError, match=f"`rule`.*{message}"):
        sc.predict(sc.Scenario(rule=function), 1, progress=pytest.fail)


def test_an_output_of_zero_is_a_mistake():
    assert Components(sc.Scenario(rule="perceptron")).rule(0, 0, 1, 0, [-1, 1], 0).tolist() == [-1, 1]
