"""The reasons why a theory and a simulation of one scenario can disagree, each with its remedy."""

import re
from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy.spatial.distance import pdist
from scipy.special import stdtrit

from ..dynamics.methods import METHODS
from ..model.components import Components
from ..model.results import read_scenario, read_settings
from ..model.scenario import Scenario
from ..model.symmetry import classify_pairs, compute_asymmetries, find_identical_students
from ..model.user_code import Omitted
from .unit_matching import FLUCTUATION_FACTOR

_MAX_DEVIATION_SEMS = 5
# The errors of a simulation level off below this, from the rounding of its weights.
_MIN_DIFFERENCE = 1e-12
# A ratio that the theory takes to 0 is reported from the first value, or the second if a deviation is large.
_MAX_RATIO, _MAX_RATIO_IF_DEVIATING = 0.1, 0.01


def collect_notes(
    comparison: xr.Dataset, runs: xr.Dataset, shares_start: bool, is_extrapolated: bool
) -> list[str]:
    """List any large deviation in `comparison`, then each cause of disagreement that applies.

    `shares_start` is whether every trial starts at the theory's overlaps, and `is_extrapolated` whether the
    theory is a result of `extrapolate`.
    """
    scenario, method = read_scenario(comparison), comparison.attrs["method"]
    components = Components(scenario)
    dimension, end_time = read_settings(runs)["dimension"], float(comparison.time.max())
    deviation = _describe_large_deviation(comparison, runs.sizes["trial"], dimension)
    deviates = deviation is not None
    max_ratio = _MAX_RATIO_IF_DEVIATING if deviates else _MAX_RATIO
    ratios = sorted(_compute_finite_size_ratios(components, dimension, end_time), reverse=True)
    causes = [note for ratio, note in ratios if ratio >= max_ratio]
    if deviates and not is_extrapolated and (note := _describe_approximation(method)):
        causes.insert(0, note)
    if not shares_start:
        causes.append(
            "The trials start from random weights, and the theory from `Q0` and `R0`, so they can differ. "
            'Use `start="exact"`, or follow one trial with `starting_at`.'
        )
    elif note := _describe_weak_asymmetry(scenario, runs, dimension, deviates):
        causes.append(note)
    if note := _describe_broken_symmetry(components, comparison, runs, dimension, deviates):
        causes.append(note)
    if deviation is None:
        return causes
    default_cause = (
        f"The theory is for N → ∞, and `dimension` is {dimension}. Raise `dimension`, or `extrapolate` a "
        "sweep over it. If the difference remains, lower the theory's `accuracy` value."
    )
    return [deviation, *(causes or [default_cause])]


def _describe_approximation(method: str) -> str | None:
    """Describe a `method` that is not known to be exact. A result records only the method's name."""
    if method not in METHODS:
        return (
            f"`{method}` is not built in, and may be an approximation. Omit `method` to use the exact theory."
        )
    if METHODS[method].exact:
        return None
    return f"`{method}` is an approximation. Omit `method` to use the exact theory."


