"""A scenario in the form that the solver uses: whitened teacher fields y = T^½ u, and R = r T^½."""

from functools import cached_property

from ...model.components import Components
from ...model.scenario import Scenario
from ...runtime.arrays import Array
from .symmetry import SymmetryClasses, compute_teacher_permutations, find_symmetry_classes


class DmftProblem:
    """The constants that all replicas of a solve share."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.K, self.M = scenario, scenario.K, scenario.M
        self.components = components = Components(scenario)
        self.activation, self.sampling = components.activation, components.sampling
        factors = components.initial_moments.factorize()
        self.sqrt_T, self.initial_weights = factors.teacher_root, factors.build_student_factor()
        """The weights at time 0: K rows of coefficients on M teacher directions and K others."""
        self.outputs = scenario.output_weights()[0]

    # These are expensive for many units, and are not needed to check the limits.
    @cached_property
    def teacher_permutations(self) -> Array:
        """The permutations (copy, M) of the teacher fields under which each example is repeated."""
        return compute_teacher_permutations(self.scenario)

    @cached_property
    def classes(self) -> SymmetryClasses:
        """The averages that are equal by symmetry."""
        return find_symmetry_classes(self.scenario)

    def compute_labels(self, u: Array, z: Array) -> Array:
        """Return the labels of whitened teacher fields (..., M, examples) with standard normal noise z."""
        return self.components.labels.compute_noisy_labels(self.sqrt_T @ u, z)
