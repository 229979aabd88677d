"""Input sources: how input vectors are generated and stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ...model.inputs import InputDistribution
from ...runtime.arrays import Array
from ..plan import SimulationPlan
from .kernels.basis import BasisState, truncate_rows
from .kernels.draws import (
    convert_to_normals,
    convert_to_quantized_normals,
    convert_to_signs,
    draw_random_bits,
)
from .kernels.layout import round_up
from .kernels.tiles import TILE_EXAMPLES


class InputSource(ABC):
    """Inputs of `coordinate_count` coordinates, each stored as `scale` × a zero-padded row of `dtype`."""

    dtype: Any = np.int8
    variances: Array | None = None
    """The variance σ² of each coordinate, if they differ. Rows and weights are then whitened: ξ/σ and Jσ."""

    def __init__(self, coordinate_count: int) -> None:
        self.coordinate_count = coordinate_count

    @property
    def scale(self) -> float:
        """The value that a stored 1 represents."""
        return 1.0

    @property
    def row_width(self) -> int:
        """The number of elements in a row, with its padding."""
        return round_up(self.coordinate_count)

    @property
    def row_bytes(self) -> int:
        """The memory that one row takes."""
        return self.row_width * np.dtype(self.dtype).itemsize

    @abstractmethod
    def fill_rows(self, rows: Array, first_index: int, rng: np.random.Generator) -> None:
        """Write the inputs numbered from `first_index` on into `rows` (examples, `row_width`)."""

    def compute_overlaps(self, left: Array, right: Array) -> Array:
        """Compute the covariances of the fields of two sets of weights (..., units, coordinates)."""
        return left @ right.mT

    def draw_normal_vectors(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` standard normal weight vectors in N dimensions, in this source's coordinates."""
        vectors = rng.standard_normal((count, self.coordinate_count))
        return vectors if self.variances is None else vectors * np.sqrt(self.variances)

    def create_basis_state(self) -> BasisState | None:
        """Create the training kernel's state for a moving basis, or return None if the basis is fixed."""
        return None


@cache
def _compute_quantization_scale() -> float:
    """Compute the factor that gives quantized normal deviates a variance of exactly 1."""
    levels = np.empty(2**16, np.int8)
    convert_to_quantized_normals(np.arange(-(2**15), 2**15, dtype=np.int16), levels)
    return 1 / math.sqrt(np.mean(np.square(levels, dtype=float)))


class QuantizedNormalSource(InputSource):
    """Normal deviates rounded to 8 bits."""

    def __init__(self, coordinate_count: int, variances: Array | None = None) -> None:
        super().__init__(coordinate_count)
        self.variances = variances

    @property
    def scale(self) -> float:
        return _compute_quantization_scale()

    def fill_rows(self, rows: Array, first_index: int, rng: np.random.Generator) -> None:
        convert_to_quantized_normals(draw_random_bits(rows.size, np.int16, rng), rows.reshape(-1))
        rows[:, self.coordinate_count :] = 0


class BinarySource(InputSource):
    """Independent coordinates ±1."""

    def fill_rows(self, rows: Array, first_index: int, rng: np.random.Generator) -> None:
        convert_to_signs(draw_random_bits(rows.size, np.int8, rng), rows.reshape(-1))
        rows[:, self.coordinate_count :] = 0


class MatrixSource(InputSource):
    """Rows of `matrix`, a part of `inputs`: `row_indices` in turn, or else drawn with replacement."""

    dtype = np.float32

    def __init__(self, inputs: InputDistribution, matrix: Array, row_indices: Array | None = None) -> None:
        super().__init__(matrix.shape[1])
        self._inputs, self._matrix, self._row_indices = inputs, matrix, row_indices

    def compute_overlaps(self, left: Array, right: Array) -> Array:
        return self._inputs.compute_overlaps(left, right)

    def fill_rows(self, rows: Array, first_index: int, rng: np.random.Generator) -> None:
        if self._row_indices is None:
            indices = rng.integers(len(self._matrix), size=len(rows))
        else:
            indices = self._row_indices[first_index : first_index + len(rows)]
        rows[:, : self.coordinate_count] = self._matrix[indices]


