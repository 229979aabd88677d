import numpy as np
import xarray as xr
from scipy import stats

from softcommittee.model.statistics import average_over_trials, compute_mean_and_sem

SAMPLES = np.random.default_rng(0).normal(size=(5, 3))


def test_mean_and_sem_match_scipy():
    np.testing.assert_allclose(compute_mean_and_sem(SAMPLES), [SAMPLES.mean(axis=0), stats.sem(SAMPLES)])


def test_a_single_trial_has_no_standard_error():
    np.testing.assert_array_equal(compute_mean_and_sem([2.0]), [2, np.nan])


def test_a_missing_value_has_no_mean_but_padding_is_ignored():
    values = xr.Dataset({"error": (("point", "trial"), [[1, 3, np.nan], [1, 3, np.nan]])})
    is_trial = xr.DataArray([[True, True, False], [True, True, True]], dims=("point", "trial"))
    means = average_over_trials(values, is_trial)
    np.testing.assert_allclose([means.error, means.error_sem], [[2, np.nan], [1, np.nan]])
