"""The training kernel: stochastic gradient descent on stored inputs, a tile of examples at a time.

The fields of a whole tile are computed from the weights before its updates. An earlier update J ← J + s ξ in
the tile changes the field of a later example ξ' by s ξ·ξ'. Adding that term gives exactly the sequence of
single steps, while the weights are read and written once per tile.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ....model.activations import evaluate_activation
from ....model.kernel_dispatch import specialized_kernel
from ....model.losses import evaluate_loss
from ....model.rules import evaluate_rule
from ...divergence import MAX_FIELD
from .basis import BasisState, rotate_into_leading_coordinates
from .state import Chunk, StudentState, Workspace
from .tiles import TILE_EXAMPLES, TILE_UNITS, project_tile, project_tile_with_products, update_weights

# Weight decay changes only `weight_scale`, which is multiplied into the weights when it falls below this.
_MIN_WEIGHT_SCALE = 2.0**-10

type TrainingKernel = Callable[[StudentState, Workspace, Chunk, BasisState | None, int, int], int]


@cache
def compile_training_kernel(activation_code: int, loss_code: int, rule_code: int) -> TrainingKernel:
    """Specialize the training kernel for an activation, a loss and a rule."""

    @specialized_kernel(activation_code, loss_code, rule_code)
    def train_on_range(
        state: StudentState,
        workspace: Workspace,
        chunk: Chunk,
        basis: BasisState | None,
        start: int,
        stop: int,
    ) -> int:
        """Present the examples `start:stop` of `chunk`, and apply the step of `StepCoefficients` per batch.

        Return `stop`, or the position of the example at which the student diverged. An optional feature,
        such as `basis`, is an argument of its own: numba prunes `is not None` only for arguments.
        """
        weights, v, pending_v = state.weights, state.output_weights, state.pending_output_updates
        projections, updates, pair_products = (
            workspace.projections,
            workspace.updates,
            workspace.pair_products,
        )
        x, activations, slopes = workspace.fields, workspace.activations, workspace.slopes
        rows, order, labels, variances = chunk.rows, chunk.order, chunk.labels, chunk.variances
        input_scale, batch_size = chunk.input_scale, chunk.batch_size
        hidden_steps, decay_factors, output_steps = chunk.coefficients

        K, trains_outputs = len(x), len(output_steps) > 0
        last_group, zero = (K - 1) // TILE_UNITS * TILE_UNITS, weights.dtype.type(0)
        weight_scale: Any = state.weight_scale[()]
        abs_G_sum = 0.0
        # `pending_count` is the number of examples that the incomplete batch has accumulated.
        step, pending_count = divmod(chunk.first_index % batch_size + start, batch_size)
        position, next_rotation = start, stop
        if basis is not None:
            next_rotation = start + basis.period - (chunk.first_index + start) % basis.period

        while position < stop:
            # A tile holds whole batches, or a part of one.
            count = min(TILE_EXAMPLES, stop - position, next_rotation - position)
            if pending_count or batch_size > 2:
                count = min(count, batch_size - pending_count)
            elif count > batch_size:
                count &= -batch_size
            source_row = K if pending_count else 0
            for first_unit in range(0, last_group, TILE_UNITS):
                project_tile(weights, first_unit, rows, order, position, projections, 0)
            project_tile_with_products(
                weights, last_group, K - last_group,
                rows, order, position, projections, variances, pair_products,
            )  # fmt: skip

            for example in range(count):
                # Of the tile's earlier examples, only those in completed batches have changed the weights.
                applied_count, first_pair = example - pending_count, example * (example - 1) // 2
                product0 = pair_products[first_pair] if applied_count > 0 else zero
                product1 = pair_products[first_pair + 1] if applied_count > 1 else zero
                product2 = pair_products[first_pair + 2] if applied_count > 2 else zero
                field_scale, label = (
                    weights.dtype.type(weight_scale * input_scale),
                    labels[position + example],
                )
                output: Any = np.float32(0)
                for i in range(K):
                    correction = (
                        updates[0, i] * product0 + updates[1, i] * product1 + updates[2, i] * product2
                    )
                    x[i] = field_scale * (projections[example, i] + correction)
                    activations[i], slopes[i] = evaluate_activation(activation_code, x[i])
                    output += np.float32(v[i]) * activations[i]
                if not abs(output) + abs(x[0]) < MAX_FIELD:
                    return position + example

                delta = evaluate_loss(loss_code, output, label)[1]
                decay_factor = decay_factors[step]
                update_scale = weights.dtype.type(
                    hidden_steps[step] * input_scale / (weight_scale * decay_factor)
                )
                example_abs_G: Any = np.float32(0)
                for i in range(K):
                    output_weight: Any = np.float32(v[i])
                    G = evaluate_rule(rule_code, x[i], slopes[i], output_weight, output, label, delta)
                    updates[example, i] = update_scale * G
                    example_abs_G += abs(G)
                abs_G_sum += example_abs_G
                pending_count += 1
                if trains_outputs:
                    for i in range(K):
                        pending_v[i] += output_steps[step] * delta * activations[i]
                        if pending_count == batch_size:
                            v[i] = decay_factor * v[i] + pending_v[i]
                            pending_v[i] = 0
                if pending_count == batch_size:
                    weight_scale, step, pending_count = weight_scale * decay_factor, step + 1, 0

            target_row = K if pending_count else 0
            for first_unit in range(last_group, -1, -TILE_UNITS):
                unit_count = min(TILE_UNITS, K - first_unit)
                update_weights(
                    weights, target_row, source_row, first_unit, unit_count,
                    rows, order, position, count, updates, variances,
                )  # fmt: skip
            position += count
            if abs(weight_scale) < _MIN_WEIGHT_SCALE and not pending_count:
                for i in range(K):
                    for j in range(weights.shape[1]):
                        weights[i, j] *= weight_scale
                weight_scale = 1.0
            if basis is not None:  # noqa: SIM102 (numba prunes only a bare test of None)
                if position == next_rotation:
                    rotate_into_leading_coordinates(weights, basis.fixed_count, basis.triangular_factor)
                    next_rotation += basis.period

        state.weight_scale[()] = weight_scale
        state.abs_G_sum[()] += abs_G_sum
        return stop

    return train_on_range
