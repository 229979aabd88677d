"""The large-K theory against a separate implementation."""

import numpy as np
import pytest
from checks import load_reference

import softcommittee as sc

REFERENCE = load_reference("equilibrium")
GAMMA0 = REFERENCE["constants"]["gamma0"]
VARIABLE_NAMES = {
    "Delta": "specialization",
    "eps_p": "test_error",
    "eps_t": "training_error",
    "eps_c": "classification_error",
    "f": "free_energy",
    "Rhat": "R_hat",
    "Qhat": "Q_hat",
    "delta0": "delta0",
    "delta1": "delta1",
    "eta": "eta_hat",
    "mhat": "m_hat",
    "replicon0": "replicon0",
    "replicon1": "replicon1",
}
LINE_NAMES = {
    "alpha_c": "capacity",
    "alpha_dynamic": "dynamic_glass",
    "alpha_kauzmann": "glass",
    "alpha_spinodal": "spinodal",
    "alpha_transition": "transition",
    "alpha_AT": "replica_symmetric",
    "Delta_spinodal": "spinodal_specialization",
    "Delta_transition": "transition_specialization",
    "Delta_AT": "replica_symmetric_specialization",
}


@pytest.mark.parametrize("point", REFERENCE["points"])
def test_points_match_reference_values(point):
    labels = {"task": "classification", "label_scale": point["lambda"]} if "lambda" in point else {}
    ensemble = sc.Ensemble(temperature=point["T"], **labels or {"noise": point["gamma"]})
    if point["branch"] == "fixed_Delta":
        selection = {"specialization": point["Delta"]}
    else:
        selection = {"branch": point["branch"].replace("ised", "ized")}
    result = sc.equilibrium(ensemble, point["alpha"], ansatz=point["ansatz_requested"].lower(), **selection)
    for reference_name, name in VARIABLE_NAMES.items():
        if point.get(reference_name) is not None:
            tolerance = 1e-8 if reference_name in ("f", "eps_p", "eps_t", "eps_c") else 1e-6
            assert result[name].item() == pytest.approx(point[reference_name], rel=tolerance, abs=1e-12), name
    if point["ansatz_of_solution"] != "zero-error":
        assert result.broken == (point["ansatz_of_solution"] == "1RSB")
        assert result.stable == (point["stable_against_further_RSB"] and not labels)


@pytest.mark.parametrize("lines", REFERENCE["lines"])
def test_lines_match_reference_values(lines):
    ensemble = sc.Ensemble(noise=lines["gamma"], temperature=lines["T"])
    for ansatz, suffix in (("1rsb", ""), ("rs", "_RS")):
        result = sc.transitions(ensemble, ansatz)
        for reference_name, name in LINE_NAMES.items():
            if reference_name + suffix in lines:
                tolerance = 1e-4 if reference_name == "Delta_spinodal" else 1e-6
                assert result[name].item() == pytest.approx(lines[reference_name + suffix], rel=tolerance), (
                    name
                )


def test_critical_values():
    critical, other_critical = REFERENCE["critical_gamma0_T0"], REFERENCE["other_critical"]
    ensemble = sc.Ensemble(noise=GAMMA0)
    assert sc.transitions(ensemble, "rs").transition == pytest.approx(
        critical["alpha_transition_RS_only"], 1e-6
    )
    assert sc.transitions(sc.Ensemble(), "rs").capacity == pytest.approx(
        other_critical["alpha_c_RS_noiseless"], 1e-6
    )
    crossing = sc.transitions(
        sc.Ensemble(noise=other_critical["gamma_below_which_specialised_is_born_stable_with_RSB"])
    )
    for line in (crossing.transition, crossing.replica_symmetric):
        assert line == pytest.approx(other_critical["alpha_at_that_gamma"], 1e-6)
    noises = other_critical["gamma_below_which_alpha_c_is_1"] * np.array([1 - 1e-5, 1 + 1e-5])
    below, above = sc.transitions(sc.Ensemble(), noise=noises).capacity.values
    assert below == pytest.approx(1, abs=1e-9)
    assert above < 1 - 1e-9
    barrier = critical["Delta_barrier_alpha25"] + np.array([-1e-4, 0, 1e-4])
    assert sc.equilibrium(ensemble, 25, specialization=barrier).free_energy.values.argmax() == 1


def test_errors_decay_with_the_corrected_prefactors():
    critical, load = REFERENCE["critical_gamma0_T0"], 1e10
    result = sc.equilibrium(sc.Ensemble(noise=GAMMA0), load)
    assert load * result.generalization_error == pytest.approx(critical["eps_p_prefactor"], 1e-6)
    assert load**0.5 * result.classification_error == pytest.approx(critical["eps_c_prefactor"], 1e-6)
