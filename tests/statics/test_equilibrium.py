"""The layout of equilibrium's results, and the validation of its arguments."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.statics.large_k import theory

NOISY = sc.Ensemble(noise=0.2)
HIGH_TEMPERATURE = sc.Ensemble(units=3, temperature=1)


def test_an_absent_branch_is_nan_and_marked():
    lines = sc.transitions(NOISY)
    loads = np.outer([lines.spinodal, lines.transition], [1 - 1e-9, 1 + 1e-9]).ravel()
    both = sc.equilibrium(NOISY, loads, "all")
    branch = both.sel(branch="specialized")
    assert branch.absent.values.tolist() == [True, False, False, False]
    assert branch.best.values.tolist() == [False, False, False, True]
    assert all(np.isnan(value[0]) for value in branch.values() if value.dtype == float)
    assert not branch.stable[0]
    np.testing.assert_equal(sc.equilibrium(NOISY, loads).free_energy.values, both.free_energy.min("branch"))


def test_points_do_not_depend_on_their_order_or_number():
    loads = np.random.default_rng(0).uniform(1, 20, 1500)
    from_batch = sc.equilibrium(NOISY, loads).isel(examples_per_weight=1234)
    xr.testing.assert_identical(from_batch, sc.equilibrium(NOISY, loads[1234]))
    grid = sc.equilibrium(NOISY, [9, 3], specialization=[0.5, 0, 0.9])
    xr.testing.assert_identical(
        grid.sel(examples_per_weight=3, specialization=0.9), sc.equilibrium(NOISY, 3, specialization=0.9)
    )


@pytest.mark.parametrize("noise", [0, 0.1, 0.5])
@pytest.mark.parametrize("temperature", [0, 0.002, 0.5])
def test_phases_are_those_of_the_best_branch(noise, temperature):
    ensemble, loads = sc.Ensemble(noise=noise, temperature=temperature), np.geomspace(0.011, 300, 400)
    phase, best = sc.transitions(ensemble, examples_per_weight=loads).phase, sc.equilibrium(ensemble, loads)
    phase_names = pd.Series(np.array(phase.attrs["names"])[phase]).str
    specialized = best.specialization.values > 0
    np.testing.assert_array_equal(phase_names.startswith("specialized"), specialized)
    np.testing.assert_array_equal(phase_names.endswith("glass"), best.broken)
    np.testing.assert_array_equal(phase_names.startswith("zero"), (best.training_error == 0) & ~specialized)


def test_a_failed_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(theory, "_RESIDUAL_TOLERANCE", 0)
    with pytest.raises(sc.ComputationError, match=r"`examples_per_weight` = 10\.0"):
        sc.equilibrium(NOISY, 10)


@pytest.mark.parametrize(
    "compute",
    [
        lambda: sc.equilibrium(NOISY, [1, 10], "all"),
        lambda: sc.equilibrium(NOISY, 10),
        lambda: sc.equilibrium(NOISY, [1, 10], specialization=[0, 0.5]),
        lambda: sc.equilibrium(NOISY.replace(units=2), [10]),
        lambda: sc.equilibrium(HIGH_TEMPERATURE, [10, 100], "all", "high-temperature"),
        lambda: sc.transitions(NOISY),
        lambda: sc.transitions(NOISY, noise=[0, 1], temperature=[0, 1], examples_per_weight=[0.1, 1, 10]),
        lambda: sc.sample(NOISY.replace(units=2), [5, 10], dimension=10, trials=2),
    ],
)
def test_results_save_load_and_export(compute, tmp_path):
    result = compute()
    sc.save(result, tmp_path / "result.nc")
    xr.testing.assert_identical(sc.load(tmp_path / "result.nc"), result)
    sc.save(result, tmp_path / "result.csv")
    table = pd.read_csv(tmp_path / "result.csv")
    name = next(name for name in ("phase", "spinodal", "test_error") if name in result)
    np.testing.assert_allclose(table[name], result[name].values.ravel(), 1e-12)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"units": 1}, "units"),
        ({"units": 2.5}, "units"),
        ({"noise": -0.1}, "noise"),
        ({"noise": np.nan}, "noise"),
        ({"temperature": np.inf}, "temperature"),
        ({"temprature": 1}, "temperature"),
        ({"task": "ranking"}, "task"),
        ({"activation": "tanh"}, "activation"),
        ({"label_scale": 1}, "label_scale"),
        ({"task": "classification", "label_scale": 0}, "label_scale"),
        ({"task": "classification", "noise": 0.1}, "noise"),
        ({"task": "classification", "activation": "relu"}, "activation"),
    ],
)
def test_bad_ensembles_are_refused_by_name(fields, name):
    with pytest.raises(sc.InputError, match=name):
        sc.Ensemble(**fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(
            ({"examples_per_weight": loads}, "examples_per_weight")
            for loads in (0, -1, np.inf, [1, np.nan], [], [[1, 2]], [[1], [1, 2]], "ten", None, True)
        ),
        ({"ensemble": sc.Scenario()}, "ensemble"),
        ({"branch": "specialised"}, "specialized"),
        ({"ansatz": "2rsb"}, "1rsb"),
        ({"specialization": 1}, "specialization"),
        ({"specialization": [-0.1, 0.5]}, "specialization"),
        ({"specialization": 0.5, "branch": "specialized"}, "no branch"),
        ({"seed": -1}, "seed"),
        ({"examples_per_weight": np.ones(10**6), "specialization": np.zeros(10**6)}, "fewer"),
        ({"ensemble": sc.Ensemble(task="classification")}, '"specialized".*`sample`'),
        ({"ensemble": sc.Ensemble(activation="relu")}, "activation.*`sample`"),
        ({"ensemble": HIGH_TEMPERATURE}, "temperature.*high-temperature"),
        (
            {"ensemble": HIGH_TEMPERATURE, "ansatz": "high-temperature", "examples_per_weight": 1e7},
            "examples_per_weight",
        ),
        ({"ansatz": "high-temperature"}, "`temperature` = 0"),
        ({"ensemble": sc.Ensemble(units=3), "ansatz": "1rsb"}, '"rs"'),
        ({"ensemble": sc.Ensemble(units=3), "examples_per_weight": 1e9}, "examples_per_weight"),
        ({"ensemble": sc.Ensemble(units=17)}, "at most 16"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.equilibrium(**{"ensemble": NOISY, "examples_per_weight": 10} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"noise": [0.1, -1]}, "noise"),
        ({"noise": [0.1, 1e3]}, "noise"),
        ({"temperature": "hot"}, "temperature"),
        ({"examples_per_weight": [0, 1]}, "examples_per_weight"),
        ({"ensemble": sc.Ensemble(units=3)}, "high-temperature"),
        ({"ensemble": sc.Ensemble(task="classification")}, '"1rsb".*unstable'),
    ],
)
def test_bad_diagrams_are_refused_by_name(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.transitions(**{"ensemble": NOISY} | arguments)
