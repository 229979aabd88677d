"""The five theories as `Method`s. Each makes two choices in the shared `equations`:

representation of P(x | y, z)   large-alpha drift    replica saddle point
one Gaussian                    local-gaussian       replica-gaussian
a mixture of Gaussians          mixture
particles                       large-alpha          replica
"""

from abc import abstractmethod
from typing import Annotated, ClassVar

from pydantic import Field

from ...model.results import MAX_RECORDED_EXAMPLES
from ...model.scenario import Scenario
from ...runtime.errors import InputError
from ...runtime.validation import Count
from ..method import Method, Task
from .deterministic_solver import solve_by_refinement
from .equations import LargeAlphaClosure, MomentEquations
from .gaussian import GaussianSystem
from .gaussian_saddle import GaussianSaddleClosure
from .mixture import MixtureSystem
from .particle_saddle import ParticleSaddleClosure
from .particle_solver import solve_with_particles
from .particles import ParticleClosure
from .problem import ClosureProblem, Variables, count_relaxation_times
from .time_stepping import DeterministicSystem


class _ClosureMethod(Method):
    """The coverage and limits common to the five theories."""

    covers = ("fixed set", "fresh examples", "schedules", "output weights")
    records = ("fields",)
    most_students: ClassVar[int] = 3
    most_teachers: ClassVar[int] = 8
    longest: ClassVar[float] = 3e4
    """The maximum of `count_relaxation_times`, to which the number of steps is proportional."""

    def objection(self, scenario: Scenario) -> str | None:
        """Describe the size limit or the feature of `scenario` that is not covered, if any."""
        limits = ("students", scenario.K, self.most_students), ("teachers", scenario.M, self.most_teachers)
        for field, unit_count, max_count in limits:
            if unit_count > max_count:
                return f"more than {max_count} {field} (`{field}` = {unit_count})"
        return super().objection(scenario)

    def admit(self, task: Task) -> None:
        """Raise `InputError` if `task` spans more than `longest` relaxation times."""
        end_time = float(task.times[-1])
        if (relaxation_count := count_relaxation_times(task.components, end_time)) > self.longest:
            raise InputError(
                f"Method `{self.name}` integrates at most {self.longest:.0f} relaxation times, and "
                f"`time` = {end_time:g} is {relaxation_count:.3g} of them. Lower `time`, `learning_rate` or "
                "`weight_decay`, or raise `alpha`. Method `dmft` and `simulate` have other limits."
            )


class _DeterministicMethod(_ClosureMethod):
    """A theory without particles. It refines its quadrature until two solutions agree to `accuracy`."""

    most_nodes: Count | None = None
    """The maximum number of quadrature nodes. If unset, it depends on cost and convergence."""

    @abstractmethod
    def _build_system(self, equations: MomentEquations, tolerance: float) -> DeterministicSystem:
        """Build the ODE system, given the relative `tolerance` of a time step."""

    def _count_gaussians(self, student_count: int) -> int:
        """Count the Gaussians at each node."""
        return 1

    def solve(self, task: Task) -> Variables:
        """Compute the learning curve of `task`."""
        problem = ClosureProblem(task.components)
        gaussian_count = self._count_gaussians(problem.K)
        return solve_by_refinement(
            problem,
            task,
            self._build_system,
            max_nodes=self.most_nodes or 2**18 // (problem.K * gaussian_count),
            stop_on_stall=not self.most_nodes,
            example_node_count=MAX_RECORDED_EXAMPLES // min(gaussian_count, 8),
        )


class _ParticleMethod(_ClosureMethod):
    """A theory with particles. `accuracy` bounds both errors' uncertainty, relative to the larger error."""

    default_accuracy, finest_accuracy = 0.05, 1e-3

    particles: Annotated[Count, Field(ge=128, le=2**16)] | None = None
    """The mean population size in the first estimate. If unset, it is 256 at the default accuracy."""
    most_particles: Count | None = None
    """The maximum mean population size; 16 times `particles` if unset."""

    @abstractmethod
    def _build_closure(self, equations: MomentEquations) -> ParticleClosure:
        """Build the closure of the drift."""

    def solve(self, task: Task) -> Variables:
        """Compute the learning curve of `task`, with a `<name>_sem` for each variable."""
        size = self.particles or round(256 * self.default_accuracy / task.accuracy)
        max_size = max(self.most_particles or 16 * size, size)
        return solve_with_particles(
            ClosureProblem(task.components), task, self._build_closure, size, max_size
        )


