"""Xiong and Saad's claims about errors against time. Their E_g is `test_error`, and γ is `weight_decay`."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...model.statistics import average_over_trials
from ..fits import fit_exponential
from ..summaries.plateau import compute_specialization
from ..summaries.run import summarize
from .claims import AGREEMENT_TOLERANCE, Claim, evaluate_numeric_claim, format_values
from .experiments import ExperimentResults, select_point
from .xiong_saad import DECAY_WINDOW, EXACT_THEORY, METHODS, PAPER_THEORY, SIMULATION

_ERROR_NAMES = ("test_error", "training_error")
_RANDOM_ESCAPE_COMMENT = (
    "The start's asymmetry is below 1/√N, so chance decides when each trial leaves the plateau."
)
_LATE_TRIAL_COMMENT = "The mean is led by whichever trial left the plateau last."
# A network counts as specialized above this `specialization`.
_SPECIALIZATION_THRESHOLD = 0.5


class _PublishedDecayFit(NamedTuple):
    """A fit of prefactor·exp(-rate·t) to `variable` of the experiment `fig2-<suffix>`."""

    label: str
    suffix: str
    variable: str
    prefactor: float
    rate: float
    rate_sem: float = 0
    prefactor_comment: str = ""


_PUBLISHED_DECAY_FITS = (
    _PublishedDecayFit("E_g in theory", PAPER_THEORY, "test_error", 60.88, 0.02759),
    _PublishedDecayFit(
        "E_t in theory", PAPER_THEORY, "training_error", 181.08, 0.03116, 0, "It is sensitive to the start."
    ),
    _PublishedDecayFit(
        "E_g in simulation", SIMULATION, "test_error", 151.34, 0.029, 0.001, _LATE_TRIAL_COMMENT
    ),
    _PublishedDecayFit(
        "E_t in simulation", SIMULATION, "training_error", 97.65, 0.031, 0.001, _LATE_TRIAL_COMMENT
    ),
    _PublishedDecayFit(
        "E_g at α = ∞",
        "fresh",
        "test_error",
        224.51,
        0.044144,
        0,
        "It is set by the start, which is misstated.",
    ),
)


def _compute_mean_error(result: xr.Dataset, name: str = "test_error") -> xr.DataArray:
    """Compute the mean of the error `name` over trials, if the result has any."""
    return (average_over_trials(result[[name]]) if "trial" in result.dims else result)[name]


def _compute_relative_deviation(
    results: ExperimentResults, preset: str, method: str, name: str = "test_error", **selection: float
) -> xr.DataArray:
    """Compute |theory - simulation| at each time, divided by the simulation's mean over time."""
    theory, simulation = (
        _compute_mean_error(select_point(results[f"{preset}-{suffix}"], **selection), name)
        for suffix in (method, SIMULATION)
    )
    return abs(theory - simulation) / simulation.mean()


def _evaluate_agreement(
    results: ExperimentResults, preset: str, case: str, comment: str, **selection: float
) -> Claim:
    """Test that the paper's theory matches the simulation in both errors, on average over time."""
    paper_deviations, exact_deviations = (
        [
            _compute_relative_deviation(results, preset, method, name, **selection).mean()
            for name in _ERROR_NAMES
        ]
        for method in (PAPER_THEORY, EXACT_THEORY)
    )
    return Claim(
        f"Theory against simulation, {case}",
        "good",
        f"E_g, E_t off by {format_values(paper_deviations, '.1%')}; "
        f"exact: {format_values(exact_deviations, '.1%')}",
        bool(max(paper_deviations) < AGREEMENT_TOLERANCE),
        comment,
    )


def _compute_plateau_end(result: xr.Dataset) -> float:
    """Compute the time at which the mean curve leaves its plateau, or NaN if it does not."""
    return float(summarize(result, trials="mean").plateau_end)


def _format_plateau_ends(times: list[float]) -> str:
    return ", ".join("not left" if math.isnan(time) else f"{time:.0f}" for time in times)


def _compute_final_specialization(result: xr.Dataset) -> float:
    """Compute the specialization at the last time, averaged over any trials."""
    final = result.isel(time=-1)
    return float(np.mean(compute_specialization(final.R.values, final.Q.values)))


def evaluate_fig1_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the theory's accuracy and the lack of specialization at small alpha."""
    simulations = results[f"fig1-{SIMULATION}"]
    alphas = simulations.alpha.values
    deviation = _compute_relative_deviation(results, "fig1", PAPER_THEORY, alpha=2)
    early_deviation, late_deviation = float(deviation[:11].mean()), float(deviation[-11:].mean())
    specializations = [
        _compute_final_specialization(select_point(simulations, alpha=alpha)) for alpha in alphas
    ]
    comment = "The paper's theory assumes large α."
    return [
        *(_evaluate_agreement(results, "fig1", f"α = {alpha:g}", comment, alpha=alpha) for alpha in alphas),
        Claim(
            "The discrepancy grows with time (α = 2)",
            "yes",
            f"{early_deviation:.1%} in the first tenth, {late_deviation:.1%} in the last",
            late_deviation > early_deviation,
        ),
        Claim(
            "The units do not specialize at these α",
            "yes",
            f"simulated specialization {format_values(specializations, '.2f')}",
            max(specializations) < _SPECIALIZATION_THRESHOLD,
        ),
    ]


