"""The random inputs, and the order in which they are presented."""

import numpy as np
import pytest
from scipy import stats

import softcommittee as sc
from softcommittee.model.components import Components
from softcommittee.simulation.cpu.kernels.draws import convert_to_normals, draw_normals
from softcommittee.simulation.cpu.order import IndexSampler
from softcommittee.simulation.cpu.sources import BinarySource, QuantizedNormalSource
from softcommittee.simulation.plan import SimulationPlan


def test_normal_deviates_invert_the_distribution_function():
    bits = np.unique(np.geomspace(1, 2**31 - 1, 10_000).astype(np.int32) - 1)
    values = np.empty(len(bits), np.float32)
    convert_to_normals(bits, values)
    np.testing.assert_allclose(values, stats.norm.isf((bits + 0.5) / 2**32), atol=5e-5)
    assert stats.kstest(draw_normals(10**6, np.random.default_rng(0)), "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("source", "fourth_moment"), [(QuantizedNormalSource(100), 3), (BinarySource(100), 1)]
)
def test_stored_inputs_are_white(source, fourth_moment):
    rows = np.empty((40_000, source.row_bytes), np.int8)
    source.fill_rows(rows, 0, np.random.default_rng(0))
    assert not rows[:, 100:].any()
    inputs, sem = source.scale * rows[:, :100], 1 / np.sqrt(len(rows))
    np.testing.assert_allclose(inputs.mean(axis=0), 0, atol=4.5 * sem)
    np.testing.assert_allclose(inputs.T @ inputs / len(rows), np.eye(100), atol=6 * sem)
    assert np.mean(inputs**2) == pytest.approx(1, abs=0.003)
    assert np.mean(inputs**4) == pytest.approx(fourth_moment, abs=0.025)
    assert abs(np.mean(inputs[1:] * inputs[:-1])) < 4 * sem / 10


def draw_order(count, **fields):
    """Draw `count` indices into a set of 50, in chunks that are not aligned with batches or epochs."""
    sampler = IndexSampler(
        SimulationPlan(Components(sc.Scenario(alpha=5, **fields)), np.ones(1), 10), np.random.default_rng(0)
    )
    return np.concatenate([sampler.draw_indices(start, 37) for start in range(0, count, 37)])[:count]


def test_sampling_with_replacement_is_uniform_and_independent():
    rows = draw_order(50_000)
    assert stats.chisquare(np.bincount(50 * rows[::2] + rows[1::2], minlength=2500)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("fields", "distinct_count"),
    [
        ({"sampling": "epochs"}, 50),
        ({"batch_fraction": 0.3}, 15),
        ({"batch_fraction": 0.3, "sampling": "epochs"}, 45),
    ],
)
def test_batches_and_epochs_are_independent_draws_without_replacement(fields, distinct_count):
    groups = draw_order(1000 * distinct_count, **fields).reshape(-1, distinct_count)
    assert np.all(np.diff(np.sort(groups)) > 0)
    for position in (0, -1):
        assert stats.chisquare(np.bincount(groups[:, position], minlength=50)).pvalue > 1e-3
        assert np.mean(groups[1:, position] == groups[:-1, position]) < 0.04
