"""A row of `LANES` float32 numbers as one value in a kernel, which the compiler keeps in vector registers.

Written as loops over lanes, a sum of many rows would go through memory after every term.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from ...runtime.arrays import Array
from ...runtime.cache_lines import allocate_aligned
from ...runtime.vector_builder import REASSOCIATION, Vector, VectorBuilder, unpack_argument

LANES = 128


class _RowType(types.Type):  # type: ignore[misc]
    """The numba type of a row."""


_ROW = _RowType("row of lanes")
register_model(_RowType)(
    lambda manager, row_type: models.PrimitiveModel(manager, row_type, ir.VectorType(ir.FloatType(), LANES))
)


def allocate_rows(row_count: int) -> Array:
    """Allocate `row_count` zeroed, cache-aligned rows."""
    return allocate_aligned((row_count, LANES), np.float32)


def _build_intrinsic(signature: Any, emit: Callable[..., Any]) -> Any:
    """Pair `signature` with a code generator that calls `emit(emitter, *arguments)` on `Vector` rows."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        emitter = VectorBuilder(context, builder, types.float32, LANES, REASSOCIATION)
        arguments = [
            Vector(emitter, value) if numba_type == _ROW else unpack_argument(emitter, numba_type, value)
            for numba_type, value in zip(signature.args, values, strict=True)
        ]
        result = emit(emitter, *arguments)
        if result is None:
            return context.get_dummy_value()
        return result.value if isinstance(result, Vector) else result

    return signature, generate_code


def _compute_row_offset(emitter: VectorBuilder, index: Any) -> Any:
    return emitter.builder.mul(index, index.type(LANES))


@intrinsic  # type: ignore[untyped-decorator]
def zeros(typing_context: Any) -> Any:
    """`zeros()` is a row of zeros."""
    return _build_intrinsic(_ROW(), lambda emitter: emitter.zero)


@intrinsic  # type: ignore[untyped-decorator]
def load_row(typing_context: Any, array: Any, index: Any) -> Any:
    """`load_row(array, index)` is array[index], for an array from `allocate_rows`."""

    def emit_load(emitter: VectorBuilder, array: Any, index: Any) -> Vector:
        return emitter.load_vector(array.data, _compute_row_offset(emitter, index))

    return _build_intrinsic(_ROW(array, types.intp), emit_load)


@intrinsic  # type: ignore[untyped-decorator]
def store_row(typing_context: Any, array: Any, index: Any, row: Any) -> Any:
    """`store_row(array, index, row)` sets array[index] = row."""

    def emit_store(emitter: VectorBuilder, array: Any, index: Any, row: Vector) -> None:
        emitter.store_vector(row, array.data, _compute_row_offset(emitter, index))

    return _build_intrinsic(types.none(array, types.intp, _ROW), emit_store)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(typing_context: Any, total: Any, factor: Any, row: Any) -> Any:
    """`multiply_add(total, factor, row)` is total + factor · row, for a scalar `factor`."""
    return _build_intrinsic(
        _ROW(_ROW, types.float32, _ROW),
        lambda emitter, total, factor, row: total + emitter.broadcast_scalar(factor) * row,
    )


@intrinsic  # type: ignore[untyped-decorator]
def dot(typing_context: Any, left: Any, right: Any) -> Any:
    """`dot(left, right)` is the dot product of two rows."""
    return _build_intrinsic(types.float32(_ROW, _ROW), lambda _, left, right: (left * right).sum_lanes())


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_slice(typing_context: Any, array: Any, start: Any, stop: Any) -> Any:
    """`prefetch_slice(array, start, stop)` prefetches array[start:stop] from main memory."""
    return _build_intrinsic(types.none(array, types.intp, types.intp), VectorBuilder.prefetch_slice)
