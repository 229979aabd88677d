"""The padding and alignment that the kernels require."""

import numpy as np
from numpy.typing import DTypeLike

from ....runtime.arrays import Array
from ....runtime.cache_lines import allocate_aligned
from ....runtime.vector_builder import REGISTER_BYTES
from .tiles import PREFETCH_DISTANCE, TILE_EXAMPLES


def round_up(size: int, multiple: int = REGISTER_BYTES // 4) -> int:
    """Round `size` up to a `multiple`, by default to whole registers of float32."""
    return -(-size // multiple) * multiple


def copy_padded(matrix: Array, dtype: DTypeLike, row_multiple: int = 1) -> Array:
    """Copy `matrix` to aligned memory, zero-padded to whole registers and to `row_multiple` rows."""
    row_count, column_count = matrix.shape
    copy = allocate_aligned((round_up(row_count, row_multiple), round_up(column_count)), dtype)
    copy[:row_count, :column_count] = matrix
    return copy


def pad_for_prefetch(order: Array) -> Array:
    """Append valid row indices to `order`, for the last tile to read and to prefetch."""
    return np.concatenate([order, np.zeros(PREFETCH_DISTANCE + TILE_EXAMPLES, np.int64)])
