"""Cholesky updates and triangular solves for a lower triangular matrix that grows by rows.

The matrix is packed: row p has p + 1 entries and starts at `first + get_row_offset(p)`. For one block of
examples, the overhead of a BLAS call would exceed the arithmetic.
"""

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import inlined


@inlined
def get_row_offset(row: int) -> int:
    """Return the index of a row's first entry, which is also the number of entries above it."""
    return row * (row + 1) // 2


# Unsigned indices avoid numba's negative-index check, which prevents vectorization.
@inlined
def _dot(left: Array, left_offset: int, right: Array, right_offset: int, size: int) -> float:
    total = 0.0
    for index in range(np.uint64(size)):
        total += left[np.uint64(left_offset) + index] * right[np.uint64(right_offset) + index]
    return total


@inlined
def extend_cholesky(factor: Array, first: int, rows: Array, size: int) -> None:
    """Append variables to a Cholesky factor of `size` rows, given their covariance `rows`.

    A pivot that is not positive leaves NaN, never a clipped value.
    """
    for p in range(size + len(rows)):
        old = first + get_row_offset(p)
        if p >= size:
            factor[old + p] = np.sqrt(rows[p - size, p] - _dot(factor, old, factor, old, p))
        inverse = 1 / factor[old + p]
        for i in range(max(p - size + 1, 0), len(rows)):
            new = first + get_row_offset(size + i)
            factor[new + p] = (rows[i, p] - _dot(factor, new, factor, old, p)) * inverse


@inlined
def solve_triangular(rows: Array, factor: Array, first: int, size: int) -> None:
    """rows ← rows L⁻¹, for the first `size` rows L of the factor."""
    for p in range(size - 1, -1, -1):
        row = first + get_row_offset(p)
        inverse = 1 / factor[row + p]
        for i in range(len(rows)):
            rows[i, p] = solved = rows[i, p] * inverse
            for q in range(np.uint64(p)):
                rows[i, q] -= solved * factor[np.uint64(row) + q]
