"""Xiong and Saad's claims about the errors at t = 1000. Their E_g is `test_error`."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import curve_fit

from ..fits import fit_power_law
from .claims import AGREEMENT_TOLERANCE, Claim, evaluate_numeric_claim, format_estimate, format_values
from .experiments import ExperimentResults
from .xiong_saad import (
    EXACT_THEORY,
    PAPER_THEORY,
    SIMULATION,
    SPECIALIZED_ALPHAS,
    compute_excess_error,
    compute_final_errors,
    list_computed_methods,
)

_METHOD_PREFIXES = {PAPER_THEORY: "", EXACT_THEORY: "exact: ", SIMULATION: "simulation: "}


class _ValueWithSem(NamedTuple):
    value: float
    sem: float


def _compute_theory_and_simulation(results: ExperimentResults, preset: str) -> list[xr.Dataset]:
    """Compute the final errors of the paper's theory and of the simulation."""
    return [compute_final_errors(results[f"{preset}-{method}"]) for method in (PAPER_THEORY, SIMULATION)]


def _evaluate_agreement_over_alpha(
    theory: xr.Dataset, simulation: xr.Dataset, statement_suffix: str
) -> Claim:
    """Test that E_g agrees at the largest alpha, and better than at the worse of the two smallest."""
    deviations = abs(theory.test_error / simulation.test_error - 1)
    return Claim(
        f"Theory agrees with simulation, and less well at small α{statement_suffix}",
        "yes",
        f"E_g off by {format_values(deviations, '.1%')} at α = {format_values(deviations.alpha)}",
        bool(deviations[-1] < min(deviations[:2].max(), AGREEMENT_TOLERANCE)),
    )


def _evaluate_alpha_exponent(
    statement: str, paper_value: float, paper_sem: float, excess: xr.Dataset, comment: str
) -> Claim:
    """Fit excess ∝ alpha^(-p) where the excess is positive, and compare p with `paper_value`."""
    fit = fit_power_law(excess.excess.where(excess.excess > 0), "alpha", excess.excess_sem)
    return evaluate_numeric_claim(
        statement, paper_value, -fit.exponent, comment, sem=fit.exponent_sem, paper_sem=paper_sem
    )


def _compute_excess_ratio(numerator: xr.Dataset, denominator: xr.Dataset) -> _ValueWithSem:
    """Compute the ratio of two excess errors, each summed over alpha, propagating independent errors."""
    ratio = float(numerator.excess.sum()) / float(denominator.excess.sum())
    relative_sems = [
        math.hypot(*term.excess_sem) / float(term.excess.sum()) for term in (numerator, denominator)
    ]
    return _ValueWithSem(ratio, abs(ratio) * math.hypot(*relative_sems))


def _format_by_method(estimates: Mapping[str, _ValueWithSem]) -> str:
    return "; ".join(
        _METHOD_PREFIXES[method] + format_estimate(*estimate) for method, estimate in estimates.items()
    )


def evaluate_fig3b_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the final errors of two students with three teachers."""
    theory, simulation = _compute_theory_and_simulation(results, "fig3b")
    limit = float(compute_final_errors(results["fig3b-fresh"]).test_error[0])
    test_error, training_error = theory.test_error, theory.training_error
    return [
        _evaluate_agreement_over_alpha(theory, simulation, ""),
        Claim(
            "Both errors tend to their common value at α = ∞",
            "yes",
            f"{float(test_error[-1]):.4g} and {float(training_error[-1]):.4g} "
            f"at α = {float(theory.alpha[-1]):g}, towards {limit:.4g}",
            all(bool((abs(error - limit).diff("alpha") < 0).all()) for error in (test_error, training_error)),
        ),
    ]


def evaluate_fig6_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the final errors against alpha, at two noise levels."""
    theory, simulation = _compute_theory_and_simulation(results, "fig6")
    generalization_gap = (theory.test_error - theory.training_error).sel(alpha=20)
    noise_effect = theory.test_error.diff("noise")[0].sel(alpha=SPECIALIZED_ALPHAS)
    excesses = {
        method: compute_excess_error(results, "fig6", method)
        for method in list_computed_methods(results, "fig6")
    }
    excess_ratios = {
        method: _compute_excess_ratio(excess.sel(noise=0.3), excess.sel(noise=0.1))
        for method, excess in excesses.items()
    }
    error_ratio = (theory.test_error.sel(noise=0.3) / theory.test_error.sel(noise=0.1))[-1]
    return [
        _evaluate_agreement_over_alpha(theory.sel(noise=0.3), simulation.sel(noise=0.3), " (σ = 0.3)"),
        Claim(
            "E_g - E_t grows with the noise (α = 20)",
            "yes",
            format_values(generalization_gap),
            bool(generalization_gap[1] > generalization_gap[0]),
        ),
        Claim(
            "The difference in E_g between the two noises falls with α",
            "yes",
            f"{format_values(noise_effect)} at α = {format_values(noise_effect.alpha)}",
            bool((noise_effect.diff("alpha") < 0).all()),
        ),
        _evaluate_alpha_exponent(
            "Power of 1/α in ΔE_g at σ = 0.1, in theory",
            1.0,
            0.1,
            excesses[PAPER_THEORY].sel(noise=0.1),
            "1/α is only the leading term.",
        ),
        _evaluate_alpha_exponent("The same in simulation", 0.9, 0.3, excesses[SIMULATION].sel(noise=0.1), ""),
        evaluate_numeric_claim(
            "Ratio of ΔE_g at σ = 0.3 and 0.1",
            9,
            excess_ratios[PAPER_THEORY].value,
            f"ΔE_g grows faster than σ². The ratio of E_g itself is {float(error_ratio):.2g}.",
        )._replace(ours=_format_by_method(excess_ratios)),
    ]


