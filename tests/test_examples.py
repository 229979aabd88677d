"""Each script in examples/ runs, and shows what docs/examples.md says that it does."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from checks import assert_agrees, summarize_trials
from matplotlib import pyplot

pytestmark = pytest.mark.slow


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    def run_script(name):
        namespace = runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
        assert (tmp_path / f"{name}.png").stat().st_size
        return namespace

    monkeypatch.chdir(tmp_path)
    yield run_script
    pyplot.close("all")


def assert_error_agrees(theory, runs):
    assert_agrees(theory.generalization_error, *summarize_trials(runs.generalization_error), allowance=0.03)


def test_relu_specializes_sooner_than_erf(run_example):
    erf, erf_runs, relu, relu_runs = run_example("relu_and_erf")["results"].values()
    assert_error_agrees(erf, erf_runs)
    assert_error_agrees(relu, relu_runs)
    assert min(erf.R[-1, 0, 0], relu.R[-1, 0, 0]) > 0.95
    assert (relu.R[:, 0, 0] < 0.9).sum() < (erf.R[:, 0, 0] < 0.9).sum()


def test_training_both_layers_helps_a_wide_student(run_example):
    fixed, fixed_runs, trained, trained_runs = run_example("overparameterised")["results"].values()
    assert_error_agrees(fixed, fixed_runs)
    assert_error_agrees(trained, trained_runs)
    assert trained.generalization_error[-1] < fixed.generalization_error[-1] / 2


def test_the_error_peaks_near_alpha_one_unless_training_stops_early(run_example):
    errors = run_example("double_descent")["errors"].to_dataset("statistic")
    assert_agrees(errors.theory, errors.simulation, errors.theory_sem, errors.simulation_sem, allowance=0.01)
    late = errors.theory.sel(epochs=30, alpha=[0.2, 0.5, 1, 3])
    assert np.sign(np.diff(late)).tolist() == [-1, 1, -1]
    assert np.all(np.diff(errors.theory.sel(epochs=2, alpha=[0.2, 0.5, 1, 3])) < 0)


def test_digits_depart_from_a_theory_that_is_right_for_large_gaussian_inputs(run_example):
    example = run_example("digits")
    assert_error_agrees(example["theory"], example["runs"]["Gaussian, N = 1280"])
    assert 0.05 < np.abs(np.log(example["ratios"]["digits"])).max() < np.log(2)
