"""The exact theory of a fixed training set."""

from ...runtime.arrays import Array
from ...runtime.validation import Positive
from ..method import Method, Task


class DMFT(Method):
    """Dynamical mean-field theory: one example and one weight coordinate, solved together by sampling.

    It is exact as N → ∞. `accuracy` bounds the relative error of the generalization and training errors at
    2.5 standard errors, steps and samples together; where they fall faster than 1/t, it bounds that of the
    time. docs/dmft.md derives it.
    """

    name = "dmft"
    exact = True
    default_accuracy = 0.01
    finest_accuracy = 1e-4
    records = ("fields", "correlation", "response")
    covers = (
        "fixed set", "activations", "output weights", "trained outputs", "schedules", "losses", "rules",
        "sign labels", "batches", "batch fraction", "binary inputs",
    )  # fmt: skip

    minutes: Positive = 30.0
    """The work allowed, in estimated minutes of one core. A solve that would need more raises an error."""

    # The solver is imported on first use, so that the other methods do not wait for scipy.stats.
    def admit(self, task: Task) -> None:
        from .refinement import check_limits

        check_limits(task, self.minutes)

    def solve(self, task: Task) -> dict[str, Array]:
        from .refinement import Solver

        return Solver(task).solve(self.minutes)