def _describe_large_deviation(comparison: xr.Dataset, trial_count: int, dimension: int) -> str | None:
    """Describe the largest deviation that the variance of `trial_count` trials does not explain."""
    # Few trials can underestimate their variance, so the limit is a quantile of Student's t distribution.
    limit = max(_MAX_DEVIATION_SEMS, stdtrit(max(trial_count - 1, 1), 1 - 5e-4))
    largest, description = 0.0, None
    for name, variable in comparison.items():
        theory, simulation, deviation = (
            variable.sel(statistic=statistic)
            .transpose("time", ...)
            .values.reshape(variable.sizes["time"], -1)
            for statistic in ("theory", "simulation", "deviation")
        )
        difference, deviation = np.abs(theory - simulation), np.abs(deviation)
        magnitude = np.maximum(np.abs(theory), np.abs(simulation)).max(axis=1, keepdims=True)
        # Below that limit, or with one trial, a difference counts if it exceeds fluctuations of order 1/√N.
        exceeds_fluctuations = difference > _MAX_DEVIATION_SEMS * magnitude / np.sqrt(dimension)
        is_large = (deviation > limit) | (exceeds_fluctuations & ~(deviation <= _MAX_DEVIATION_SEMS))
        scores = np.where(is_large & (difference > _MIN_DIFFERENCE), np.fmax(deviation, 1), 0)
        index = np.unravel_index(scores.argmax(), scores.shape)
        if scores[index] > largest:
            largest = scores[index]
            distance = f", {deviation[index]:.0f} standard errors apart" if trial_count > 1 else ""
            description = (
                f"At time {variable.time.values[index[0]]:g}, `{name}` is {theory[index]:.4g} in "
                f"`{comparison.attrs['method']}` and {simulation[index]:.4g} in the simulation{distance}."
            )
    return description


def _get_data_description(scenario: Scenario) -> str:
    """Get the text, with the shape, that a result records in place of a data matrix; "" for other inputs."""
    return scenario.inputs.omitted if isinstance(scenario.inputs, Omitted) else ""


def _compute_finite_size_ratios(
    components: Components, N: int, end_time: float
) -> Iterator[tuple[float, str]]:
    """Yield each ratio that the theory takes to 0, with the note that applies if it is large."""
    scenario = components.scenario
    unit_count, data_description = scenario.K + scenario.M, _get_data_description(scenario)
    remedy = "Use data with more columns" if data_description else "Raise `dimension`"
    note = (
        f"The theory needs far fewer units than inputs; `students` + `teachers` is {unit_count} at N = {N}."
    )
    yield unit_count / N, f"{note} {remedy}."
    if scenario.batch > 1:
        alternative = (
            "" if scenario.fresh_examples else ", or state it as `batch_fraction`, which `dmft` solves"
        )
        note = f"The theory needs `batch` far below N; got {scenario.batch} at N = {N}."
        yield scenario.batch / N, f"{note} {remedy}, or lower `batch`{alternative}."
    if scenario.alpha < 1:
        set_size = max(components.sampling.compute_set_size(N), 1)
        note = (
            f"The theory needs a large training set; `alpha` = {scenario.alpha:g} gives {set_size} examples."
        )
        yield unit_count / set_size, f"{note} {remedy}."
    if not data_description:
        inputs = components.inputs
        eigenvalues, mode_count = inputs.eigenvalues(N), len(inputs.eigenvalues())
        second_moment = np.mean(eigenvalues**2)
        if second_moment > 1.5:
            note = (
                f"A few eigenvalues of `inputs` dominate: the effective dimension (Σλ)²/Σλ² is "
                f"{N / second_moment:.3g} at N = {N}, and the theory needs it to be large."
            )
            yield unit_count * second_moment / N, f"{note} Raise `dimension` to many times {mode_count}."
        note = f"The {mode_count} eigenvalues of `inputs` get unequal fractions of N = {N}."
        mismatch = abs(second_moment / np.mean(inputs.eigenvalues() ** 2) - 1)
        yield mismatch, f"{note} Set `dimension` to a multiple of {mode_count}."
    elif shape := re.search(r"(\d+)×", data_description):
        row_count = int(shape[1])
        note = (
            "The theory replaces the data matrix by Gaussian inputs with its spectrum, which fails if its "
            "projections are not Gaussian or a few eigenvalues dominate."
        )
        yield _MAX_RATIO_IF_DEVIATING, f"{note} Whiten the data, or rely on `simulate`."
        if scenario.fresh_examples:
            note = (
                f"The theory assumes fresh examples, but each trial draws {end_time * N:.0f} from a data "
                f"matrix of {row_count} rows, so they repeat."
            )
            yield min(end_time, 1) * N / row_count, f"{note} Give a finite `alpha`, or use more rows."