class LocalGaussian(_DeterministicMethod):
    """Xiong and Saad's Eqs. (7) and (18): one Gaussian at each node, and the large-alpha drift.

    Parameters
    ----------
    most_nodes : int, optional
        The maximum number of quadrature nodes over the teacher's fields. By default it depends on the cost
        of a node, and the refinement also stops if it stalls.
    """

    name = "local-gaussian"
    default_accuracy, finest_accuracy = 1e-3, 1e-6
    most_students = 64

    def _build_system(self, equations: MomentEquations, tolerance: float) -> GaussianSystem:
        return GaussianSystem(equations, LargeAlphaClosure())


class ReplicaGaussian(_DeterministicMethod):
    """Xiong and Saad's Eq. (13) with one Gaussian at each node. The result has the replica overlap `q`.

    Parameters
    ----------
    most_nodes : int, optional
        The maximum number of quadrature nodes, as for `LocalGaussian`.
    """

    name = "replica-gaussian"
    default_accuracy, finest_accuracy = 1e-3, 1e-6
    most_students = 64

    def _build_system(self, equations: MomentEquations, tolerance: float) -> GaussianSystem:
        return GaussianSystem(equations, GaussianSaddleClosure(equations, tolerance / 10))


class Mixture(_DeterministicMethod):
    """Xiong and Saad's Eq. (16) with a mixture of Gaussians at each node, as their Appendix B proposes.

    Parameters
    ----------
    most_nodes : int, optional
        The maximum number of quadrature nodes, as for `LocalGaussian`.
    components : int, optional
        The number of Gaussians along each student's axis, components^students in all. It is at most 15, and
        5 by default. For three students it is at most 6, and 3 by default.
    """

    name = "mixture"
    default_accuracy, finest_accuracy = 1e-2, 1e-5

    components: Annotated[Count, Field(le=15)] | None = None
    """The number of Gaussians along each student's axis. If unset 5, or 3 for 3 students."""

    def _get_points_per_axis(self, student_count: int) -> int:
        """Return `components`, or its default for `student_count` students."""
        return self.components or (5 if student_count < 3 else 3)

    def _count_gaussians(self, student_count: int) -> int:
        return self._get_points_per_axis(student_count) ** student_count

    def objection(self, scenario: Scenario) -> str | None:
        """Describe what is not covered, if anything, including too many `components` for three students."""
        if scenario.K == self.most_students and self._count_gaussians(scenario.K) > 225:
            return f"more than 6 `components` for three students (`components` = {self.components})"
        return super().objection(scenario)

    def _build_system(self, equations: MomentEquations, tolerance: float) -> MixtureSystem:
        return MixtureSystem(equations, self._get_points_per_axis(equations.problem.K))


class LargeAlpha(_ParticleMethod):
    """Xiong and Saad's Eq. (16) with particles, so with no assumption about the fields' distribution.

    Parameters
    ----------
    particles : int, optional
        The mean size of a node's particle population in the first estimate, from 128 to 65536. By default it
        is 256 at the default `accuracy`, and inversely proportional to `accuracy`.
    most_particles : int, optional
        The maximum mean size of a population; 16 times `particles` by default.
    """

    name = "large-alpha"

    def _build_closure(self, equations: MomentEquations) -> LargeAlphaClosure:
        return LargeAlphaClosure()


class Replica(_ParticleMethod):
    """Xiong and Saad's replica-symmetric Eq. (13), with particles. The result has the replica overlap `q`.

    Parameters
    ----------
    particles, most_particles : int, optional
        The initial and maximum mean sizes of a node's particle population, as for `LargeAlpha`.
    """

    name = "replica"

    def _build_closure(self, equations: MomentEquations) -> ParticleSaddleClosure:
        return ParticleSaddleClosure(equations, tolerance=1e-4)