def evaluate_fig2_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the plateau, the decay after it, and finite-size effects."""
    curves = {name.removeprefix("fig2-"): select_point(result) for name, result in results.items()}
    theory_error = curves[PAPER_THEORY].test_error
    simulated_ends = [_compute_plateau_end(curves[suffix]) for suffix in ("small", "medium", SIMULATION)]
    exact_end, stated_end = (_compute_plateau_end(curves[suffix]) for suffix in (EXACT_THEORY, "stated"))
    rate, late_rate = (
        fit_exponential(theory_error.sel(time=window)).rate for window in (DECAY_WINDOW, slice(850, None))
    )
    fresh_rate = fit_exponential(curves["fresh"].test_error.sel(time=DECAY_WINDOW)).rate
    return [
        Claim(
            "The curves start from R11 = 0.001",
            "plateau over by t = 350",
            f"plateau ends at t = {_format_plateau_ends([stated_end])}",
            stated_end < DECAY_WINDOW.start,
            "The paper's fits are those of R11 = 0.01, which we use in the rest of this figure.",
        ),
        *(
            claim
            for published in _PUBLISHED_DECAY_FITS
            for claim in _evaluate_decay_fit(published, curves[published.suffix])
        ),
        Claim(
            "A unit of time is αN examples",
            "yes",
            f"E_g would decay at the rate {20 * float(rate):.3g}",
            math.isclose(20 * rate, 0.02759, rel_tol=AGREEMENT_TOLERANCE),
            "The paper's equations and its fitted rates both count N examples to a unit, as we do.",
        ),
        Claim(
            "Decay is slower than at α = ∞",
            "yes",
            f"rates {format_values([rate, fresh_rate])}",
            bool(rate < fresh_rate),
        ),
        Claim(
            "The decay stays exponential up to t = 1000",
            "yes",
            f"the theory's rate falls to {float(late_rate):.2g} by t = 850 to 1000",
            math.isclose(late_rate, rate, rel_tol=AGREEMENT_TOLERANCE),
            "The slowing belongs to the approximation. At t = 1000 it gives "
            f"E_g = {float(theory_error[-1]):.1e}, "
            f"and simulation {float(_compute_mean_error(curves[SIMULATION])[-1]):.1e}.",
        ),
        Claim(
            "Simulations approach the theory as N grows",
            "yes",
            f"plateau ends at t = {_format_plateau_ends(simulated_ends)}; "
            f"exact: {_format_plateau_ends([exact_end])}",
            abs(simulated_ends[-1] - exact_end) < abs(simulated_ends[0] - exact_end),
            _RANDOM_ESCAPE_COMMENT,
        ),
    ]


def _evaluate_decay_fit(published: _PublishedDecayFit, curve: xr.Dataset) -> list[Claim]:
    """Fit `curve` over `DECAY_WINDOW`, and compare the rate and the prefactor with Fig. 2's caption."""
    errors = curve[published.variable].sel(time=DECAY_WINDOW)
    fit, rate_comment = fit_exponential(errors), ""
    if published.suffix == SIMULATION:
        # Under another axis name, each trial is fitted separately.
        median_rate = fit_exponential(errors.rename(trial="run")).rate.median()
        rate_comment = f"{_LATE_TRIAL_COMMENT} The median trial decays at the rate {float(median_rate):.3g}."
    return [
        evaluate_numeric_claim(
            f"Decay rate of {published.label}",
            published.rate,
            fit.rate,
            rate_comment,
            sem=fit.rate_sem,
            paper_sem=published.rate_sem,
        ),
        evaluate_numeric_claim(
            f"Prefactor of {published.label}",
            published.prefactor,
            fit.amplitude,
            published.prefactor_comment,
            sem=fit.amplitude_sem,
        ),
    ]


