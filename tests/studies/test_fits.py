import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

import softcommittee as sc
from softcommittee.model.results import build_attributes

X = np.geomspace(1, 10, 12)


@given(st.floats(0.1, 10), st.floats(0.3, 3), st.floats(-1, 1))
def test_exact_laws_are_recovered_with_their_offsets(amplitude, rate, offset):
    power = sc.fit_power_law(offset + amplitude * X**-rate, X, offset="fit")
    decay = sc.fit_exponential(offset + amplitude * np.exp(-rate * X / 5), X, offset="fit")
    for actual in (
        [-power.exponent, power.amplitude, power.offset],
        [5 * decay.rate, decay.amplitude, decay.offset],
    ):
        np.testing.assert_allclose(actual, [rate, amplitude, offset], atol=1e-4)


@pytest.mark.parametrize("source", ["sem", "residuals", "trials"])
def test_the_sem_of_an_exponent_matches_its_error(source):
    rng = np.random.default_rng(0)
    if source == "trials":
        # Each trial has an exponent of its own, so its points share their errors.
        values = xr.DataArray(X ** rng.normal(-1, 0.02, (100, 10, 1)), dims=("series", "trial", "x"))
    else:
        values = xr.DataArray(rng.normal(1, 0.02, (100, len(X))) / X, dims=("series", "x"))
    fit = sc.fit_power_law(values, X, 0.02 / X if source == "sem" else None)
    assert 0.75 < ((fit.exponent + 1) / fit.exponent_sem).std() < 1.35


@pytest.mark.parametrize("offset", [0.5, "fit"])
def test_standard_errors_agree_with_scipy(offset):
    def evaluate_model(x, amplitude, rate, offset=0.5):
        return offset + amplitude * np.exp(-rate * x)

    parameters = {"amplitude": 2, "rate": 0.3} | ({"offset": 0.5} if offset == "fit" else {})
    values, sem = evaluate_model(X, **parameters), 0.01 * X
    _, covariance = curve_fit(evaluate_model, X, values, list(parameters.values()), sem, absolute_sigma=True)
    fit = sc.fit_exponential(values, X, sem, offset)
    actual = [fit[f"{name}_sem"] for name in parameters]
    np.testing.assert_allclose(actual, np.sqrt(covariance.diagonal()), rtol=1e-4)


def test_extrapolation_removes_a_known_finite_size_term_with_a_calibrated_sem():
    def run(scenario, dimension):
        # Each time stands for an independent experiment.
        noise = np.random.default_rng(dimension).normal(size=(20, 200)) / np.sqrt(dimension)
        values = {"generalization_error": (("trial", "time"), 1 + 50 / dimension + noise)}
        return xr.Dataset(
            values,
            {"time": range(200)},
            build_attributes("simulation", scenario, "simulation", dimension=dimension),
        )

    limit = sc.extrapolate(sc.sweep(sc.Scenario(), {"dimension": [100, 200, 400]}, run))
    assert limit.attrs["kind"] == "extrapolation"
    deviations = (limit.generalization_error - 1) / limit.generalization_error_sem
    assert 0.75 < np.sqrt((deviations**2).mean()) < 1.2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sc.fit_power_law(X, X - 1), "above 0"),
        (lambda: sc.fit_power_law(X, X[1:]), "one number for each"),
        (lambda: sc.fit_exponential(X[:2], X[:2]), "needs 3"),
        (lambda: sc.fit_exponential(X - 5, X), "one side of `offset`"),
        (lambda: sc.extrapolate(xr.Dataset()), "must be a sweep"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sc.InputError, match=message):
        call()
