"""Explicit SIMD code generation, for loops whose register allocation cannot be left to the compiler.

Code written with these classes runs once, at compile time, and emits portable LLVM instructions. Its Python
loops and lists therefore cost nothing at run time: they are unrolled into registers.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .cache_lines import CACHE_LINE_BYTES

# The widest register of any target. Arrays are aligned and padded to it.
REGISTER_BYTES = 64
# LLVM fast-math flags.
FUSED_MULTIPLY_ADD = ("contract",)
REASSOCIATION = ("contract", "reassoc", "nsz")
_INT64, _INT32, _INT16 = ir.IntType(64), ir.IntType(32), ir.IntType(16)


class Vector:
    """An LLVM vector value, whose operators emit instructions."""

    def __init__(self, emitter: VectorBuilder, value: Any) -> None:
        self._emitter, self._builder, self.value = emitter, emitter.builder, value

    def _wrap_value(self, value: Any) -> Vector:
        return Vector(self._emitter, value)

    def __add__(self, other: Vector) -> Vector:
        if self.value.type.element == _INT32:
            return self._wrap_value(self._builder.add(self.value, other.value))
        return self._wrap_value(self._builder.fadd(self.value, other.value, flags=self._emitter.flags))

    def __mul__(self, other: Vector) -> Vector:
        return self._wrap_value(self._builder.fmul(self.value, other.value, flags=self._emitter.flags))

    def multiply_add_pairs(self, other: Vector) -> Vector:
        """In each lane of two int32 vectors, take the dot product of the two int16 pairs (x86's pmaddwd)."""
        builder, count = self._builder, 2 * self.value.type.count
        halves = [builder.bitcast(vector.value, ir.VectorType(_INT16, count)) for vector in (self, other)]
        widened = [builder.sext(half, ir.VectorType(_INT32, count)) for half in halves]
        products = self._wrap_value(builder.mul(*widened))
        even, odd = (products.shuffle_lanes(products, range(first, count, 2)) for first in (0, 1))
        return even + odd

    def zero_unless_below(self, index: int, limit: Any) -> Vector:
        """Return this vector if `index` < `limit` at run time, and otherwise zeros."""
        is_below = self._builder.icmp_signed("<", _INT64(index), limit)
        return self._wrap_value(
            self._builder.select(is_below, self.value, ir.Constant(self.value.type, None))
        )

    def shuffle_lanes(self, other: Vector, lanes: Sequence[int]) -> Vector:
        """Select `lanes` from the concatenation of this vector and `other`."""
        mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
        return self._wrap_value(self._builder.shuffle_vector(self.value, other.value, mask))

    def sum_lanes(self) -> Any:
        """Reduce a floating-point vector to the scalar sum of its lanes."""
        vector_type, scalar_type = self.value.type, self.value.type.element
        function = cgutils.get_or_insert_function(
            self._builder.module,
            ir.FunctionType(scalar_type, [scalar_type, vector_type]),
            f"llvm.vector.reduce.fadd.v{vector_type.count}{scalar_type.intrinsic_name}",
        )
        return self._builder.call(function, [scalar_type(0), self.value], fastmath=self._emitter.flags)


class Accumulator:
    """A vector register that holds a sum across the iterations of a loop."""

    def __init__(self, emitter: VectorBuilder, initial: Vector) -> None:
        self._emitter, self._address = emitter, cgutils.alloca_once_value(emitter.builder, initial.value)

    def load_sum(self) -> Vector:
        """Return the current sum, lane by lane."""
        return Vector(self._emitter, self._emitter.builder.load(self._address))

    def add_term(self, term: Vector) -> None:
        """Add `term` to the sum."""
        self._emitter.builder.store((self.load_sum() + term).value, self._address)


class VectorBuilder:
    """Emits instructions on vectors of the numba type `scalar_type`.

    A vector has `lane_count` lanes, by default as many as one register of the target holds. LLVM splits a
    longer vector over several registers. `flags` are the fast-math flags of its arithmetic.
    """

    def __init__(
        self, context: Any, builder: Any, scalar_type: Any,
        lane_count: int | None = None, flags: tuple[str, ...] = FUSED_MULTIPLY_ADD,
    ) -> None:  # fmt: skip
        self.context, self.builder, self.flags = context, builder, flags
        register_bits = 512 if "+avx512f" in context.codegen().magic_tuple()[2] else 256
        self.lane_count = lane_count or register_bits // scalar_type.bitwidth
        self.vector_type = ir.VectorType(context.get_value_type(scalar_type), self.lane_count)
        self.zero = Vector(self, ir.Constant(self.vector_type, None))
        self.integer_zero = Vector(self, ir.Constant(ir.VectorType(_INT32, self.lane_count), None))

    def add_indices(self, *terms: Any) -> Any:
        """Add integers, each of which is known at compile time or at run time."""
        total = _INT64(0)
        for term in terms:
            total = self.builder.add(total, _INT64(term) if isinstance(term, int) else term)
        return total

    def get_row_address(self, matrix: Any, *index_terms: Any) -> Any:
        """Compute the address of a row of a C-contiguous matrix."""
        column_count = self.builder.extract_value(matrix.shape, 1)
        return self.builder.gep(matrix.data, [self.builder.mul(self.add_indices(*index_terms), column_count)])

    def load_scalar(self, address: Any, *index_terms: Any) -> Any:
        """Load one element."""
        return self.builder.load(self.builder.gep(address, [self.add_indices(*index_terms)]))

    def broadcast_scalar(self, scalar: Any) -> Vector:
        """Copy `scalar` into every lane."""
        zeros = ir.Constant(ir.VectorType(scalar.type, self.lane_count), None)
        vector = Vector(self, self.builder.insert_element(zeros, scalar, _INT32(0)))
        return vector.shuffle_lanes(vector, [0] * self.lane_count)

    def load_broadcast(self, address: Any, *index_terms: Any) -> Vector:
        """Load one element into every lane."""
        return self.broadcast_scalar(self.load_scalar(address, *index_terms))

    def _get_vector_address(self, address: Any, column: Any, lane_count: int) -> Any:
        vector_type = ir.VectorType(address.type.pointee, lane_count)
        element_address = self.builder.gep(address, [self.add_indices(column)])
        return self.builder.bitcast(element_address, vector_type.as_pointer())

    def load_unconverted(self, address: Any, column: Any) -> Vector:
        """Load consecutive elements from `column` on, in their stored type."""
        vector_address = self._get_vector_address(address, column, self.lane_count)
        return Vector(self, self.builder.load(vector_address, align=1))

    def load_vector(self, address: Any, column: Any) -> Vector:
        """Load consecutive elements from `column` on, converted to `scalar_type`."""
        return self.convert_vector(self.load_unconverted(address, column))

    def convert_vector(self, vector: Vector) -> Vector:
        """Convert integers or narrower floats to `scalar_type`."""
        value = vector.value
        if value.type == self.vector_type:
            return vector
        convert = self.builder.sitofp if isinstance(value.type.element, ir.IntType) else self.builder.fpext
        return Vector(self, convert(value, self.vector_type))

    def store_vector(self, vector: Vector, address: Any, column: Any) -> None:
        """Store consecutive elements from `column` on."""
        vector_address = self._get_vector_address(address, column, vector.value.type.count)
        self.builder.store(vector.value, vector_address, align=1)

    def prefetch_line(self, address: Any, column: Any) -> None:
        """Prefetch the cache line of one element into the second-level cache."""
        byte_address = self.builder.bitcast(self.builder.gep(address, [column]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [byte_address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        read_access, locality, data_cache = _INT32(0), _INT32(2), _INT32(1)
        self.builder.call(function, [byte_address, read_access, locality, data_cache])

    def prefetch_slice(self, array: Any, start: Any, stop: Any) -> None:
        """Prefetch every cache line of `array[start:stop]`."""
        data = self.builder.bitcast(array.data, cgutils.voidptr_t)
        stride = self.builder.extract_value(array.strides, 0)
        first, last = (self.builder.mul(index, stride) for index in (start, stop))
        with cgutils.for_range_slice(self.builder, first, last, _INT64(CACHE_LINE_BYTES)) as (offset, _):
            self.prefetch_line(data, offset)

    def reduce_accumulators(self, accumulators: Sequence[Accumulator], group_size: int) -> list[Vector]:
        """Sum each accumulator over its lanes, and return the sums in zero-padded vectors of `group_size`.

        Adding adjacent lanes of two registers at once takes one addition per register in total.
        """
        count = self.lane_count
        even, odd = range(0, 2 * count, 2), range(1, 2 * count, 2)
        vectors = [accumulator.load_sum() for accumulator in accumulators]
        for _ in range(count.bit_length() - 1):
            pairs = zip(vectors[::2], [*vectors[1::2], self.zero], strict=False)
            vectors = [a.shuffle_lanes(b, even) + a.shuffle_lanes(b, odd) for a, b in pairs]
        return [
            vectors[first // count].shuffle_lanes(self.zero, range(first % count, first % count + group_size))
            for first in range(0, len(accumulators), group_size)
        ]

    @contextmanager
    def loop_over_range(self, count: Any) -> Iterator[Any]:
        """Emit a loop over 0 … `count` - 1, and yield its index."""
        with cgutils.for_range(self.builder, count) as loop:
            yield loop.index

    @contextmanager
    def loop_over_columns(self, matrix: Any, reverse: bool = False) -> Iterator[Any]:
        """Emit a loop over the columns of `matrix` in steps of one vector, and yield the column."""
        width = self.builder.extract_value(matrix.shape, 1)
        with cgutils.for_range_slice(self.builder, _INT64(0), width, _INT64(self.lane_count)) as (column, _):
            yield self.builder.sub(self.add_indices(width, -self.lane_count), column) if reverse else column

    def switch_on_value(self, value: Any, choices: Sequence[int]) -> Iterator[int]:
        """Emit the caller's loop body once for each of `choices`, to be run when `value` equals it."""
        for choice in choices:
            with self.builder.if_then(self.builder.icmp_signed("==", value, _INT64(choice))):
                yield choice


def unpack_argument(emitter: VectorBuilder, numba_type: Any, value: Any) -> Any:
    """Convert an intrinsic's argument: an array to numba's structure, and numba's none to `None`."""
    if isinstance(numba_type, types.Array):
        return emitter.context.make_array(numba_type)(emitter.context, emitter.builder, value)
    return None if numba_type == types.none else value


def vector_intrinsic(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *arguments)` callable from kernels as `f(*arguments)`, with no return value.

    The first argument is an array, whose dtype is the `scalar_type` of the `VectorBuilder`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        argument_types = signature.args[0]
        emitter = VectorBuilder(context, builder, argument_types[0].dtype)
        arguments = zip(argument_types, cgutils.unpack_tuple(builder, packed[0]), strict=True)
        emit(emitter, *(unpack_argument(emitter, *argument) for argument in arguments))
        return context.get_dummy_value()

    def resolve_types(typing_context: Any, *argument_types: Any) -> Any:
        packed_type = types.StarArgTuple.from_types([types.unliteral(one) for one in argument_types])
        return types.none(packed_type), generate_code

    return intrinsic(resolve_types)