def evaluate_fig3a_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the learning curve of two students with three teachers."""
    restricted, fresh = (
        _compute_final_specialization(select_point(results[f"fig3-{suffix}"]))
        for suffix in (PAPER_THEORY, "fresh")
    )
    return [
        _evaluate_agreement(results, "fig3", "α = 20", ""),
        Claim(
            "The students specialize, as on an infinite set",
            "yes",
            f"specialization {restricted:.2f}, and {fresh:.2f} at α = ∞",
            min(restricted, fresh) > _SPECIALIZATION_THRESHOLD,
        ),
    ]


def evaluate_fig4_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the learning curve with noisy labels."""
    deviation = _compute_relative_deviation(results, "fig4", PAPER_THEORY)
    peak_time = float(deviation.time[deviation.values.argmax()])
    simulation = select_point(results[f"fig4-{SIMULATION}"])
    peak_specialization = _compute_final_specialization(simulation.sel(time=[peak_time]))
    final_error = float(select_point(results[f"fig4-{PAPER_THEORY}"]).generalization_error[-1])
    return [
        _evaluate_agreement(results, "fig4", "σ = 0.2", _RANDOM_ESCAPE_COMMENT),
        Claim(
            "They differ most while the units specialize",
            "yes",
            f"at t = {peak_time:.0f}, where the simulated specialization is {peak_specialization:.2f}",
            AGREEMENT_TOLERANCE < peak_specialization < 1 - AGREEMENT_TOLERANCE,
        ),
        Claim(
            "Learning converges to a suboptimal solution",
            "yes",
            f"E_g - σ²/2 = {final_error:.3g} at the end",
            final_error > 1e-3,
        ),
    ]


def evaluate_fig5_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the effect of noise on the plateau, at alpha = 20 (a) and 12 (b)."""
    plateau_ends = {
        method: [
            _compute_plateau_end(select_point(results[f"fig5a-{method}"], noise=noise))
            for noise in results[f"fig5a-{SIMULATION}"].noise.values
        ]
        for method in METHODS
    }
    theory, simulation = (
        _compute_mean_error(results[f"fig5a-{method}"]) for method in (PAPER_THEORY, SIMULATION)
    )
    mean_deviations = abs(theory - simulation).mean("time")
    final_deviations = abs(theory / simulation - 1).isel(time=slice(-10, None)).mean("time")
    panel_b = results[f"fig5b-{SIMULATION}"]
    specializations = {
        noise: _compute_final_specialization(select_point(panel_b, noise=noise))
        for noise in panel_b.noise.values
    }
    return [
        Claim(
            "Noise lengthens the plateau (α = 20)",
            "yes",
            f"it ends at t = {_format_plateau_ends(plateau_ends[PAPER_THEORY])}; "
            f"exact: {_format_plateau_ends(plateau_ends[EXACT_THEORY])}; "
            f"simulation: {_format_plateau_ends(plateau_ends[SIMULATION])}",
            bool(np.all(np.diff(plateau_ends[PAPER_THEORY]) > 0)),
            _RANDOM_ESCAPE_COMMENT,
        ),
        Claim(
            "The theory is less accurate with more noise",
            "yes",
            f"E_g off by {format_values(mean_deviations, '.2g')} on average",
            bool(mean_deviations[-1] > mean_deviations[0]),
        ),
        Claim(
            "Its final E_g agrees with simulation",
            "good",
            f"off by {format_values(final_deviations, '.1%')}",
            bool(final_deviations.max() < AGREEMENT_TOLERANCE),
            "Some trials are still on the plateau at the end, and raise the mean.",
        ),
        Claim(
            "At α = 12 the symmetry does not break",
            "yes",
            f"simulated specialization {format_values(specializations.values(), '.2f')} "
            f"at σ = {format_values(panel_b.noise)}",
            max(specializations.values()) < _SPECIALIZATION_THRESHOLD,
            "With weak noise the networks do leave the plateau, in both theories too.",
        ),
        *(
            _evaluate_agreement(
                results,
                "fig5b",
                f"α = 12, σ = {noise}",
                _RANDOM_ESCAPE_COMMENT if value > _SPECIALIZATION_THRESHOLD else "",
                noise=noise,
            )
            for noise, value in specializations.items()
        ),
    ]


def evaluate_fig8a_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the effect of weight decay on the plateau."""
    finals = {method: results[f"fig8a-{method}"].isel(time=-1) for method in METHODS}
    test_error, training_error = (finals[PAPER_THEORY][name] for name in _ERROR_NAMES)

    def format_errors(name: str) -> str:
        texts = (format_values(_compute_mean_error(final, name)) for final in finals.values())
        return "{}; exact: {}; simulation: {}".format(*texts)

    return [
        Claim(
            f"On the plateau, decay lowers E_g (γ = {format_values(test_error.weight_decay)})",
            "yes",
            format_errors("test_error"),
            bool((test_error.diff("weight_decay") < 0).all()),
        ),
        Claim(
            "It raises E_t a little",
            "yes",
            format_errors("training_error"),
            bool(
                (training_error.diff("weight_decay") > 0).all()
                and training_error[-1] / training_error[0] < 1 + AGREEMENT_TOLERANCE
            ),
        ),
    ]
