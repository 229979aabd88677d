"""The experiments behind the figure of Ahr, Biehl and Urbanczik, and the claims of their text."""

import math

import numpy as np
import xarray as xr

from ...model.ensemble import Ensemble
from ...model.equilibria import LOAD
from ...model.statistics import average_over_trials
from ...simulation.equilibrium.sampling import sample
from ...statics.equilibrium import equilibrium
from ...statics.large_k.series import H_AT_ONE, SLOPE_AT_ONE
from ...statics.large_k.theory import SIGN_NOISE
from ...statics.transitions import transitions
from ..fits import fit_power_law
from .claims import Claim, evaluate_numeric_claim, format_estimate, format_values
from .experiments import Experiment, ExperimentResults, Experiments, select_point

PRINTED_PREFACTOR = math.sqrt(math.pi / 2 - 1) / math.pi**0.25
"""The prefactor of the classification error, as printed in their Eq. (14)."""

_LEFT_PANEL_LOAD = 25
_LARGE_LOADS = [1e4, 1e5, 1e6]


def build_experiments(quick: bool) -> Experiments:
    """Build the figure's experiments. The paper has no simulations, so the sampled sizes are our choice."""
    regression, classification = Ensemble(noise=SIGN_NOISE), Ensemble(task="classification")
    ansatz_sweep = {"ansatz": ["1rsb", "rs"]}
    loads = np.union1d(np.geomspace(0.05, 500, 161), np.linspace(15, 35, 161))
    sizes = {"dimension": 20, "trials": 4} if quick else {"dimension": 40, "trials": 10}
    confined_arguments = {LOAD: _LEFT_PANEL_LOAD, "specialization": np.linspace(0, 0.95, 191)}
    asymptote_arguments = {LOAD: _LARGE_LOADS, "branch": "specialized"}
    return {
        "confined": Experiment(equilibrium, regression, ansatz_sweep, confined_arguments),
        "branches": Experiment(equilibrium, regression, ansatz_sweep, {LOAD: loads, "branch": "all"}),
        "lines": Experiment(transitions, regression, {"noise": [0, 0.2, SIGN_NOISE, 1, 3]}, {}),
        "asymptote": Experiment(equilibrium, regression, {"ansatz": ["1rsb"]}, asymptote_arguments),
        "classifier-asymptote": Experiment(
            equilibrium, classification, {"ansatz": ["1rsb"]}, asymptote_arguments
        ),
        "networks": Experiment(
            sample, regression, {"units": [5]}, {LOAD: [0.1, 0.3, 1, 3, 10, 30, 100, 300], **sizes}
        ),
        "classifiers": Experiment(sample, classification, {"units": [5]}, {LOAD: [30, 100, 300], **sizes}),
    }


def evaluate_claims(results: ExperimentResults) -> list[Claim]:
    """Evaluate all claims. In the paper's notation α is the load, γ the noise and Δ the specialization."""
    return [
        *_evaluate_constants(),
        *_evaluate_left_panel(results),
        *_evaluate_phase_boundaries(results),
        *_evaluate_asymptotes(results),
    ]


def _evaluate_constants() -> list[Claim]:
    """Compare the constants of Eq. (13) with those of the large-K theory."""
    return [
        evaluate_numeric_claim(
            "κ in Eq. (13)", (2 * math.sqrt(3) - 3) / (math.pi - 3), SLOPE_AT_ONE / H_AT_ONE
        ),
        evaluate_numeric_claim(
            "Factor of z(x) in Eq. (13)",
            -3 / math.pi,
            -1 / (math.pi * H_AT_ONE),
            "-3/π must be -3/(π - 3), so that z(1) = 1 and a student equal to its teacher makes no error.",
        ),
    ]


