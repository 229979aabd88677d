"""The finite-K theory's implementation of `EquilibriumTheory`: initial states, replicates and results."""

import math

import numpy as np

from ...model.committee import (
    HeldOutSample,
    average_slope_product,
    build_site_symmetric_matrix,
    compute_specialization,
    match_units,
)
from ...model.equilibria import LOAD
from ...model.statistics import compute_mean_and_sem
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress, scale_progress
from ..theory import EquilibriumTheory, Variables, select_by_mask
from .iteration import FixedPointIteration, OrderParameters

# Independent sets of examples, whose scatter gives the standard errors, and log2 of the points in each.
REPLICATE_COUNT = 8
COARSE_LOG2_POINTS = 12
# A stable solution whose generalization error has a larger relative error is solved again on larger sets.
MAX_RELATIVE_SEM, FINE_LOG2_POINTS = 0.01, 14
# Two replicates of the unspecialized branch rank the branches if its f is higher by this fraction plus this
# many standard errors. One replicate has a relative standard deviation of 0.2% to 3%.
_MIN_RELATIVE_EXCESS, _MIN_EXCESS_SEMS = 0.03, 10
_HELD_OUT_EXAMPLE_COUNT = 2**16
# Below this generalization error S is lost in rounding, and the network is linear around the teacher.
_MAX_LINEAR_ERROR = 1e-10
_SCALAR_NAMES = (
    "generalization_error",
    "test_error",
    "training_error",
    "classification_error",
    "specialization",
    "free_energy",
    "replicon",
)
_MATRIX_NAMES = ("Q", "R", "V")

type Row = dict[str, Array | float]


