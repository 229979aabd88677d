"""Input distributions: independent coordinates, a Gaussian with a given spectrum, or a user's data matrix."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.validation import Count, NonNegative, Positive, validate_argument
from .column_names import EXPORTED_INDEX_NAME, INDEX_NAME, find_label_column
from .field_types import SERIALIZER, allow_omitted, convert_to_tuples, parse_float_array, parse_name
from .moments import RANK_TOLERANCE
from .user_code import Omitted, compute_digest, require_not_omitted

ISOTROPIC_NAMES = ("gaussian", "binary")
MAX_MODES = 100_000
_TABLE_FORMS = (
    "{spectrum = [...]}, {power_law = a, modes = 100}, {covariance = ...}, {data = ..., test_fraction = 0.2}"
)


class InputDistribution(ABC):
    """The distribution of an input ξ, with mean 0 and a covariance Σ whose trace is the dimension N."""

    is_isotropic = False
    """Whether Σ = I."""
    dimension: int | None = None
    """N, if the distribution determines it."""

    @property
    @abstractmethod
    def family(self) -> Literal["gaussian", "binary", "data"]:
        """How an input is drawn: as normal coordinates, as coordinates ±1, or as a row of a data matrix."""

    @abstractmethod
    def eigenvalues(self, dimension: int | None = None) -> Array:
        """Compute eigenvalues of Σ with equal multiplicity and mean 1: all N of them, given a `dimension`."""

    def compute_variances(self, dimension: int) -> Array | None:
        """Compute the variance of each coordinate, if they are independent and their variances differ."""
        return None

    def compute_overlaps(self, left: Array, right: Array) -> Array:
        """Compute left Σ rightᵀ, for weight vectors along the last axis."""
        variances = self.compute_variances(left.shape[-1])
        return (left if variances is None else left * variances) @ right.mT

    def get_training_rows(self) -> Array | None:
        """Return the rows from which training inputs are drawn, or None if there are infinitely many."""
        return None

    def get_test_rows(self) -> Array | None:
        """Return the rows that are held out from training, or None if errors follow from the overlaps."""
        return None

    def require_capacity(self, unit_count: int, alpha: float) -> None:  # noqa: B027
        """Raise `ValueError` if there are too few dimensions for `unit_count` or too few rows for `alpha`."""


@dataclass(frozen=True)
class IsotropicInputs(InputDistribution):
    """Independent coordinates of variance 1, either standard normal or ±1."""

    name: Literal["gaussian", "binary"]

    is_isotropic = True

    @property
    def family(self) -> Literal["gaussian", "binary"]:
        return self.name

    def eigenvalues(self, dimension: int | None = None) -> Array:
        return np.ones(dimension or 1)


class GaussianInputs(InputDistribution):
    """Independent normal coordinates whose variances take each listed value on an equal fraction of N."""

    @property
    def family(self) -> Literal["gaussian"]:
        return "gaussian"

    @abstractmethod
    def _list_eigenvalues(self) -> Array:
        """List the eigenvalues, in any scale."""

    def eigenvalues(self, dimension: int | None = None) -> Array:
        values = self._list_eigenvalues()
        if dimension is not None:
            if dimension < len(values):
                raise InputError(
                    f"`dimension` must be at least {len(values)}, the number of eigenvalues in `inputs`; "
                    f"got {dimension}. Raise it, best to a multiple of that number."
                )
            values = values[np.arange(dimension) * len(values) // dimension]
        return values / values.mean()

    def compute_variances(self, dimension: int) -> Array:
        return self.eigenvalues(dimension)


@dataclass(frozen=True)
class Spectrum(GaussianInputs):
    """Eigenvalues that are listed explicitly."""

    spectrum: tuple[float, ...]

    def _list_eigenvalues(self) -> Array:
        return np.array(self.spectrum)

    def __str__(self) -> str:
        return f"a spectrum of {len(self.spectrum)} eigenvalues"


@dataclass(frozen=True)
class PowerLaw(GaussianInputs):
    """Eigenvalues proportional to j^-power_law, for j = 1 … modes."""

    power_law: float
    modes: int

    def _list_eigenvalues(self) -> Array:
        return np.arange(1.0, self.modes + 1) ** -self.power_law

    def __str__(self) -> str:
        return f"power law {self.power_law:g} over {self.modes} modes"


def resolve_inputs(value: Any) -> InputDistribution:
    """Return the distribution that a validated value of the scenario's field `inputs` stands for."""
    return IsotropicInputs(value) if value in ISOTROPIC_NAMES else require_not_omitted("inputs", value)


