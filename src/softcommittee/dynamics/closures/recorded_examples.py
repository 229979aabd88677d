"""The training examples whose fields a result records."""

from typing import NamedTuple

import numpy as np

from ...model.results import MAX_RECORDED_EXAMPLES
from ...runtime.arrays import Array
from .nodes import Nodes, draw_random_nodes
from .problem import ClosureProblem, Variables


class RecordedExamples(NamedTuple):
    """Each example is a node under a random symmetry, with the random numbers that sample its x."""

    node_indices: Array
    signs: Array
    permutations: Array
    """Permutations of the students and teachers, of shape (example, K + M)."""
    normals: Array
    """Standard normal numbers, of shape (K, example)."""
    uniforms: Array
    """Uniform numbers (example,), which select a mixture component or a particle."""

    def apply_symmetries(self, x: Array) -> Array:
        """Apply each example's sign and permutation to the fields `x` (example, K) sampled at its node."""
        return self.signs[:, None] * np.take_along_axis(x, self.permutations[:, : x.shape[1]], axis=1)

    def compute_teacher_variables(self, problem: ClosureProblem, nodes: Nodes) -> Variables:
        """Compute the examples' y (example, M), for the scenario's own teachers, and z (example,)."""
        teacher_permutations = self.permutations[:, problem.K :] - problem.K
        y = np.take_along_axis(nodes.y.T[self.node_indices], teacher_permutations, axis=1)
        return {
            "y": self.signs[:, None] * y * problem.teacher_signs,
            "z": self.signs * nodes.z[self.node_indices],
        }


def add_example_nodes(
    problem: ClosureProblem, nodes: Nodes, node_count: int, rng: np.random.Generator
) -> tuple[Nodes, RecordedExamples]:
    """Append `node_count` random nodes, and assign the examples to them. Their zero weight affects no sum."""
    added = draw_random_nodes(problem, node_count, rng)
    examples = RecordedExamples(
        node_indices=len(nodes.z) + np.arange(MAX_RECORDED_EXAMPLES) % node_count,
        signs=rng.choice([-1.0, 1.0], MAX_RECORDED_EXAMPLES),
        permutations=problem.symmetry.draw_permutations(MAX_RECORDED_EXAMPLES, rng),
        normals=rng.standard_normal((problem.K, MAX_RECORDED_EXAMPLES)),
        uniforms=rng.random(MAX_RECORDED_EXAMPLES),
    )
    extended = nodes._replace(
        y=np.hstack([nodes.y, added.y]),
        z=np.hstack([nodes.z, added.z]),
        label=np.hstack([nodes.label, added.label]),
        weight=np.hstack([nodes.weight, added.weight]),
    )
    return extended, examples
