"""Sampling the steps in which each block of examples is presented."""

from typing import NamedTuple

import numpy as np

from ...model.sampling import Sampling
from ...runtime.arrays import Array


class Presentations(NamedTuple):
    """The blocks presented in each step, with repetitions, numbered in order of first presentation."""

    by_step: list[Array]
    by_block: Array  # the total number of presentations of each block


def draw_presentations(
    blocks: float, steps: Array, sampling: Sampling, rng: np.random.Generator
) -> Presentations:
    """Present each block as often as `sampling` prescribes, in steps of the durations `steps`.

    Each block has exactly that marginal distribution. Jointly they are stratified, by systematic sampling
    over blocks ordered by last presentation. Blocks that are never presented are not stored, so the work
    does not grow with alpha.
    """
    order = np.zeros(0, np.int64)
    by_step = []
    for step in steps:
        probability = sampling.compute_presentation_probability(1, step)
        indices = _draw_systematic_sample(blocks, probability, rng)
        seen = indices[indices < order.size]
        drawn = [np.concatenate([order[seen], order.size + np.arange(indices.size - seen.size)])]
        order = np.concatenate([drawn[0], np.delete(order, seen)])
        while drawn[-1].size and (tail := sampling.compute_presentation_probability(len(drawn) + 1, step)):
            drawn.append(drawn[-1][_draw_systematic_sample(drawn[-1].size, tail / probability, rng)])
            probability = tail
        by_step.append(np.sort(np.concatenate(drawn)))
    return Presentations(by_step, np.bincount(np.concatenate(by_step)))


def _draw_systematic_sample(size: float, probability: float, rng: np.random.Generator) -> Array:
    """Return evenly spaced indices below `size`, each included with `probability`."""
    return (np.arange(rng.random(), size * probability) / probability).astype(np.int64)
