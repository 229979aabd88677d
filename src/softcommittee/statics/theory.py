"""The interface of the theories of equilibrium, and operations on their result variables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from ..model.ensemble import Ensemble
from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.progress import Progress
from ..runtime.threads import run_jobs

# Named arrays whose first index runs over points. Where a branch is absent, its values are NaN.
type Variables = dict[str, Array]


class EquilibriumTheory(ABC):
    """The solutions of one ensemble under one ansatz."""

    # The chunk size of a thread's job, which takes about 0.1 seconds.
    points_per_job: int
    # Whether `find_lines` is implemented.
    has_lines = True

    def __init__(self, ensemble: Ensemble, ansatz: str, seed: int) -> None:
        self.ensemble, self.ansatz, self.seed = ensemble, ansatz, seed

    @property
    def load_range(self) -> tuple[float, float]:
        """The smallest and the largest load that the theory resolves in floating point."""
        return 0.0, math.inf

    @abstractmethod
    def solve_specialized(self, loads: Array, progress: Progress) -> Variables:
        """Solve for the local minimum of the free energy that tends to the teacher, at `loads` (points,)."""

    @abstractmethod
    def solve_constrained(self, loads: Array, specializations: Array, progress: Progress) -> Variables:
        """Solve at each pair of `loads` and fixed Δ = `specializations`, both of shape (points,)."""

    def solve_unspecialized(self, loads: Array, progress: Progress) -> Variables:
        """Solve at Δ = 0."""
        return self.solve_constrained(loads, np.zeros_like(loads), progress)

    def solve_best(self, loads: Array, progress: Progress) -> Variables:
        """Solve for the branch that is the equilibrium at each load."""
        specialized, unspecialized = (
            self.solve_specialized(loads, progress),
            self.solve_unspecialized(loads, progress),
        )
        return select_by_mask(
            self.is_specialized_preferred(specialized, unspecialized), specialized, unspecialized
        )

    def is_specialized_preferred(self, specialized: Variables, unspecialized: Variables) -> Array:
        """Return a mask of the points where the specialized branch has the lower free energy."""
        return specialized["free_energy"] <= unspecialized["free_energy"]

    def is_equilibrium(self, lower: Variables) -> Array:
        """Return a mask of the points where the preferred branch `lower` is known to be the equilibrium."""
        return ~np.isnan(lower["free_energy"])

    def find_lines(self) -> dict[str, float]:
        """Find the loads at which the phases change; NaN for a line that does not exist."""
        raise InputError(
            f"With `units` = {self.ensemble.units} the transitions are known only at high temperature. "
            'Use `ansatz` = "high-temperature" with a positive `temperature`, or `units` = inf.'
        )


def solve_in_chunks(
    solve: Callable[..., Variables], chunk_size: int, progress: Progress, *points: Array
) -> Variables:
    """Evaluate `solve(*points, progress)` on threads, in chunks of `chunk_size` points."""
    if len(points[0]) < chunk_size:
        return solve(*points, progress)
    jobs = [
        partial(solve, *(array[offset : offset + chunk_size] for array in points))
        for offset in range(0, len(points[0]), chunk_size)
    ]
    chunks = run_jobs(jobs, progress)
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def expand_by_mask(mask: Array, variables: Variables) -> Variables:
    """Scatter `variables` to the points where `mask` is true, and fill the others with NaN or False."""
    expanded = {}
    for name, value in variables.items():
        expanded[name] = np.full((len(mask), *value.shape[1:]), False if value.dtype == bool else np.nan)
        expanded[name][mask] = value
    return expanded


def select_by_mask(mask: Array, if_true: Variables, if_false: Variables) -> Variables:
    """Take each point from `if_true` where `mask` is true, and from `if_false` elsewhere."""
    return {name: np.where(mask, value.T, if_false[name].T).T for name, value in if_true.items()}
