"""The kernels of `MovingBasisSource`, which represents N-dimensional vectors in a few coordinates."""

import math
from typing import NamedTuple

import numpy as np

from ....runtime.arrays import Array
from ....runtime.compilation import kernel

# Row widths are multiples of this. A loop of constant length compiles to one masked instruction.
_BLOCK_COLUMNS = 16


class BasisState(NamedTuple):
    """The training kernel's argument for inputs in a moving basis."""

    period: int
    """The number of examples between two rotations."""
    fixed_count: int
    """M, the number of leading coordinates, which span the teacher and are never rotated."""
    triangular_factor: Array
    """Scratch space of shape (K, K)."""


@kernel
def truncate_rows(
    rows: Array, unit_count: int, period: int, first_index: int, dimension: int, rng: np.random.Generator
) -> None:
    """Convert `rows` of normal deviates, in place, to a moving basis's inputs from number `first_index` on.

    Input p keeps unit_count + p mod period deviates. They are followed by the norm of its other coordinates,
    whose square is twice a gamma deviate (by the method of Marsaglia and Tsang, 2000), and then by zeros.
    """
    phase = first_index % period
    for row in range(len(rows)):
        basis_size = unit_count + phase
        d = (dimension - basis_size) / 2 - 1 / 3
        x: float = np.float64(rows[row, basis_size])
        while True:
            root, u = 1 + x / math.sqrt(9 * d), rng.random()
            v = root * root * root
            if v > 0 and (
                u < 1 - 0.0331 * x * x * x * x or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))
            ):
                break
            x = rng.standard_normal()
        rows[row, basis_size] = math.sqrt(2 * d * v)
        phase = phase + 1 if phase + 1 < period else 0
        for block in range(basis_size // _BLOCK_COLUMNS * _BLOCK_COLUMNS, rows.shape[1], _BLOCK_COLUMNS):
            for j in range(_BLOCK_COLUMNS):
                column = np.uint64(block + j)
                rows[row, column] = rows[row, column] if block + j <= basis_size else np.float32(0)


@kernel
def rotate_into_leading_coordinates(vectors: Array, fixed_count: int, triangular_factor: Array) -> None:
    """Rotate the coordinates from `fixed_count` on, so that the first K `vectors` occupy only K of them.

    This is modified Gram-Schmidt, which preserves the overlaps even of linearly dependent vectors.
    `triangular_factor` is scratch space of shape (K, K).
    """
    K = len(triangular_factor)
    # Unsigned indices need no check for wraparound, so these loops vectorize.
    columns = range(np.uint64(fixed_count), np.uint64(vectors.shape[1]))
    for i in range(K):
        inverse_norm = 0.0
        for k in range(i, K):
            product = 0.0
            for j in columns:
                product += vectors[k, j] * vectors[i, j]
            if k == i:
                inverse_norm = 1 / math.sqrt(product) if product > 1e-280 else 0.0
            else:
                for j in columns:
                    vectors[k, j] -= product * inverse_norm * inverse_norm * vectors[i, j]
            triangular_factor[k, i] = product * inverse_norm
        for j in columns:
            vectors[i, j] = 0.0
        for k in range(i + 1):
            vectors[i, fixed_count + k] = triangular_factor[i, k]
