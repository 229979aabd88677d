"""The sizes of a trial's buffers, and the memory that they take."""

from typing import NamedTuple

import numpy as np

from ..held_out import count_held_out_examples
from ..plan import SimulationPlan
from .kernels.layout import round_up
from .kernels.tiles import TILE_EXAMPLES
from .sources import InputSource, create_held_out_source, create_training_source

# A chunk is the training between two progress reports. Its limits are on the examples, the updates of single
# weights, and the bytes of fresh inputs.
_MAX_CHUNK_EXAMPLES, _MAX_CHUNK_UPDATES, _MAX_CHUNK_BYTES = 2**15, 2**28, 2**21
# An example's target, noise and label in float32, and its index in int64.
_EXAMPLE_OVERHEAD_BYTES = 20


class TrialMemory(NamedTuple):
    """The estimated working memory of one trial."""

    example_bytes: int
    """The training set, or the fresh examples that are stored at once."""
    total_bytes: int


def compute_chunk_size(plan: SimulationPlan, source: InputSource) -> int:
    """Compute the number of examples in a chunk."""
    size = min(_MAX_CHUNK_EXAMPLES, _MAX_CHUNK_UPDATES // (plan.scenario.K * source.coordinate_count))
    if plan.scenario.fresh_examples:
        size = min(size, _MAX_CHUNK_BYTES // source.row_bytes)
    return round_up(max(size, 1), TILE_EXAMPLES)


def count_buffered_snapshots(plan: SimulationPlan, source: InputSource) -> int:
    """Count the snapshots of the student that are measured together.

    A pass over the training set costs as much as training for a time alpha, so it serves hundreds of vectors.
    """
    vectors_per_pass = min(max(2**23 // source.coordinate_count, 256), 1024)
    pass_count = -(-len(plan.times) * plan.scenario.K // vectors_per_pass)
    return -(-len(plan.times) // pass_count)


def estimate_trial_memory(plan: SimulationPlan) -> TrialMemory:
    """Estimate the working memory of one trial, without allocating its buffers."""
    K, M = plan.scenario.K, plan.scenario.M
    source = create_training_source(plan, np.random.default_rng(0))
    fresh_count = compute_chunk_size(plan, source) if plan.scenario.fresh_examples else 0
    example_bytes = (plan.stored_example_count + fresh_count) * (source.row_bytes + _EXAMPLE_OVERHEAD_BYTES)

    vector_count = 6 * (K + M) + 3 * K * count_buffered_snapshots(plan, source)
    if "correlation" in plan.record:
        vector_count += 2 * len(plan.times) * K
    held_out_row_bytes = create_held_out_source(plan).row_bytes + _EXAMPLE_OVERHEAD_BYTES
    held_out_bytes = count_held_out_examples(plan.components) * held_out_row_bytes
    weight_bytes = 8 * vector_count * source.coordinate_count
    return TrialMemory(example_bytes, example_bytes + weight_bytes + held_out_bytes)
