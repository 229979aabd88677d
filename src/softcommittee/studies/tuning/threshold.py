"""The size `alpha` of the training set above which a given weight decay raises the generalization error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...dynamics.method import Method
from ...dynamics.prediction import prepare_prediction
from ...model.results import build_attributes
from ...model.scenario import Scenario
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError, InputError
from ...runtime.progress import Progress
from ...runtime.validation import Positive, validate_argument
from ...storage.destinations import PathLike
from .bounds import parse_bounds
from .objective import Objective, Score, compute_log_errors

_SCAN_POINT_COUNT, _REFINEMENT_POINT_COUNT = 6, 3
# The effect of the decay is significant from this many standard errors.
_MIN_Z_SCORE = 2.5
_MIN_LOG_BRACKET_WIDTH = 1e-3


class LogRatios(NamedTuple):
    """log(error with decay / error without) and its standard error, at ascending `alphas`; all (alpha,)."""

    alphas: Array
    values: Array
    sems: Array


class Crossing(NamedTuple):
    """The `alpha` at which the log ratio becomes positive; or inf or NaN, with the reason in `note`."""

    alpha: float
    sem: float = math.nan
    note: str = ""


def decay_threshold(
    scenario: Scenario,
    alpha: tuple[float, float],
    time: float,
    method: str | Method | None = None,
    accuracy: float | None = None,
    seed: int = 0,
    store: PathLike | None = None,
    executor: Any = None,
    progress: Progress | None = None,
    *,
    workers: int | None = None,
) -> xr.Dataset:
    """Find the `alpha` above which the scenario's `weight_decay` raises the generalization error at `time`.

    Parameters
    ----------
    scenario
        The problem, with a nonzero `weight_decay`.
    alpha
        The bounds (lowest, highest) of the search.
    time
        The time at which the errors are compared.
    method, accuracy, seed
        As in `predict`.
    store, executor, workers
        As in `sweep`.
    progress
        Called with the fraction done.

    Returns
    -------
    `threshold` and `threshold_sem`; and over the `alpha` that were evaluated, the errors `with_decay` and
    `without_decay` and their `ratio`, each with its `_sem`. The threshold is inf if the decay does not
    significantly raise the error above the last alpha at which it lowers it, and NaN if it never lowers it.
    The attribute `note` then states which.
    """
    scenario = validate_argument("scenario", scenario, Scenario)
    low, high = parse_bounds("alpha", alpha)
    times = np.array([validate_argument("time", time, Positive)])
    if scenario.schedule("weight_decay").constant == 0:
        raise InputError("`weight_decay` is 0, so there is no decay to judge. Set it in the scenario.")
    options: dict[str, Any] = {"method": method, "accuracy": accuracy, "seed": seed}
    objective = Objective(scenario, options, store, executor, workers, progress)
    theory, task = prepare_prediction(scenario.replace(alpha=low), times, **options)

    scan = _DecayScan(objective, times)
    crossing = find_crossing(scan.evaluate_alphas, low, high)
    objective.progress(1.0)
    ratios = scan.compute_log_ratios()
    columns: dict[str, Any] = {}
    for name, scores in {"with_decay": scan.with_decay, "without_decay": scan.without_decay}.items():
        columns[name] = [scores[value].error for value in ratios.alphas]
        columns[f"{name}_sem"] = [scores[value].sem for value in ratios.alphas]
    columns |= {"ratio": np.exp(ratios.values), "ratio_sem": ratios.sems * np.exp(ratios.values)}
    return xr.Dataset(
        {"threshold": crossing.alpha, "threshold_sem": crossing.sem}
        | {name: ("alpha", column) for name, column in columns.items()},
        {"alpha": ratios.alphas},
        build_attributes("threshold", scenario, theory.name, seed, accuracy=task.accuracy, time=times.item())
        | ({"note": crossing.note} if crossing.note else {}),
    )


class _DecayScan:
    """The scores `with_decay` and `without_decay`, at each alpha at which both solves have succeeded."""

    def __init__(self, objective: Objective, times: Array) -> None:
        self._objective, self._times = objective, times
        self.with_decay: dict[float, Score] = {}
        self.without_decay: dict[float, Score] = {}

    def evaluate_alphas(self, alphas: Array) -> LogRatios:
        """Solve at those `alphas` that are new, and return the log ratios at all alphas so far."""
        new_alphas = [
            alpha for alpha in alphas.tolist() if not np.isclose(alpha, list(self.with_decay), 1e-9, 0).any()
        ]
        variants = [
            {"alpha": alpha, **decay} for alpha in new_alphas for decay in ({}, {"weight_decay": 0.0})
        ]
        scores = self._objective.score_variants(variants, self._times) if variants else []
        for alpha, with_decay, without_decay in zip(new_alphas, scores[::2], scores[1::2], strict=True):
            if not (with_decay.failure or without_decay.failure):
                self.with_decay[alpha], self.without_decay[alpha] = with_decay, without_decay
        if not self.with_decay:
            reason = next(score.failure for score in scores if score.failure)
            raise ComputationError(f"At no `alpha` do the runs with and without decay both succeed. {reason}")
        return self.compute_log_ratios()

    def compute_log_ratios(self) -> LogRatios:
        """Compute the log ratios from the recorded scores, whose errors are independent."""
        alphas = sorted(self.with_decay)
        logs, sems = compute_log_errors([self.with_decay[alpha] for alpha in alphas])
        baseline_logs, baseline_sems = compute_log_errors([self.without_decay[alpha] for alpha in alphas])
        return LogRatios(np.array(alphas), logs - baseline_logs, np.hypot(sems, baseline_sems))


def find_crossing(evaluate_alphas: Callable[[Array], LogRatios], low: float, high: float) -> Crossing:
    """Bracket the last change of the log ratio from negative to positive in [low, high], and fit its root.

    The bracket is narrowed as far as the noise allows. `evaluate_alphas` adds points, and returns all so far.
    """
    new_alphas, width = np.geomspace(low, high, _SCAN_POINT_COUNT), math.inf
    while True:
        ratios = evaluate_alphas(new_alphas)
        alphas, margins = ratios.alphas, _MIN_Z_SCORE * ratios.sems
        negative_alphas = alphas[ratios.values < -margins]
        if negative_alphas.size == 0:
            note = f"This decay does not significantly lower the error at any alpha from {low:g} to {high:g}."
            return Crossing(math.nan, note=note)
        lower = negative_alphas[-1]
        positive_alphas = alphas[(ratios.values > margins) & (alphas > lower)]
        if positive_alphas.size == 0:
            note = (
                f"This decay lowers the error at alpha = {lower:.4g}, and does not significantly raise it "
                f"from there to {alphas[-1]:g}."
            )
            return Crossing(math.inf, note=note)
        upper = positive_alphas[0]
        previous_width, width = width, math.log(upper / lower)
        if width < _MIN_LOG_BRACKET_WIDTH or width > 0.45 * previous_width:
            return _fit_root(ratios, lower, upper)
        new_alphas = np.geomspace(lower, upper, _REFINEMENT_POINT_COUNT + 2)[1:-1]


def _fit_root(ratios: LogRatios, lower: float, upper: float) -> Crossing:
    """Find the root of a weighted fit to the log ratios in the bracket [lower, upper].

    The fit is linear in 1/alpha, as are the leading corrections for a finite training set.
    """
    in_bracket = (ratios.alphas >= lower) & (ratios.alphas <= upper)
    origin = 1 / math.sqrt(lower * upper)
    x, y, weights = (
        1 / ratios.alphas[in_bracket] - origin,
        ratios.values[in_bracket],
        1 / ratios.sems[in_bracket],
    )
    pseudoinverse = np.linalg.pinv(np.vander(x, 2) * weights[:, None])
    slope, intercept = pseudoinverse @ (y * weights)
    reduced_chi_square = np.square((y - intercept - slope * x) * weights).sum() / max(len(x) - 2, 1)
    root = float(np.clip(-intercept / slope, x[-1], x[0]))
    root_sem = np.linalg.norm(np.array([root, 1.0]) @ pseudoinverse) / abs(slope)
    threshold = 1 / (root + origin)
    return Crossing(threshold, float(root_sem * math.sqrt(max(reduced_chi_square, 1)) * threshold**2))
