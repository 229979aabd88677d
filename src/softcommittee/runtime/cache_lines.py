"""Allocation of arrays that start on a cache line."""

import math

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array

CACHE_LINE_BYTES = 64


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate an array of zeros whose address is a multiple of `CACHE_LINE_BYTES`."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)