class FiniteKTheory(EquilibriumTheory):
    """A few erf units at zero temperature. Regression keeps site symmetry; classification may break it."""

    points_per_job = 1
    has_lines = False

    @property
    def load_range(self) -> tuple[float, float]:
        return 0.0, 1e8

    def solve_specialized(self, loads: Array, progress: Progress) -> Variables:
        (load,) = loads.tolist()
        if not self.ensemble.classifies and self.ensemble.noise**2 / 2 < _MAX_LINEAR_ERROR * abs(load - 1):
            return self._average_replicates(
                [self._solve_linearized(load)] * REPLICATE_COUNT if load > 1 else []
            )
        return self._solve_with_refinement(load, None, progress)

    def solve_constrained(self, loads: Array, specializations: Array, progress: Progress) -> Variables:
        return self._solve_with_refinement(loads.item(), specializations.item(), progress)

    def solve_best(self, loads: Array, progress: Progress) -> Variables:
        specialized = self.solve_specialized(loads, scale_progress(progress, 0, 0.5))
        if specialized["stable"].item() and self._is_far_below_unspecialized(
            loads.item(), specialized["free_energy"].item(), scale_progress(progress, 0.5, 0.6)
        ):
            return specialized
        unspecialized = self.solve_unspecialized(loads, scale_progress(progress, 0.6, 1))
        is_preferred = self.is_specialized_preferred(specialized, unspecialized)
        lower = select_by_mask(is_preferred, specialized, unspecialized)
        return select_by_mask(self.is_equilibrium(lower), lower, self._average_replicates([]))

    def is_specialized_preferred(self, specialized: Variables, unspecialized: Variables) -> Array:
        # An unstable solution's free energy is a lower bound, so a stable solution below it is the minimum.
        exists = ~np.isnan(specialized["free_energy"])
        return exists & ~(specialized["free_energy"] > unspecialized["free_energy"])

    def is_equilibrium(self, lower: Variables) -> Array:
        return lower["stable"]

    def _is_far_below_unspecialized(self, load: float, free_energy: float, progress: Progress) -> bool:
        """Check on two replicates whether `free_energy` is decisively below the unspecialized branch's."""
        if free_energy == 0:
            return True
        rows = self._solve_replicates(load, 0.0, COARSE_LOG2_POINTS, progress, replicate_count=2)
        if not rows:
            # A branch that is absent in any replicate is absent.
            return True
        mean, sem = compute_mean_and_sem(np.array([row["free_energy"] for row in rows]))
        return bool(mean - _MIN_EXCESS_SEMS * sem > (1 + _MIN_RELATIVE_EXCESS) * free_energy)

    def _solve_with_refinement(
        self, load: float, fixed_specialization: float | None, progress: Progress
    ) -> Variables:
        """Solve on the coarse sets, and on the fine sets if a stable solution is too uncertain."""
        # Sign labels are discontinuous, so their averages always need the larger sets.
        if not self.ensemble.classifies:
            coarse = self._average_replicates(
                self._solve_replicates(
                    load, fixed_specialization, COARSE_LOG2_POINTS, scale_progress(progress, 0, 0.2)
                )
            )
            is_uncertain = (
                coarse["generalization_error_sem"] > MAX_RELATIVE_SEM * coarse["generalization_error"]
            )
            if not (coarse["stable"] & is_uncertain).item():
                return coarse
        return self._average_replicates(
            self._solve_replicates(
                load, fixed_specialization, FINE_LOG2_POINTS, scale_progress(progress, 0.2, 1)
            )
        )

    def _solve_replicates(
        self,
        load: float,
        fixed_specialization: float | None,
        log2_point_count: int,
        progress: Progress,
        replicate_count: int = REPLICATE_COUNT,
    ) -> list[Row]:
        """Solve on each set of examples; return no rows if the branch is absent on any of them."""
        is_site_symmetric = fixed_specialization is not None or not self.ensemble.classifies
        rows: list[Row] = []
        state: OrderParameters | None = self._build_initial_state(
            load, fixed_specialization, is_site_symmetric
        )
        # A broken symmetry is first solved on a set of its own, and then stays the same in every replicate.
        for replicate in range(1 if is_site_symmetric else 0, replicate_count + 1):
            replicate_progress = scale_progress(
                progress, replicate / (replicate_count + 1), (replicate + 1) / (replicate_count + 1)
            )
            seed = (REPLICATE_COUNT + 1) * self.seed + replicate
            log2_size = log2_point_count if replicate else COARSE_LOG2_POINTS
            iteration = FixedPointIteration(
                self.ensemble,
                load,
                is_site_symmetric,
                fixed_specialization,
                log2_size,
                seed,
                replicate_progress,
            )
            try:
                state = state and iteration.find_fixed_point(state)
            except ComputationError as error:
                raise ComputationError(f"At `{LOAD}` = {load}: {error} Use `sample` here.") from None
            if state is None:
                return []
            if replicate:
                rows.append(self._measure_solution(load, state, iteration, seed))
            else:
                order = match_units(state.R)
                state = OrderParameters(
                    state.R[order], state.S[np.ix_(order, order)], state.V[np.ix_(order, order)]
                )
        return rows

    def _measure_solution(
        self, load: float, state: OrderParameters, iteration: FixedPointIteration, seed: int
    ) -> Row:
        """Compute the result variables of one replicate's fixed point `state`."""
        Q, training_error = state.R @ state.R.T + state.S, iteration.compute_training_error()
        held_out = HeldOutSample(self.ensemble, _HELD_OUT_EXAMPLE_COUNT, np.random.default_rng(seed))
        return {
            **held_out.compute_errors(Q, state.R),
            "training_error": training_error,
            "specialization": compute_specialization(state.R),
            "free_energy": load * training_error,
            "replicon": iteration.compute_replicon(),
            "Q": Q,
            "R": state.R,
            "V": state.V,
        }

    def _build_initial_state(
        self, load: float, fixed_specialization: float | None, is_site_symmetric: bool
    ) -> OrderParameters:
        """Build a state near the teacher, with the response V that a network has there at a large load."""
        ensemble, K = self.ensemble, self.ensemble.K
        diagonal, off_diagonal = average_slope_product(ensemble, 1.0), average_slope_product(ensemble, 0.0)
        V = build_site_symmetric_matrix(
            K, 1 / (diagonal + (K - 1) * off_diagonal), 1 / (diagonal - off_diagonal)
        ) / max(load, 2.0)
        variance = min(ensemble.noise**2 * V[0, 0], 0.1) or 0.1
        R = build_site_symmetric_matrix(
            K,
            math.sqrt(1 - variance),
            math.sqrt(1 - variance) if fixed_specialization is None else fixed_specialization,
        )
        if not is_site_symmetric:
            # Tilt the units unevenly towards the teacher's mean direction, since the teacher is a saddle.
            R += np.linspace(0.1, -0.1, K)[:, None] / math.sqrt(K)
            R *= math.sqrt(1 - variance) / np.linalg.norm(R, axis=1, keepdims=True)
        return OrderParameters(R, np.diag(1 - np.sum(R * R, axis=1)), V)

    def _solve_linearized(self, load: float) -> Row:
        """Return the errors of least squares on Gaussian features, the limit near the teacher."""
        identity, noise_error = np.eye(self.ensemble.K), self.ensemble.noise**2 / 2
        return {
            "generalization_error": noise_error / (load - 1),
            "test_error": noise_error * load / (load - 1),
            "training_error": noise_error * (load - 1) / load,
            "classification_error": 0.0,
            "specialization": 1.0,
            "free_energy": noise_error * (load - 1),
            "replicon": math.nan,
            "Q": identity,
            "R": identity,
            "V": math.nan * identity,
        }

    def _average_replicates(self, rows: list[Row]) -> Variables:
        """Compute the means of `rows` and their standard errors, as one point; NaN if there are no rows."""
        variables = {}
        for name in _SCALAR_NAMES + _MATRIX_NAMES:
            shape = (self.ensemble.K,) * 2 if name in _MATRIX_NAMES else ()
            samples = np.array([row[name] for row in rows]) if rows else np.full((2, *shape), np.nan)
            variables[name], variables[f"{name}_sem"] = compute_mean_and_sem(samples[None], axis=1)
        return variables | {"stable": ~(variables["replicon"] <= 0) & bool(rows)}
