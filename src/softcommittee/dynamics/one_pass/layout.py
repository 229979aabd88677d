"""The state vector of the one-pass equations, and its conversion to the moments of the fields.

The state holds the distinct entries of each C_λ (see `equations.py`), followed by the K output weights v.
A *summary* holds the distinct entries of C = Σ_λ s_λ C_λ, followed by v.
"""

from typing import NamedTuple

import numpy as np

from ...model.components import Components
from ...model.symmetry import classify_pairs, find_identical_students
from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from .spectrum import compress_spectrum


class StateLayout(NamedTuple):
    """The index of each overlap in the state, for n = K + M fields."""

    entry_indices: Array
    """For each pair of fields, (n, n), the index of its entry in a C_λ."""
    entries: Array
    """For each entry, one of its pairs of fields (a, b) with a ≤ b. The `student_pairs` come first."""
    student_pairs: Array
    """The rows of `entries` that belong to Q."""
    representatives: Array
    """For each student, (K,), the first student that is equivalent to it by a symmetry of the start."""
    eigenvalues: Array
    """The eigenvalues λ of the input covariance."""
    trace_fractions: Array
    """The fraction s_λ of the trace for each eigenvalue."""
    weight_factors: Array
    """w = (-v, v*) at v = 1, (n,), where target - output = Σ_a w_a g(h_a). A dead student has 0."""
    trains_outputs: bool


def build_layout(components: Components, use_symmetry: bool = True) -> tuple[StateLayout, Array]:
    """Build the layout of the state, and the state at time 0.

    With `use_symmetry`, overlaps that are equal by symmetry have one entry, and dead students stay dead.
    """
    K, C = components.scenario.K, components.initial_moments.build_covariance()
    v, teacher_outputs = components.scenario.output_weights()
    weight_factors = np.concatenate([-np.ones(K), teacher_outputs])
    classes = np.arange(C.size).reshape(C.shape)
    if use_symmetry:
        # The overlap of identical students also stays equal to their squared norm.
        originals = np.concatenate([find_identical_students(C[:K, :K], v), np.arange(K, len(C))])
        classes = classify_pairs(C, np.concatenate([v, teacher_outputs]), K)[np.ix_(originals, originals)]
        weight_factors[:K] *= ~_find_dead_students(components)
    classes = np.minimum(classes, classes.T)
    # Order the classes by their first index in the lower triangle, which puts those of Q first.
    rows, columns = np.nonzero(np.tri(len(C), dtype=bool))
    first_indices = np.sort(np.unique(classes[rows, columns], return_index=True)[1])
    entries = np.column_stack([columns[first_indices], rows[first_indices]])
    index_by_class = np.zeros(classes.max() + 1, dtype=np.int64)
    index_by_class[classes[tuple(entries.T)]] = np.arange(len(entries))
    entry_indices = index_by_class[classes]
    eigenvalues, trace_fractions = compress_spectrum(components.inputs)
    layout = StateLayout(
        entry_indices=entry_indices,
        entries=entries,
        student_pairs=entries[entries[:, 1] < K],
        representatives=entries[entry_indices.diagonal()[:K], 0],
        eigenvalues=eigenvalues,
        trace_fractions=trace_fractions,
        weight_factors=weight_factors,
        trains_outputs=components.optimizer.trains_outputs,
    )
    return layout, np.concatenate([np.tile(C[tuple(entries.T)], len(eigenvalues)), v[layout.representatives]])


def _find_dead_students(components: Components) -> Array:
    """Return a mask, (K,), of the students that start at J = 0 and have g = G = 0 there, as a ReLU does.

    The averages are limits for a vanishing variance, which would move such a student away from 0.
    """
    g, rule, is_zero = components.activation, components.rule, components.initial_moments.Q.diagonal() == 0
    if not (is_zero.any() and rule.is_builtin and g(0.0) == 0):
        return np.zeros_like(is_zero)
    v, output, label, delta = 3 * np.random.default_rng(0).normal(size=(4, 1000))
    return is_zero & (not rule(0.0, g.compute_slope(0.0), v, output, label, delta).any())


def allocate_summaries(layout: StateLayout, time_count: int) -> Array:
    """Allocate an array with one uninitialized summary in each of `time_count` rows."""
    return np.empty((time_count, len(layout.entries) + len(layout.representatives)))


def expand_summaries(layout: StateLayout, summaries: Array) -> tuple[Array, Array, Array]:
    """Expand `summaries`, (..., entries + K), to Q (..., K, K), R (..., K, M) and v (..., K)."""
    K, indices = len(layout.representatives), layout.entry_indices
    return summaries[..., indices[:K, :K]], summaries[..., indices[:K, K:]], summaries[..., -K:]


@kernel
def fill_summary(layout: StateLayout, state: Array, summary: Array) -> None:
    """Fill `summary` with the distinct entries of C = Σ_λ s_λ C_λ, followed by v."""
    entry_count, K = len(layout.entries), len(layout.representatives)
    for entry in range(entry_count):
        total = 0.0
        for mode in range(len(layout.trace_fractions)):
            total += layout.trace_fractions[mode] * state[mode * entry_count + entry]
        summary[entry] = total
    for i in range(K):
        summary[entry_count + i] = state[len(state) - K + i]


@kernel
def expand_state(layout: StateLayout, state: Array) -> tuple[Array, Array]:
    """Compute the covariance C of the fields, (n, n), and their weights w = (-v, v*), (n,)."""
    n, entry_count, K = len(layout.entry_indices), len(layout.entries), len(layout.representatives)
    summary, C, w = np.empty(entry_count + K), np.empty((n, n)), np.empty(n)
    fill_summary(layout, state, summary)
    for a in range(n):
        w[a] = layout.weight_factors[a] * (summary[entry_count + a] if a < K else 1.0)
        for b in range(n):
            C[a, b] = summary[layout.entry_indices[a, b]]
    return C, w