class DataMatrix(InputDistribution):
    """A user's inputs, one example to a row, with each column centred and the mean variance scaled to 1."""

    dimension: int

    def __init__(self, data: Array, test_fraction: float) -> None:
        row_count, self.dimension = data.shape
        self._test_count = round(test_fraction * row_count)
        if not 0 < self._test_count < row_count:
            raise ValueError(f"has {row_count} rows, too few to hold out a fraction of {test_fraction:g}")
        if not np.ptp(data, axis=0).any():
            raise ValueError("must have rows that differ")
        self.description = Omitted(
            f"a {row_count}×{self.dimension} data matrix",
            compute_digest(data.tobytes(), str(self._test_count).encode()),
        )
        # Files are often sorted by class, so shuffle. The seed is fixed so that all runs share one test set.
        rows = data[np.random.default_rng(0).permutation(row_count)]
        rows -= rows.mean(axis=0)
        rows /= np.abs(rows).max()
        rows *= np.sqrt(rows.size) / np.linalg.norm(rows)
        rows.flags.writeable = False
        self.rows: Array = rows

    @property
    def family(self) -> Literal["data"]:
        return "data"

    def get_training_rows(self) -> Array:
        return self.rows[self._test_count :]

    def get_test_rows(self) -> Array:
        return self.rows[: self._test_count]

    @cached_property
    def _gram_matrix(self) -> Array:
        """Σ over all the rows or, with fewer rows than columns, the smaller matrix of equal spectrum."""
        rows = self.rows if len(self.rows) >= self.dimension else self.rows.T
        return rows.T @ rows / len(self.rows)

    def compute_overlaps(self, left: Array, right: Array) -> Array:
        if len(self._gram_matrix) == self.dimension:
            return left @ np.tensordot(right, self._gram_matrix, 1).mT
        left, right = (np.tensordot(vectors, self.rows.T, 1) for vectors in (left, right))
        return left @ right.mT / len(self.rows)

    @cached_property
    def _gram_eigenvalues(self) -> Array:
        return np.maximum(np.linalg.eigvalsh(self._gram_matrix), 0.0)

    def eigenvalues(self, dimension: int | None = None) -> Array:
        return np.pad(self._gram_eigenvalues, (self.dimension - len(self._gram_eigenvalues), 0))

    def require_capacity(self, unit_count: int, alpha: float) -> None:
        row_count, N = self.get_training_rows().shape
        if unit_count > N:
            raise ValueError(
                f"`inputs` has {N} columns, fewer than the {unit_count} units of the two networks. "
                "Put one example in each row, or use fewer units."
            )
        if math.isfinite(alpha) and round(alpha * N) > row_count:
            raise ValueError(
                f"`alpha` = {alpha:g} needs {round(alpha * N)} examples, and `inputs` has {row_count} "
                f"besides its test rows. Keep `alpha` below {row_count / N:.4g}."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataMatrix) and self.description == other.description

    def __hash__(self) -> int:
        return hash(self.description)

    def __repr__(self) -> str:
        return str(self.description)


def _build_spectrum(eigenvalues: Array) -> Spectrum:
    if eigenvalues.max() <= 0 or eigenvalues.min() < -RANK_TOLERANCE * eigenvalues.max():
        raise ValueError(
            f"must have positive eigenvalues, or zeros among them, but one is {eigenvalues.min():.3g}"
        )
    return Spectrum(convert_to_tuples(np.maximum(eigenvalues, 0.0)))


