"""The interface between `simulate` and the code that runs its trials on one kind of hardware."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from ..model.features import find_uncovered_feature
from ..model.scenario import Scenario
from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.progress import Progress
from .plan import SimulationPlan


class Backend(ABC):
    """Runs the trials of a validated plan. Storage layout, chunking and parallelism are private to it."""

    name: ClassVar[str]
    """The name in error messages."""
    covers: ClassVar[frozenset[str]]
    """The keys of `FEATURES` that it implements. Any other feature is refused."""

    def require_coverage(self, scenario: Scenario) -> None:
        """Raise `InputError` if `scenario` uses a feature that is not in `covers`."""
        if feature := find_uncovered_feature(scenario, self.covers):
            raise InputError(
                f"The {self.name} back end does not cover {feature}. Remove it from the scenario."
            )

    @abstractmethod
    def require_memory(self, plan: SimulationPlan, trial_count: int) -> None:
        """Raise `InputError` unless there is enough working memory to run `trial_count` trials."""

    @abstractmethod
    def run_trials(
        self, plan: SimulationPlan, seed: int, trial_indices: Sequence[int], progress: Progress
    ) -> dict[str, Array]:
        """Run the trials, and return each variable with a leading trial axis, then its `CURVE_AXES`.

        A trial depends only on `plan`, `seed` and its index. If one diverges, raise the error that
        `build_divergence_error` returns.
        """
