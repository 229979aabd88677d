"""The fields and outputs of many networks on many stored inputs."""

from typing import Any

import numpy as np

from ....runtime.arrays import Array
from ....runtime.compilation import kernel
from ....runtime.vector_builder import Accumulator, VectorBuilder, vector_intrinsic
from .tiles import TILE_EXAMPLES, TILE_UNITS, project_tile

# A block of inputs of this size stays in the L2 cache while it is projected on every vector.
_BLOCK_BYTES = 2**18
# Integer products are computed for a group of this many rows and weight vectors at a time.
GROUP_ROWS, GROUP_VECTORS = 6, 32
# This many products of an int8 and an int16 cannot overflow an int32, and a group's columns fit the L1 cache.
_BLOCK_COLUMNS = 512
_MAX_INT16 = 32767


@kernel
def project_rows(vectors: Array, rows: Array, order: Array, fields: Array) -> None:
    """Set fields[p, v] = vectors[v] · rows[order[p]]. Both axes of `fields` must hold whole tiles."""
    block_size = TILE_EXAMPLES * max(_BLOCK_BYTES // (TILE_EXAMPLES * rows.strides[0]), 4)
    for start in range(0, len(fields), block_size):
        for first_vector in range(0, len(vectors), TILE_UNITS):
            for position in range(start, min(start + block_size, len(fields)), TILE_EXAMPLES):
                project_tile(vectors, first_vector, rows, order, position, fields, position)


@kernel
def quantize_differences(weights: Array, quantized: Array, scales: Array) -> None:
    """Write weights[n, i] - weights[-1, i] as scales[v] × 16-bit integers, where v = i × len(weights) + n.

    `quantized` has the axes (group of vectors, pair of coordinates, vector in the group, member of the pair).
    """
    network_count, unit_count, N = weights.shape
    for vector in range(unit_count * network_count):
        unit, network = divmod(vector, network_count)
        max_bits: Any = 0
        for j in range(N):
            # Positive floats are ordered as their bits are, and a maximum of integers vectorizes.
            max_bits = max(
                max_bits, np.float64(abs(weights[network, unit, j] - weights[-1, unit, j])).view(np.int64)
            )
        scale = max(np.int64(max_bits).view(np.float64) / _MAX_INT16, 1e-30)
        scales[vector], inverse_scale = scale, 1 / scale
        group, member = np.uint64(vector // GROUP_VECTORS), np.uint64(vector % GROUP_VECTORS)
        for j in range(N):
            difference = weights[network, unit, j] - weights[-1, unit, j]
            quantized[group, j >> 1, member, j & 1] = np.int32(np.rint(difference * inverse_scale))


@vector_intrinsic
def _accumulate_group(
    emitter: VectorBuilder, fields: Any, first_row: Any, first_vector: Any, scales: Any, weight_pairs: Any,
    first_pair: Any, input_pairs: Any, pair_count: Any,
) -> None:  # fmt: skip
    """Add to one group of `fields` the scaled products over `pair_count` pairs of coordinates.

    The pairs start at row `first_pair` of `weight_pairs`, and at column 0 of `input_pairs`.
    """
    lane_count = emitter.lane_count
    row_addresses = [emitter.get_row_address(input_pairs, first_row, row) for row in range(GROUP_ROWS)]
    for group_offset in range(0, GROUP_VECTORS, 2 * lane_count):
        offsets = group_offset, group_offset + lane_count
        accumulators = [[Accumulator(emitter, emitter.integer_zero) for _ in offsets] for _ in row_addresses]
        with emitter.loop_over_range(pair_count) as pair:
            weights = [
                emitter.load_unconverted(emitter.get_row_address(weight_pairs, first_pair, pair), offset)
                for offset in offsets
            ]
            for address, row_accumulators in zip(row_addresses, accumulators, strict=True):
                inputs = emitter.load_broadcast(address, pair)
                for accumulator, weight in zip(row_accumulators, weights, strict=True):
                    accumulator.add_term(weight.multiply_add_pairs(inputs))
        for row, row_accumulators in enumerate(accumulators):
            for offset, accumulator in zip(offsets, row_accumulators, strict=True):
                address = emitter.get_row_address(fields, first_row, row)
                column = emitter.add_indices(first_vector, offset)
                term = emitter.load_vector(scales.data, column) * emitter.convert_vector(
                    accumulator.load_sum()
                )
                emitter.store_vector(emitter.load_vector(address, column) + term, address, column)


@kernel
def project_differences(
    weight_pairs: Array, scales: Array, unit_count: int, network_count: int,
    rows: Array, last_fields: Array, fields: Array,
) -> None:  # fmt: skip
    """Write the `fields` on int8 `rows` of networks from `quantize_differences`, given the last network's.

    `weight_pairs` is `quantized` with a pair in each int32 and a group in each row. Processors multiply
    16-bit integers twice as fast as floats. Both axes of `fields` must hold whole groups.
    """
    row_count, width = rows.shape
    for row in range(row_count):
        for unit in range(unit_count):
            offset, field = np.uint64(unit * network_count), last_fields[row, unit]
            for network in range(network_count):
                fields[row, offset + np.uint64(network)] = field
    widened = np.zeros((len(fields), _BLOCK_COLUMNS), np.int16)
    input_pairs = widened.view(np.int32)
    for start in range(0, width, _BLOCK_COLUMNS):
        column_count = min(_BLOCK_COLUMNS, width - start)
        for row in range(row_count):
            for j in range(column_count):
                widened[row, j] = rows[row, np.uint64(start + j)]
        for first_vector in range(0, len(scales), GROUP_VECTORS):
            first_pair = (first_vector // GROUP_VECTORS * width + start) // 2
            for first_row in range(0, len(fields), GROUP_ROWS):
                _accumulate_group(
                    fields,
                    first_row,
                    first_vector,
                    scales,
                    weight_pairs,
                    first_pair,
                    input_pairs,
                    column_count // 2,
                )


@kernel
def accumulate_outputs(activations: Array, output_weights: Array, outputs: Array) -> None:
    """Add Σ_i output_weights[i, n] × activations[p, i × networks + n] to outputs[p, n]."""
    unit_count, network_count = output_weights.shape
    for unit in range(unit_count):
        if network_count == 1:
            for row in range(len(outputs)):
                outputs[row, 0] += output_weights[unit, 0] * activations[row, unit]
            continue
        for row in range(len(outputs)):
            for network in range(network_count):
                outputs[row, network] += (
                    output_weights[unit, network]
                    * activations[row, np.uint64(unit * network_count + network)]
                )
