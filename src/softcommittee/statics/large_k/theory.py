"""The large-K theory's implementation of `EquilibriumTheory`."""

import math
from functools import cached_property

import numpy as np

from ...model.ensemble import MATCHED_LABEL_SCALE
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress
from ..roots import Point
from ..theory import EquilibriumTheory, Variables, expand_by_mask
from .branches import find_spinodal, tabulate_constrained, tabulate_specialized
from .lines import TransitionLines, tabulate_lines
from .observables import Observables
from .saddle import RegressionProblem
from .series import H_AT_ONE

# γ0. For a wide network sign(τ) acts as ρτ plus noise ργ0, with ρ = λ/λ0.
SIGN_NOISE = math.sqrt(math.pi / 6 - 1 / 3)
_RESIDUAL_TOLERANCE = 1e-7
# A smaller noise variance or temperature is treated as 0, since 1 - Δ would underflow.
_MIN_DISORDER = 1e-100


class LargeKTheory(EquilibriumTheory):
    """Infinitely many erf units, replica-symmetric or with one step of breaking."""

    points_per_job = 512

    @cached_property
    def problem(self) -> RegressionProblem:
        """The regression problem that is equivalent to the ensemble."""
        ensemble, signal, noise = self.ensemble, 1.0, self.ensemble.noise
        if ensemble.classifies:
            signal = ensemble.label_size / MATCHED_LABEL_SCALE
            noise = signal * SIGN_NOISE
        min_squared_error, temperature = (1 - signal) ** 2 * H_AT_ONE + noise**2, ensemble.temperature
        return RegressionProblem(
            signal,
            min_squared_error * (min_squared_error > _MIN_DISORDER),
            temperature * (temperature > _MIN_DISORDER),
            self.ansatz == "1rsb",
        )

    @cached_property
    def spinodal(self) -> Point:
        """-ln(1 - Δ) and the load at which the specialized branch begins."""
        point = Point(*find_spinodal(self.problem))
        if not math.isfinite(point.value):
            raise ComputationError(f"The search for the spinodal of {self.ensemble!r} did not converge.")
        return point

    def solve_specialized(self, loads: Array, progress: Progress) -> Variables:
        exists = loads >= self.spinodal.value
        loads = loads[exists]
        gaps, rows = np.empty(len(loads)), np.empty((len(loads), len(Observables._fields)))
        tabulate_specialized(self.problem, self.spinodal, loads, gaps, rows)
        return expand_by_mask(exists, self._build_variables(loads, gaps, rows))

    def solve_constrained(self, loads: Array, specializations: Array, progress: Progress) -> Variables:
        gaps, rows = 1 - specializations, np.empty((len(loads), len(Observables._fields)))
        tabulate_constrained(self.problem, loads, gaps, rows)
        return self._build_variables(loads, gaps, rows)

    def find_lines(self) -> dict[str, float]:
        row = np.empty(len(TransitionLines._fields))
        tabulate_lines(self.problem, self.spinodal, row)
        lines = dict(zip(TransitionLines._fields, row.tolist(), strict=True))
        if failed := [name for name, value in lines.items() if math.isnan(value)]:
            raise ComputationError(f"The search for `{failed[0]}` of {self.ensemble!r} did not converge.")
        return {name: value if math.isfinite(value) else math.nan for name, value in lines.items()}

    def _build_variables(self, loads: Array, gaps: Array, rows: Array) -> Variables:
        """Convert `rows` (points, `Observables`) to result variables, and raise if any has not converged."""
        variables = dict(zip(Observables._fields, rows.T, strict=True))
        is_solved = (variables.pop("residual") < _RESIDUAL_TOLERANCE) & np.isfinite(variables["free_energy"])
        if not is_solved.all():
            raise ComputationError(
                f"The saddle-point equations of {self.ensemble!r} did not converge at "
                f"`examples_per_weight` = {loads[~is_solved][0]}."
            )
        signal = self.problem.signal
        covariance_deficit = variables.pop("covariance_deficit")
        # The two outputs are jointly Gaussian, so their signs differ with probability (their angle)/π.
        covariance = H_AT_ONE - covariance_deficit + signal / np.pi
        determinant = H_AT_ONE * (1 - signal) ** 2 / np.pi + covariance_deficit * (
            2 * (H_AT_ONE + signal / np.pi) - covariance_deficit
        )
        generalization_error = variables["test_error"] if self.ensemble.classifies else covariance_deficit
        replicon = np.minimum(variables["replicon0"], variables["replicon1"])
        return {
            "generalization_error": generalization_error,
            "test_error": variables.pop("test_error"),
            "training_error": variables.pop("training_error"),
            "classification_error": np.arctan2(np.sqrt(determinant), covariance) / np.pi,
            "specialization": 1 - gaps,
            **variables,
            "R_hat": signal - 1 + gaps,
            "Q_hat": np.full_like(gaps, signal**2 - 1),
            "broken": ~np.isnan(variables["m"]),
            # Trained classifiers leave the site-symmetric saddle point, whatever its replicons.
            "stable": (replicon > -_RESIDUAL_TOLERANCE) & (not self.ensemble.classifies),
        }