class NormalSource(InputSource):
    """Normal deviates in float32."""

    dtype = np.float32

    def fill_rows(self, rows: Array, first_index: int, rng: np.random.Generator) -> None:
        convert_to_normals(draw_random_bits(rows.size, np.int32, rng), rows.reshape(-1))
        rows[:, self.coordinate_count :] = 0


class MovingBasisSource(NormalSource):
    """Fresh isotropic Gaussian inputs of any dimension N, represented in a few coordinates.

    Take an orthonormal basis of the span of the M teacher and K student vectors. An input has independent
    normal coordinates in it. Its orthogonal component has a χ-distributed norm, and a direction that extends
    the basis for the next input (Bartlett's decomposition). After each period of inputs, the student is
    rotated into the first M + K directions, which leaves the distribution of later inputs unchanged. Nothing
    is approximated: Q and R follow the same Markov chain as with N-dimensional vectors.
    """

    def __init__(self, dimension: int, K: int, M: int, batch_size: int) -> None:
        self._dimension, self._K, self._M = dimension, K, M
        # Rotating costs K² per coordinate and a step costs K, so a period should have at least K steps.
        super().__init__(round_up(K + M + max(8, K, batch_size)))
        spare_count = self.coordinate_count - (K + M)
        granularity = TILE_EXAMPLES if TILE_EXAMPLES % batch_size == 0 else batch_size
        self._period = spare_count - spare_count % granularity

    def fill_rows(self, rows: Array, first_index: int, rng: np.random.Generator) -> None:
        super().fill_rows(rows, first_index, rng)
        truncate_rows(rows, self._K + self._M, self._period, first_index, self._dimension, rng)

    def draw_normal_vectors(self, count: int, rng: np.random.Generator) -> Array:
        # Bartlett's decomposition: the vectors in their own Gram-Schmidt basis.
        vectors = np.tril(rng.standard_normal((count, self.coordinate_count)), -1)
        np.fill_diagonal(vectors, np.sqrt(rng.chisquare(self._dimension - np.arange(count))))
        return vectors

    def create_basis_state(self) -> BasisState:
        return BasisState(self._period, self._M, np.empty((self._K, self._K)))


def _create_gaussian_source(plan: SimulationPlan, rng: np.random.Generator) -> InputSource:
    """Create a moving basis if it is valid and faster, and otherwise a source of all N coordinates."""
    scenario, inputs, N = plan.scenario, plan.components.inputs, plan.dimension
    # `record` needs particular inputs and earlier weights, which a moving basis discards.
    if inputs.is_isotropic and scenario.fresh_examples and not plan.record:
        source = MovingBasisSource(N, scenario.K, scenario.M, plan.batch_size)
        # Its weights are in float64, so each coordinate costs twice as much.
        if 2 * source.coordinate_count <= N:
            return source
    return QuantizedNormalSource(N, inputs.compute_variances(N))


def _create_binary_source(plan: SimulationPlan, rng: np.random.Generator) -> InputSource:
    """Create a source of N coordinates ±1."""
    return BinarySource(plan.dimension)


def _create_matrix_source(plan: SimulationPlan, rng: np.random.Generator) -> InputSource:
    """Create a source of a data matrix's training rows, shuffled with `rng` if they form a fixed set."""
    inputs = plan.components.inputs
    matrix = inputs.get_training_rows()
    assert matrix is not None
    return MatrixSource(
        inputs, matrix, None if plan.scenario.fresh_examples else rng.permutation(len(matrix))
    )


# By `InputDistribution.family`.
_SOURCE_FACTORIES: dict[str, Callable[[SimulationPlan, np.random.Generator], InputSource]] = {
    "gaussian": _create_gaussian_source,
    "binary": _create_binary_source,
    "data": _create_matrix_source,
}


def create_training_source(plan: SimulationPlan, rng: np.random.Generator) -> InputSource:
    """Create the source of one trial's training inputs."""
    return _SOURCE_FACTORIES[plan.components.inputs.family](plan, rng)


def create_held_out_source(plan: SimulationPlan) -> InputSource:
    """Create the source of held-out inputs: a data matrix's test rows, or else field samples."""
    inputs = plan.components.inputs
    if (test_rows := inputs.get_test_rows()) is not None:
        return MatrixSource(inputs, test_rows, np.arange(len(test_rows)))
    return NormalSource(plan.scenario.M + plan.scenario.K)