def _evaluate_left_panel(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the training error at fixed Δ, with and without symmetry breaking."""
    broken, symmetric = (
        select_point(results["confined"], ansatz=name).training_error for name in ("1rsb", "rs")
    )
    lines = select_point(results["lines"], noise=SIGN_NOISE)
    difference = float((broken - symmetric).sel(specialization=0.78, method="nearest"))
    return [
        Claim(
            f"At α = {_LEFT_PANEL_LOAD}, Δ = 0 is a local minimum, and breaking replica symmetry raises it",
            "yes",
            f"training error {float(broken[0]):.5f}, against {float(symmetric[0]):.5f} unbroken",
            bool(broken[1] > broken[0] > symmetric[0]),
        ),
        evaluate_numeric_claim(
            "Δ at which the two solutions merge",
            0.78,
            lines.replica_symmetric_specialization,
            f"At 0.78 they are {difference:.1g} apart, which no figure can show.",
        ),
        evaluate_numeric_claim("Δ of the global minimum", 0.87, broken.idxmin("specialization")),
    ]


def _evaluate_phase_boundaries(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the capacity and the phase boundaries."""
    noise_sweep = results["lines"]
    lines, noiseless, low_noise = (select_point(noise_sweep, noise=noise) for noise in (SIGN_NOISE, 0, 0.2))
    unspecialized_error = (
        select_point(results["branches"], ansatz="1rsb").sel(branch="unspecialized").test_error
    )
    return [
        evaluate_numeric_claim(
            "Capacity α_c at γ0",
            0.3,
            lines.capacity,
            "The printed value does not follow from Eq. (13). The replica-symmetric capacity is an upper "
            "bound, and is also below it.",
        ),
        evaluate_numeric_claim("α_c as γ → 0", 1, noiseless.capacity),
        Claim(
            "α_c falls towards 0 as γ grows",
            "yes",
            f"{format_values(noise_sweep.capacity)} at γ = {format_values(noise_sweep.noise, '.2g')}",
            bool((noise_sweep.capacity.diff("noise") < 0).all()),
        ),
        Claim(
            "Replica symmetry holds up to α_c",
            "yes",
            f"it breaks at α = {float(lines.glass):.4g}",
            bool(lines.glass >= lines.capacity),
            "A glass with zero training error lies between this load and the capacity.",
        ),
        evaluate_numeric_claim("α at which the specialized phase takes over, at γ0", 21.5, lines.transition),
        Claim(
            "Without noise, that load is α_c",
            "yes",
            format_values([noiseless.transition, noiseless.capacity], ".4g"),
            math.isclose(noiseless.transition, noiseless.capacity, rel_tol=1e-4),
        ),
        *(
            Claim(
                f"The stable specialized phase is replica symmetric, at {name}",
                "yes",
                f"stable from α = {point.transition:.4g}, symmetric from {point.replica_symmetric:.4g}",
                bool(point.replica_symmetric <= point.transition),
                comment,
            )
            for name, point, comment in (
                ("γ0", lines, ""),
                ("γ = 0.2", low_noise, "With weak noise the transition leads to a specialized glass."),
            )
        ),
        evaluate_numeric_claim(
            "Prediction error of the unspecialized phase, 1/3 - 1/π + γ0²/2",
            round(H_AT_ONE + SIGN_NOISE**2 / 2, 4),
            unspecialized_error.mean(),
        ),
    ]


def _evaluate_asymptotes(results: ExperimentResults) -> list[Claim]:
    """Evaluate the claims about the asymptotes at large α, and about classification."""
    regression, classifier = select_point(results["asymptote"]), select_point(results["classifier-asymptote"])
    classification_error = classifier.classification_error
    relative_difference = float(abs(classifier.free_energy / regression.free_energy - 1).max())
    networks, classifiers = (_average_at_last_load(results[name]) for name in ("networks", "classifiers"))
    difference = abs(classifiers.specialization - networks.specialization)
    return [
        evaluate_numeric_claim(
            "Power of α in the decay of the prediction error",
            -1,
            fit_power_law(regression.generalization_error, LOAD).exponent,
        ),
        evaluate_numeric_claim(
            "Power of α in the classification error, Eq. (14)",
            -0.5,
            fit_power_law(classification_error, LOAD).exponent,
        ),
        evaluate_numeric_claim(
            "Prefactor of Eq. (14)",
            round(PRINTED_PREFACTOR, 4),
            (classification_error * classification_error[LOAD] ** 0.5)[-1],
            "The denominator π^(1/4) must be π. Networks trained on regression follow our value.",
        ),
        Claim(
            "Classification at λ0 has the free energy of regression at γ0",
            "yes",
            f"relative difference {relative_difference:.1g}",
            relative_difference < 1e-9,
        ),
        Claim(
            "Classifiers therefore specialize as regression networks do",
            "yes",
            f"Δ = {format_estimate(classifiers.specialization, classifiers.specialization_sem)} against "
            f"{format_estimate(networks.specialization, networks.specialization_sem)}, "
            f"at α = {float(networks[LOAD]):g}",
            bool(
                difference < 0.05 + 2 * np.hypot(classifiers.specialization_sem, networks.specialization_sem)
            ),
            "The paper's solution treats all units alike, and is a saddle. Trained classifiers leave it: "
            "some units line up to imitate the step in the labels.",
        ),
    ]


def _average_at_last_load(samples: xr.Dataset) -> xr.Dataset:
    """Average a sampling experiment over trials, at its largest load."""
    return average_over_trials(select_point(samples)).isel({LOAD: -1})
