"""The random number generators of one trial."""

from typing import NamedTuple

import numpy as np


class RandomStreams(NamedTuple):
    """Independent generators, so that changing one setting does not change the draws for the others."""

    weights: np.random.Generator
    inputs: np.random.Generator
    noise: np.random.Generator
    order: np.random.Generator
    auxiliary: np.random.Generator
    """Draws the examples that are only measured, and selects the training rows of a data matrix."""


def spawn_random_streams(seed: int, trial_index: int) -> RandomStreams:
    """Create the generators of a trial, which depend only on `seed` and `trial_index`."""
    sequence = np.random.SeedSequence(seed, spawn_key=(trial_index,))
    return RandomStreams(*np.random.default_rng(sequence).spawn(len(RandomStreams._fields)))
