"""Reference cases, random scenarios, and what it means to agree with a simulation."""

import json
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import softcommittee as sc


def load_reference(name):
    """Load tests/data/<name>.json, whose `about` gives their origin."""
    return json.loads((Path(__file__).parent / "data" / f"{name}.json").read_text())


def summarize_trials(variable):
    """Return the mean over trials and its standard error, independently of the package's own routine."""
    trials = variable.sizes["trial"]
    return variable.mean("trial").values, variable.std("trial", ddof=1).values / np.sqrt(trials)


def assert_agrees(value, target, *sems, allowance):
    """Assert agreement within four combined standard errors plus a relative `allowance`, or within 1e-5."""
    value, target = np.asarray(value), np.asarray(target)
    bound = np.maximum(4 * np.sqrt(sum(np.square(sem) for sem in sems)) + allowance * np.abs(target), 1e-5)
    assert np.all(np.abs(value - target) <= bound), f"{value} against {target}, allowed {bound}"


@st.composite
def draw_scenarios(draw, alpha, max_units=3):
    """Draw valid scenarios with general overlaps; `alpha` is a strategy."""
    K, M = draw(st.integers(1, max_units)), draw(st.integers(1, max_units))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    vectors = rng.normal(size=(K + M, 3 * (K + M))) / np.sqrt(3 * (K + M))
    covariance = vectors @ vectors.T
    return sc.Scenario(
        students=K,
        teachers=M,
        alpha=draw(alpha),
        learning_rate=draw(st.floats(0.05, 1.0)),
        noise=draw(st.sampled_from([0.0, 0.1, 0.4])),
        weight_decay=draw(st.sampled_from([0.0, 0.02])),
        Q0=covariance[:K, :K],
        R0=covariance[:K, K:],
        T=covariance[K:, K:],
    )