def _is_symmetric(matrix: Array) -> bool:
    is_square = matrix.shape[0] == matrix.shape[1]
    return is_square and bool(np.abs(matrix - matrix.T).max() <= 1e-6 * np.abs(matrix).max())


def _reject_non_input_columns(data: Any) -> None:
    """Raise `ValueError` if `data` is a data frame with a column of labels or of row numbers."""
    names = [str(name) for name in getattr(data, "columns", ())]
    if (label_column := find_label_column(names)) is not None:
        raise ValueError(
            f"has the column {names[label_column]!r}, which suggests labels. The teacher generates the "
            "labels, so drop that column, or rename it if it is an input"
        )
    for column, name in enumerate(names):
        if EXPORTED_INDEX_NAME.fullmatch(name) or INDEX_NAME.fullmatch(name):
            values = np.asarray(data)[:, column]
            if values.dtype.kind == "f" and np.any(values != np.round(values)):
                continue
            raise ValueError(
                f"has the column {name!r}, which suggests a row index. Drop it, or rename an input"
            )


def _parse_table(table: Mapping[str, Any]) -> InputDistribution:
    """Convert one of `_TABLE_FORMS` to its distribution."""
    table = {str(key).lower().replace("-", "_"): value for key, value in table.items()}
    if set(table) == {"spectrum"}:
        expected = "given a list of eigenvalues as its spectrum"
        return _build_spectrum(parse_float_array(table["spectrum"], (1,), expected))
    if set(table) == {"covariance"}:
        matrix = parse_float_array(table["covariance"], (2,), "given a list of rows as its covariance")
        if not _is_symmetric(matrix):
            raise ValueError("must have a square, symmetric covariance")
        values = np.linalg.eigvalsh(matrix)[::-1]
        # A singular covariance that was saved to a few digits is read back slightly indefinite.
        return _build_spectrum(np.where(values > -1e-6 * values[0], np.maximum(values, 0.0), values))
    if set(table) - {"modes"} == {"power_law"}:
        modes = validate_argument("modes", table.get("modes", 100), Annotated[Count, Field(le=MAX_MODES)])
        return PowerLaw(validate_argument("power_law", table["power_law"], NonNegative), modes)
    if set(table) - {"test_fraction"} == {"data"}:
        fraction_type = Annotated[Positive, Field(lt=1)]
        test_fraction = validate_argument("test_fraction", table.get("test_fraction", 0.2), fraction_type)
        _reject_non_input_columns(table["data"])
        data = parse_float_array(table["data"], (2,), "a matrix of numbers, one example to a row")
        return DataMatrix(data, test_fraction)
    raise ValueError(f"as a table must be one of {_TABLE_FORMS}")


def _parse_inputs(value: Any) -> Any:
    """Validate the scenario's field `inputs`. A name stays a string, and all else becomes a distribution."""
    if isinstance(value, GaussianInputs | DataMatrix):
        return value
    if isinstance(value, Mapping):
        try:
            return _parse_table(value)
        except InputError as error:
            raise ValueError(f"is not valid: {str(error).partition(';')[0]}") from None
    if isinstance(value, PathLike) or (isinstance(value, str) and "." in value):
        raise ValueError("takes the matrix, not its file: pass `softcommittee.read_matrix(path)`")
    if isinstance(value, str):
        return parse_name(value, ISOTROPIC_NAMES, f", a data matrix, or a table: {_TABLE_FORMS}")
    expected = f"a name, a matrix of numbers with one example to a row, or one of {_TABLE_FORMS}"
    _reject_non_input_columns(value)
    matrix = parse_float_array(value, (2,), expected)
    if _is_symmetric(matrix):
        raise ValueError("is a symmetric matrix, so say which it is: {covariance = ...} or {data = ...}")
    return _parse_table({"data": matrix})


InputChoice = Annotated[str | GaussianInputs | DataMatrix | Omitted, allow_omitted(_parse_inputs), SERIALIZER]
