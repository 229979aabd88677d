"""The arguments of the training kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ....model.optimizers import StepCoefficients
from ....runtime.arrays import Array
from ....runtime.cache_lines import allocate_aligned
from .layout import round_up
from .tiles import EXAMPLE_PAIRS, TILE_EXAMPLES, TILE_UNITS


class StudentState(NamedTuple):
    """What the kernel updates in place, and keeps between calls."""

    weights: Array
    """(2K, row width). J = `weight_scale` × the first K rows. The others accumulate an incomplete batch."""
    weight_scale: Array
    """A 0-d array: the product of the decay factors that have not been multiplied into `weights`."""
    output_weights: Array
    """v, of shape (K,)."""
    pending_output_updates: Array
    """The change of v that an incomplete batch has accumulated, of shape (K,)."""
    abs_G_sum: Array
    """A 0-d array, to which the kernel adds |G| of every example and unit."""


class Chunk(NamedTuple):
    """Consecutive examples of a trial. The input of example p is `input_scale` × `rows[order[p]]`."""

    rows: Array
    input_scale: float
    variances: Array | None
    """The padded `InputSource.variances`."""
    order: Array
    """Row indices, padded by `pad_for_prefetch`."""
    labels: Array
    """The label of each example, in the order of presentation."""
    first_index: int
    """The number of examples that were presented before this chunk."""
    batch_size: int
    coefficients: StepCoefficients[Array]
    """One entry for each step, from that of example 0. `output_step` is empty unless v is trained."""


class Workspace(NamedTuple):
    """Scratch arrays for one tile, in the precision of the weights, and for one example, in float32."""

    projections: Array
    """weights[i] · row p before the tile's updates, of shape (`TILE_EXAMPLES`, padded K)."""
    updates: Array
    """The multiple of row p to add to weights[i], in the shape of `projections`."""
    pair_products: Array
    """The scalar products of the rows in `EXAMPLE_PAIRS`."""
    fields: Array
    """x, of shape (K,)."""
    activations: Array
    """g(x), of shape (K,)."""
    slopes: Array
    """g'(x), of shape (K,)."""


def allocate_workspace(K: int, dtype: DTypeLike) -> Workspace:
    """Allocate the scratch arrays for K hidden units with weights of `dtype`."""
    tile_shape = TILE_EXAMPLES, round_up(K, TILE_UNITS)
    return Workspace(
        projections=allocate_aligned(tile_shape, dtype),
        updates=allocate_aligned(tile_shape, dtype),
        pair_products=allocate_aligned((round_up(len(EXAMPLE_PAIRS), TILE_UNITS),), dtype),
        fields=allocate_aligned((K,), np.float32),
        activations=allocate_aligned((K,), np.float32),
        slopes=allocate_aligned((K,), np.float32),
    )
