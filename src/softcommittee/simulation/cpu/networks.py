"""Evaluation of many networks on stored inputs."""

import math
from collections.abc import Iterator

import numpy as np

from ...model.activations import Activation
from ...runtime.arrays import Array
from ...runtime.cache_lines import allocate_aligned
from ..parameters import NetworkParameters
from .kernels.layout import copy_padded, pad_for_prefetch, round_up
from .kernels.projection import (
    GROUP_ROWS,
    GROUP_VECTORS,
    accumulate_outputs,
    project_differences,
    project_rows,
    quantize_differences,
)
from .kernels.tiles import TILE_EXAMPLES, TILE_UNITS
from .sources import InputSource

# Approximate limits on the elements in a block of rows and in its fields, which keep both in cache.
_MAX_BLOCK_INPUTS, _MAX_BLOCK_FIELDS = 2**19, 2**16
_MIN_BLOCK_ROWS = 96
# The largest growth factor of a squared norm for which 16-bit differences change an error by less than 1e-4.
_MAX_SQUARED_NORM_GROWTH = 400


class NetworkStack:
    """Networks of one shape, with weights (networks, units, coordinates), evaluated on the same inputs."""

    def __init__(self, networks: NetworkParameters, activation: Activation, source: InputSource) -> None:
        self._activation, self._row_width = activation, source.row_width
        self._output_weights = networks.output_weights.T.astype(np.float32, order="C")
        self._unit_count, self._network_count = self._output_weights.shape
        self.vector_count = self._output_weights.size
        self._store_weights(networks.hidden_weights, source.scale)

    def _store_weights(self, weights: Array, input_scale: float) -> None:
        """Store `input_scale` × `weights` as padded rows, ordered by unit and then by network."""
        vectors = weights.swapaxes(0, 1).reshape(-1, weights.shape[-1])
        self._vectors = copy_padded(input_scale * vectors, np.float32, row_multiple=TILE_UNITS)

    def _project_rows(self, rows: Array) -> Array:
        """Compute the fields (examples, padded vectors), with columns ordered by unit and then by network."""
        fields = np.empty((round_up(len(rows), TILE_EXAMPLES), len(self._vectors)), np.float32)
        project_rows(self._vectors, rows, pad_for_prefetch(np.arange(len(rows))), fields)
        return fields[: len(rows)]

    def split_into_blocks(self, row_count: int) -> Iterator[slice]:
        """Partition `row_count` rows into slices whose evaluation stays in cache."""
        size = min(_MAX_BLOCK_INPUTS // self._row_width, _MAX_BLOCK_FIELDS // self.vector_count)
        size = round_up(max(size, _MIN_BLOCK_ROWS), math.lcm(TILE_EXAMPLES, GROUP_ROWS))
        return (slice(start, min(start + size, row_count)) for start in range(0, row_count, size))

    def compute_fields(self, rows: Array) -> Array:
        """Compute the fields on `rows`, of shape (networks, examples, units)."""
        fields = self._project_rows(rows)[:, : self.vector_count]
        return fields.reshape(-1, self._unit_count, self._network_count).transpose(2, 0, 1)

    def compute_outputs(self, rows: Array) -> Array:
        """Compute Σ v_i g(x_i) on `rows`, of shape (examples, networks)."""
        outputs = np.zeros((len(rows), self._network_count), np.float32)
        accumulate_outputs(self._activation(self._project_rows(rows)), self._output_weights, outputs)
        return outputs


class DeltaEncodedStack(NetworkStack):
    """Networks on int8 inputs, stored as the last network and each one's difference from it in 16 bits.

    That doubles the speed. A field has an error of about 4e-5 of the difference's norm, which vanishes as
    training converges.
    """

    def _store_weights(self, weights: Array, input_scale: float) -> None:
        super()._store_weights(weights[-1:], input_scale)
        self._scales = allocate_aligned((round_up(self.vector_count, GROUP_VECTORS),), np.float32)
        shape = len(self._scales) // GROUP_VECTORS, self._row_width // 2, GROUP_VECTORS, 2
        quantized = allocate_aligned(shape, np.int16)
        quantize_differences(weights, quantized, self._scales)
        self._scales *= input_scale
        self._weight_pairs = quantized.view(np.int32).reshape(-1, GROUP_VECTORS)

    def _project_rows(self, rows: Array) -> Array:
        fields = allocate_aligned((round_up(len(rows), GROUP_ROWS), len(self._scales)), np.float32)
        last_fields = super()._project_rows(rows)
        project_differences(
            self._weight_pairs, self._scales, self._unit_count, self._network_count, rows, last_fields, fields
        )
        return fields[: len(rows)]


def stack_snapshots(
    snapshots: NetworkParameters, activation: Activation, source: InputSource
) -> NetworkStack:
    """Stack successive snapshots of one student, delta-encoded if that is both faster and accurate."""
    weights, vector_count = snapshots.hidden_weights, snapshots.output_weights.size
    is_faster = source.dtype == np.int8 and len(weights) > 3 and vector_count > GROUP_VECTORS / 2
    # After a large growth, the quantization error of the differences would dominate the early snapshots.
    squared_norms = np.vecdot(weights, weights)
    is_accurate = np.all(
        squared_norms[-1] <= _MAX_SQUARED_NORM_GROWTH * np.maximum(squared_norms.min(axis=0), 1)
    )
    return (DeltaEncodedStack if is_faster and is_accurate else NetworkStack)(snapshots, activation, source)
