"""The two passes over the weights, projection and update, each for a tile of `TILE_EXAMPLES` examples.

Both take up to `TILE_UNITS` hidden units from `first_unit` on, and the examples
`rows[order[position : position + TILE_EXAMPLES]]`. Each prefetches half of the rows that come
`PREFETCH_DISTANCE` positions later in `order`.

`variances` is `None` or the variance of each coordinate. With it, `rows` and `weights` are whitened, and an
update changes the weights along variances × row.
"""

from typing import Any

from ....runtime.vector_builder import Accumulator, Vector, VectorBuilder, vector_intrinsic

TILE_EXAMPLES = 4
TILE_UNITS = 4
PREFETCH_DISTANCE = 2 * TILE_EXAMPLES
# The pairs (earlier, later) of a tile's examples, in the order in which their products are stored.
EXAMPLE_PAIRS = tuple((earlier, later) for later in range(TILE_EXAMPLES) for earlier in range(later))

_TILE_OFFSETS = range(TILE_EXAMPLES)
_PROJECTION_PREFETCH_OFFSETS = range(PREFETCH_DISTANCE, PREFETCH_DISTANCE + TILE_EXAMPLES // 2)
_UPDATE_PREFETCH_OFFSETS = range(_PROJECTION_PREFETCH_OFFSETS.stop, PREFETCH_DISTANCE + TILE_EXAMPLES)


def load_row_addresses(
    emitter: VectorBuilder, rows: Any, order: Any, position: Any, offsets: range
) -> list[Any]:
    """Emit the address of `rows[order[position + offset]]` for each of `offsets`."""
    return [
        emitter.get_row_address(rows, emitter.load_scalar(order.data, position, offset)) for offset in offsets
    ]


def _emit_projection(
    emitter: VectorBuilder, weights: Any, first_unit: Any, unit_count: int, rows: Any, order: Any,
    position: Any, projections: Any, first_row: Any, variances: Any = None, pair_products: Any = None,
) -> None:  # fmt: skip
    """Emit `project_tile` for `unit_count` units and, if there is an array for them, the `pair_products`."""
    row_addresses = load_row_addresses(emitter, rows, order, position, _TILE_OFFSETS)
    prefetch_addresses = load_row_addresses(emitter, rows, order, position, _PROJECTION_PREFETCH_OFFSETS)
    weight_addresses = [emitter.get_row_address(weights, first_unit, unit) for unit in range(unit_count)]
    projection_sums = [[Accumulator(emitter, emitter.zero) for _ in range(TILE_UNITS)] for _ in row_addresses]
    pair_sums = {
        pair: Accumulator(emitter, emitter.zero) for pair in (EXAMPLE_PAIRS if pair_products else ())
    }
    with emitter.loop_over_columns(weights) as column:
        for address in prefetch_addresses:
            emitter.prefetch_line(address, column)
        inputs = [emitter.load_vector(address, column) for address in row_addresses]
        for unit, address in enumerate(weight_addresses):
            weight = emitter.load_vector(address, column)
            for unit_sums, vector in zip(projection_sums, inputs, strict=True):
                unit_sums[unit].add_term(weight * vector)
        directions = inputs
        if variances:
            directions = [emitter.load_vector(variances.data, column) * vector for vector in inputs]
        for (earlier, later), accumulator in pair_sums.items():
            accumulator.add_term(directions[earlier] * inputs[later])
    accumulators = [accumulator for unit_sums in projection_sums for accumulator in unit_sums]
    for example, sums in enumerate(emitter.reduce_accumulators(accumulators, TILE_UNITS)):
        emitter.store_vector(sums, emitter.get_row_address(projections, first_row, example), first_unit)
    for group, sums in enumerate(emitter.reduce_accumulators(list(pair_sums.values()), TILE_UNITS)):
        emitter.store_vector(sums, pair_products.data, group * TILE_UNITS)


@vector_intrinsic
def project_tile(
    emitter: VectorBuilder, weights: Any, first_unit: Any, rows: Any, order: Any, position: Any,
    projections: Any, first_row: Any,
) -> None:  # fmt: skip
    """Set projections[first_row + p, unit] = weights[unit] · example p, for exactly `TILE_UNITS` units."""
    _emit_projection(emitter, weights, first_unit, TILE_UNITS, rows, order, position, projections, first_row)


@vector_intrinsic
def project_tile_with_products(
    emitter: VectorBuilder, weights: Any, first_unit: Any, unit_count: Any, rows: Any, order: Any,
    position: Any, projections: Any, variances: Any, pair_products: Any,
) -> None:  # fmt: skip
    """Project a tile on `unit_count` units, and write the scalar products of the `EXAMPLE_PAIRS`."""
    for count in emitter.switch_on_value(unit_count, range(1, TILE_UNITS + 1)):
        _emit_projection(
            emitter,
            weights,
            first_unit,
            count,
            rows,
            order,
            position,
            projections,
            0,
            variances,
            pair_products,
        )


@vector_intrinsic
def update_weights(
    emitter: VectorBuilder, weights: Any, target_row: Any, source_row: Any, first_unit: Any, unit_count: Any,
    rows: Any, order: Any, position: Any, example_count: Any, updates: Any, variances: Any,
) -> None:  # fmt: skip
    """Set weights[target_row + unit] = weights[source_row + unit] + Σ_p updates[p, unit] × example p.

    The sum is over the first `example_count` examples of the tile.
    """
    row_addresses = load_row_addresses(emitter, rows, order, position, _TILE_OFFSETS)
    prefetch_addresses = load_row_addresses(emitter, rows, order, position, _UPDATE_PREFETCH_OFFSETS)

    def load_multiplier(example: int, unit: int) -> Vector:
        multiplier = emitter.load_broadcast(emitter.get_row_address(updates, example), first_unit, unit)
        return multiplier.zero_unless_below(example, example_count)

    for count in emitter.switch_on_value(unit_count, range(1, TILE_UNITS + 1)):
        sources, targets = (
            [emitter.get_row_address(weights, first_row, first_unit, unit) for unit in range(count)]
            for first_row in (source_row, target_row)
        )
        multipliers = [[load_multiplier(example, unit) for example in _TILE_OFFSETS] for unit in range(count)]
        # The reverse order starts with the weights that the projection left in the L1 cache.
        with emitter.loop_over_columns(weights, reverse=True) as column:
            for address in prefetch_addresses:
                emitter.prefetch_line(address, column)
            inputs = [emitter.load_vector(address, column) for address in row_addresses]
            for unit in range(count):
                terms = [factor * vector for factor, vector in zip(multipliers[unit], inputs, strict=True)]
                change: Vector = sum(terms[1:], terms[0])
                change = emitter.load_vector(variances.data, column) * change if variances else change
                emitter.store_vector(
                    emitter.load_vector(sources[unit], column) + change, targets[unit], column
                )
