"""Saved files of each format version. Version 1 has no `kind`, and another default `R0` for K ≠ M."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.model.results import read_scenario
from softcommittee.studies.sweeps.layout import iterate_points, map_points

PATH = Path(__file__).parents[1] / "data" / "format-1-unequal-widths.nc"


@pytest.fixture(scope="module")
def results():
    return sc.load(PATH)


def test_migration_keeps_every_variable(results):
    for name, group in xr.load_datatree(PATH, engine="h5netcdf").children.items():
        xr.testing.assert_equal(results[name].drop_vars("R0", errors="ignore"), group.to_dataset())


def test_the_recorded_scenario_has_the_start_that_was_used(results):
    theory, runs = results["theory"], results["simulation"]
    points = list(iterate_points(results["sweep"]))
    assert len(points) == 6
    for result in (theory, runs.isel(trial=0), *points):
        np.testing.assert_allclose(read_scenario(result).overlaps().R, result.R.sel(time=0), atol=1e-6)
    np.testing.assert_allclose(sc.predict(read_scenario(theory), [0, 1]).R, theory.R, atol=1e-6)


def test_migrated_results_compare_plot_and_save(results, tmp_path):
    comparison = sc.compare(results["theory"], results["simulation"])
    xr.testing.assert_allclose(comparison.generalization_error, results["comparison"].generalization_error)
    assert sc.plot(results["sweep"]).axes
    assert map_points(lambda point: point, results["sweep"]).generalization_error.shape == (3, 2, 2)
    sc.save(results, tmp_path / "migrated.nc")
    for name, result in sc.load(tmp_path / "migrated.nc").items():
        xr.testing.assert_identical(result, results[name])


def test_migration_adds_the_kind(results):
    kinds = {name: result.attrs["kind"] for name, result in results.items()}
    assert kinds == {name: name for name in results} | {"theory": "prediction", "sweep": "prediction"}


@pytest.mark.parametrize("file_name", ["format-1-all-kinds.nc", "format-2.nc"])
def test_every_kind_of_saved_result_loads_and_plots(file_name):
    results = sc.load(PATH.with_name(file_name))
    assert len(results) == 13
    for name, result in results.items():
        assert result.attrs["kind"] == name
        if name not in ("comparison", "fixed-points", "summary"):
            assert sc.plot(result).axes