def _fit_noise_power_law(error: xr.DataArray) -> tuple[_ValueWithSem, _ValueWithSem]:
    """Fit error = a·noise^b by least squares on a linear scale, and return the prefactor a and exponent b."""
    parameters, covariance = curve_fit(lambda noise, a, b: a * noise**b, error.noise, error, p0=(1, 2))
    prefactor, exponent = map(_ValueWithSem, parameters, np.sqrt(covariance.diagonal()), strict=True)
    return prefactor, exponent


def evaluate_fig7_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the published power laws of the final errors against the noise."""
    theory, simulation = _compute_theory_and_simulation(results, "fig7")
    transient_comment = (
        "The paper does not list its noises. The largest weighs most, and has not settled at t = 1000."
    )
    published_fits = [
        ("E_g in theory", theory.test_error, 1.06, 2.14, 0.01, transient_comment),
        ("E_g in simulation", simulation.test_error, 0.94, 2.082, 0.008, transient_comment),
        ("E_t in theory", theory.training_error, 0.63, 1.957, 0.005, ""),
        ("E_t in simulation", simulation.training_error, 0.64602, 1.968, 0.003, ""),
    ]
    claims = []
    for label, error, paper_prefactor, paper_exponent, paper_sem, comment in published_fits:
        prefactor, exponent = _fit_noise_power_law(error)
        claims += [
            evaluate_numeric_claim(
                f"Power of σ in {label}",
                paper_exponent,
                exponent.value,
                comment,
                sem=exponent.sem,
                paper_sem=paper_sem,
            ),
            evaluate_numeric_claim(
                f"Prefactor of {label}", paper_prefactor, prefactor.value, sem=prefactor.sem
            ),
        ]
    slopes = [fit_power_law(simulation[name], "noise").exponent for name in ("test_error", "training_error")]
    is_quadratic = all(math.isclose(slope, 2, rel_tol=AGREEMENT_TOLERANCE) for slope in slopes)
    return [
        *claims,
        Claim(
            "Both errors go about as σ²",
            "yes",
            f"log-log slopes {format_values(slopes)} in simulation",
            is_quadratic,
        ),
    ]


def evaluate_fig8b_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the effect of weight decay on the final E_g."""
    finals = {
        method: compute_final_errors(results[f"fig8b-{method}"])
        for method in list_computed_methods(results, "fig8b")
    }
    reductions = {method: -final.test_error.diff("weight_decay")[0] for method, final in finals.items()}
    reductions_at_alpha_20 = {
        method: _ValueWithSem(
            float(reductions[method].sel(alpha=20)), math.hypot(*final.test_error_sem.sel(alpha=20))
        )
        for method, final in finals.items()
    }
    without_decay, with_decay = compute_final_errors(
        results["fig8b-fresh"]
    ).generalization_error.values.ravel()
    return [
        Claim(
            "γ = 0.005 lowers the final E_g at every α shown",
            "yes",
            f"at α = 20 by {_format_by_method(reductions_at_alpha_20)}",
            bool((reductions[PAPER_THEORY] > 0).all()),
        ),
        Claim(
            "At α = ∞ decay always raises the final E_g, so above some α it hurts",
            "yes",
            f"E_g - σ²/2 = {format_estimate(with_decay)} with decay, "
            f"{format_estimate(without_decay)} without",
            bool(with_decay > without_decay),
            "At this constant learning rate the noise lengthens the weights, and a little decay undoes that.",
        ),
        *(
            _evaluate_alpha_exponent(
                f"Power of 1/α in ΔE_g at γ = {weight_decay}, in {label}",
                1,
                0.1,
                compute_excess_error(results, "fig8b", method).sel(weight_decay=weight_decay),
                "We read this as 1.0 ± 0.1, as in Fig. 6.",
            )._replace(paper="about 1")
            for weight_decay in (0, 0.005)
            for label, method in (("theory", PAPER_THEORY), ("simulation", SIMULATION))
        ),
    ]