def _describe_weak_asymmetry(scenario: Scenario, runs: xr.Dataset, N: int, deviates: bool) -> str | None:
    """Describe a start whose asymmetry is below the fluctuations of a finite network."""
    Q0, R0, _ = scenario.overlaps()
    # Fluctuations cannot separate identical students, and have no effect on networks that have not moved.
    if not find_identical_students(Q0, scenario.output_weights()[0]).any():
        return None
    if "Q" in runs and runs.sizes["i"] == len(Q0) and np.allclose(runs.Q.transpose(..., "i", "k"), Q0):
        return None
    # The weakest sets the time to leave the last plateau. With a single unit there is none.
    asymmetry = min(compute_asymmetries(scenario), default=np.inf)
    if deviates and scenario.K != scenario.M:
        # The wider network's surplus units also have to separate from each other.
        distances = pdist(R0 if scenario.K > scenario.M else R0.T, "chebyshev")
        asymmetry = distances[distances > 0].min(initial=asymmetry)
    asymmetry, fluctuation = round(asymmetry, 12), FLUCTUATION_FACTOR / np.sqrt(N)
    if asymmetry >= fluctuation:
        return None
    return (
        f"The initial asymmetry of R0, {asymmetry:.2g}, is below 3/√N = {fluctuation:.2g}. Chance then "
        "decides when each trial leaves the plateau, usually sooner than the theory does, and the two need "
        "not agree from there on. Increase the differences between the units in `R0`, or raise `dimension`."
    )


def _describe_broken_symmetry(
    components: Components, comparison: xr.Dataset, runs: xr.Dataset, N: int, deviates: bool
) -> str | None:
    """Describe overlaps that a symmetry of the start keeps equal or zero in the theory, but not in trials."""
    scenario = components.scenario
    K, start = scenario.K, components.initial_moments
    if "Q" not in runs or "R" not in comparison or comparison.R.shape[1:3] != start.R.shape:
        return None
    # A transient difference between units is reported only if it may explain a large deviation.
    times = comparison.time.values if deviates else comparison.time.values[-1:]
    Q, R = (runs[name].sel(time=times).transpose("trial", "time", "i", ...).values for name in "QR")
    classes = classify_pairs(start.build_covariance(), np.concatenate(scenario.output_weights()), K)[:K]
    stays_zero = (start.R == 0) & (np.abs(comparison.R.sel(statistic="theory").values) < 1e-14).all(axis=0)
    student_length = np.sqrt(np.maximum(Q.max(axis=(2, 3)), 1e-300))
    Q_scale, R_scale = student_length**2, student_length * np.sqrt(max(start.T.max(), 1e-300))
    spreads = [np.zeros(Q.shape[:2])]
    for values, labels, scale in zip(
        (Q, R), (classes[:, :K], classes[:, K:]), (Q_scale, R_scale), strict=True
    ):
        distinct, counts = np.unique(labels, return_counts=True)
        spreads += [values[..., labels == label].std(axis=-1) / scale for label in distinct[counts > 1]]
    if stays_zero.any():
        spreads.append(np.sqrt(np.square(R[..., stays_zero]).mean(axis=-1)) / R_scale)
    # Dominant eigenvalues lower the effective dimension, and so raise the fluctuations.
    eigenvalues = np.ones(1) if _get_data_description(scenario) else components.inputs.eigenvalues(N)
    fluctuation = (2 if deviates else FLUCTUATION_FACTOR) * np.sqrt(np.mean(eigenvalues**2) / N)
    is_broken = np.mean(spreads, axis=1).max(axis=0) > fluctuation
    if not is_broken.any():
        return None
    return (
        f"The start has a symmetry that the theory keeps and that the trials broke by time "
        f"{times[is_broken.argmax()]:g}, so the two need not agree from there on. Give `R0` rows that all "
        "differ, columns that all differ, and no row of zeros."
    )
