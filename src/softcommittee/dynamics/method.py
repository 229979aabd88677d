"""The interface of a theory of learning over time."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ..model.components import Components
from ..model.features import find_uncovered_feature
from ..model.scenario import Scenario
from ..runtime.arrays import Array
from ..runtime.progress import Progress
from ..runtime.validation import Record


@dataclass(frozen=True)
class Task:
    """A validated call of `predict`. Every schedule has its `breakpoints` located, even a function."""

    scenario: Scenario
    times: Array
    accuracy: float
    record: frozenset[str]
    seed: int
    progress: Progress

    @cached_property
    def components(self) -> Components:
        """The parts of `scenario`: its activation, loss, rule, labels, inputs, sampling and optimizer."""
        return Components(self.scenario)


class Method(Record):
    """A theory. Its fields are numerical settings only; the problem is in the `Task`."""

    name: ClassVar[str]
    exact: ClassVar[bool] = False
    """Whether the theory makes no approximation besides N → ∞."""
    default_accuracy: ClassVar[float]
    finest_accuracy: ClassVar[float]
    covers: ClassVar[tuple[str, ...]]
    records: ClassVar[tuple[str, ...]] = ()

    def objection(self, scenario: Scenario) -> str | None:
        """Describe the part of `scenario` that this method does not cover, as a noun phrase, or return None.

        A method with limits beyond the `FEATURES` that it `covers`, such as a size, extends this.
        """
        return find_uncovered_feature(scenario, self.covers)

    def usual_accuracy(self, scenario: Scenario) -> float:
        """Return the target accuracy for a call that gives no `accuracy`."""
        return self.default_accuracy

    def admit(self, task: Task) -> None:
        """Raise `InputError` if `task` exceeds a time or memory limit. This is called before `solve`."""

    @abstractmethod
    def solve(self, task: Task) -> dict[str, Array]:
        """Compute the arrays of the learning curve, named as in `CURVE_AXES`, without `test_error`."""
