"""The inner loop: the presentations of the sampled examples in one step.

An example's fields are needed only when it is presented. Its cavity fields at those times are w = r u + L n,
with L the Cholesky factor of their covariance, and its own earlier updates add x - w = Σ χ η G. A block of
`LANES` examples shares its presentation times, and so L and χ, which makes every product a vector operation.

The Jacobians in the weight equation come from Stein's identity, E[∂G/∂w] = E[G nᵀ] L⁻¹, which also holds for
a discontinuous rule.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...model.activations import evaluate_activation
from ...model.kernel_dispatch import specialized_kernel
from ...model.losses import evaluate_loss
from ...model.rules import evaluate_rule
from ...runtime.arrays import Array
from ...runtime.compilation import inlined
from .lanes import LANES, dot, load_row, multiply_add, prefetch_slice, store_row, zeros
from .triangular import extend_cholesky, get_row_offset, solve_triangular

# The rows of `Scratch.outputs`.
_ACTUAL, _CAVITY = 0, 1


class Blocks(NamedTuple):
    """The sampled examples. Block b has one slot per presentation and student, from index `first[b]`."""

    examples: Array  # rows of lanes: the whitened teacher fields and then the label, for each block of a pool
    normals: Array  # rows of lanes: a pool of standard normals
    lane_mask: Array  # for each lane, 1, or 0 if it is padding
    first: Array
    presentation_counts: Array  # so far, for each block
    factor_first: Array
    factors: Array  # each block's packed L
    columns: Array  # for each slot, its column in a row of K×K blocks over the steps
    normal_indices: Array  # for each slot, n: a row of `normals`...
    signs: Array  # ...and its sign
    updates: Array  # for each slot, G in each lane


class Scratch(NamedTuple):
    """Working space. Rows 0 to K of `fields`, `values` and `slopes` are for x, and rows K to 2K for w."""

    rows: Array  # K rows as long as the longest block's L
    fields: Array
    values: Array
    slopes: Array
    outputs: Array  # the network's output at x and at w


class FieldDistribution(NamedTuple):
    """The distribution of the fields in one step. Rows of K×K blocks have one block per step so far."""

    teacher: Array  # r
    covariance: Array  # of w - r u with its past
    jitter: Array  # the further K×K covariance that is independent for each presentation
    response_kernel: Array  # η χ
    outputs: Array


class Accumulators(NamedTuple):
    """Sums over the presentations of one step."""

    teacher: Array  # G uᵀ
    slopes: Array  # ∂G/∂w at each step
    products: Array  # G Gᵀ with the presentations in each step; the diagonal counts half
    outputs: Array  # one row: δ g(x)
    losses: Array  # a, b, a b and b², for the squared residuals a at x and b at w


@cache
def build_presentation_kernel(
    activation: int, loss: int, rule: int
) -> Callable[[Array, Blocks, Scratch, FieldDistribution, Accumulators], None]:
    """Compile the kernel for the codes of one activation, loss and rule."""

    @specialized_kernel(activation, loss, rule)
    def present_blocks(
        drawn: Array, blocks: Blocks, scratch: Scratch, distribution: FieldDistribution, sums: Accumulators
    ) -> None:
        """Present each block in `drawn` once, and add its contributions to `sums`."""
        (
            examples,
            normals,
            lane_mask,
            first,
            presentation_counts,
            factor_first,
            factors,
            columns,
            normal_indices,
            signs,
            updates,
        ) = blocks
        rows, fields, values, slopes, outputs = scratch
        (K, M), width = distribution.teacher.shape, distribution.response_kernel.shape[1]
        for index, block in enumerate(drawn):
            base, past, example = (
                first[block],
                presentation_counts[block] * K,
                block * (M + 1) % len(examples),
            )
            current, label, factor = base + past, example + M, factor_first[block]
            presentation_counts[block] += 1
            next_block = drawn[min(index + 1, len(drawn) - 1)]
            next_offset, size = first[next_block], K * (presentation_counts[next_block] + 1)
            prefetch_slice(factors, factor_first[next_block], factor_first[next_block] + get_row_offset(size))
            prefetch_slice(columns, next_offset, next_offset + size)
            prefetch_slice(normal_indices, next_offset, next_offset + size)
            prefetch_slice(signs, next_offset, next_offset + size)

            # The cavity fields, conditional on their earlier values, plus the example's own updates.
            for i in range(K):
                columns[current + i] = width - K + i
            for i in range(K):
                for p in range(past + K):
                    rows[i, p] = distribution.covariance[i, columns[base + p]]
                for k in range(K):
                    rows[i, past + k] += distribution.jitter[i, k]
            prefetch_slice(updates, next_offset, next_offset + size // 2)
            extend_cholesky(factors, factor, rows, past)
            for i in range(K):
                field, row = zeros(), factor + get_row_offset(past + i)
                for n in range(M):
                    field = multiply_add(field, distribution.teacher[i, n], load_row(examples, example + n))
                for p in range(past + i + 1):
                    field = multiply_add(
                        field, factors[row + p] * signs[base + p], load_row(normals, normal_indices[base + p])
                    )
                store_row(fields, K + i, field)
                for p in range(base, current):
                    field = multiply_add(
                        field, distribution.response_kernel[i, columns[p]], load_row(updates, p)
                    )
                store_row(fields, i, field)

            # The update G of this presentation.
            for i in range(2 * K):
                for lane in range(LANES):
                    values[i, lane], slopes[i, lane] = evaluate_activation(activation, fields[i, lane])
            for side in range(2):
                output = zeros()
                for i in range(K):
                    output = multiply_add(output, distribution.outputs[i], load_row(values, side * K + i))
                store_row(outputs, side, output)
            for i in range(K):
                v: Any = np.float32(distribution.outputs[i])
                drift = np.float32(0)
                for lane in range(LANES):
                    output_value, target = outputs[_ACTUAL, lane], examples[label, lane]
                    delta = evaluate_loss(loss, output_value, target)[1]
                    G = evaluate_rule(rule, fields[i, lane], slopes[i, lane], v, output_value, target, delta)
                    updates[current + i, lane] = lane_mask[lane] * G
                    drift += lane_mask[lane] * delta * values[i, lane]
                sums.outputs[0, i] += drift
            _add_losses(sums.losses, outputs, examples, label, lane_mask)

            # The block's contribution to the averages.
            for i in range(K):
                current_update = load_row(updates, current + i)
                for n in range(M):
                    sums.teacher[i, n] += dot(current_update, load_row(examples, example + n))
                for p in range(base, current + K):
                    sums.products[i, columns[p]] += dot(current_update, load_row(updates, p)) * (
                        1.0 if p < current else 0.5
                    )
                    rows[i, p - base] = dot(current_update, load_row(normals, normal_indices[p])) * signs[p]
            prefetch_slice(updates, next_offset + size // 2, next_offset + size)
            solve_triangular(rows, factors, factor, past + K)
            for i in range(K):
                for p in range(past + K):
                    sums.slopes[i, columns[base + p]] += rows[i, p]

    return present_blocks


@inlined
def _add_losses(losses: Array, outputs: Array, examples: Array, label: int, lane_mask: Array) -> None:
    training = cavity = product = square = np.float32(0)
    for lane in range(LANES):
        a = lane_mask[lane] * np.square(examples[label, lane] - outputs[_ACTUAL, lane])
        b = lane_mask[lane] * np.square(examples[label, lane] - outputs[_CAVITY, lane])
        training, cavity, product, square = training + a, cavity + b, product + a * b, square + b * b
    for index, total in enumerate((training, cavity, product, square)):
        losses[index] += total
