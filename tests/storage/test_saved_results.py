import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import softcommittee as sc

SCENARIO = sc.Scenario(teachers=3, noise=0.1, learning_rate=[(0, 1.0), (4, 0.2)])


@pytest.fixture(scope="module")
def theory():
    return sc.predict(SCENARIO, [0, 1, 5])


@pytest.fixture(scope="module")
def runs():
    return sc.simulate(SCENARIO.replace(alpha=2), [0, 1, 5], 50, 3, record=["fields", "correlation"])


def test_results_round_trip(theory, runs, tmp_path):
    for result in (theory, runs, sc.compare(theory, sc.simulate(SCENARIO, [0, 1, 5], 50, 3))):
        sc.save(result, tmp_path / "one.nc")
        xr.testing.assert_identical(sc.load(tmp_path / "one.nc"), result)


def test_named_results_share_a_file(theory, runs, tmp_path):
    sc.save({"theory": theory, "é runs": runs}, tmp_path / "both.NC")
    loaded = sc.load(tmp_path / "both.NC")
    assert list(loaded) == ["theory", "é runs"]
    xr.testing.assert_identical(loaded["é runs"], runs)


def test_csv_holds_every_number_in_full(runs, tmp_path):
    sc.save(runs[["training_error", "R"]], tmp_path / "runs.csv")
    table = pd.read_csv(tmp_path / "runs.csv").set_index(["trial", "time"])
    assert table.R_1_2[2, 5.0] == pytest.approx(runs.R.values[2, 2, 1, 2], rel=1e-12)
    np.testing.assert_allclose(table.training_error, runs.training_error.values.ravel(), rtol=1e-12)


def test_csv_refuses_recorded_functions(runs, tmp_path):
    with pytest.raises(sc.InputError, match=r"cannot hold .*`correlation`"):
        sc.save(runs, tmp_path / "runs.csv")


def test_a_name_stays_text_in_a_spreadsheet(theory, tmp_path):
    sc.save({"=1+1": theory}, tmp_path / "named.csv")
    assert set(pd.read_csv(tmp_path / "named.csv").result) == {"'=1+1"}


def test_a_failed_write_leaves_the_existing_file_intact(theory, runs, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    sc.save(theory, tmp_path / "kept.nc")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left.*kept\.nc"):
        sc.save(runs, tmp_path / "kept.nc")
    xr.testing.assert_identical(sc.load(tmp_path / "kept.nc"), theory)
    assert [path.name for path in tmp_path.iterdir()] == ["kept.nc"]


@pytest.mark.parametrize("fraction", [0, 0.001, 0.1, 0.5, 0.999])
def test_a_truncated_file_is_named_as_damaged(theory, tmp_path, fraction):
    sc.save(theory, path := tmp_path / "cut.nc")
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(sc.InputError, match=r"cut\.nc.*damaged"):
        sc.load(path)


def test_other_files_are_refused_with_a_remedy(theory, tmp_path):
    theory.drop_attrs().to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    theory.assign_attrs(format_version=99).to_netcdf(tmp_path / "later.nc", engine="h5netcdf")
    for name, remedy in {"foreign": "xarray.open_dataset", "later": "Upgrade", "absent": "Check its"}.items():
        with pytest.raises(sc.InputError, match=remedy):
            sc.load(tmp_path / f"{name}.nc")


def test_format_version_1_loads_completely():
    """Every release must pass this with the file as it is."""
    saved = sc.load(Path(__file__).parents[1] / "data" / "format-1.nc")
    assert list(saved) == ["theory", "simulation", "equilibrium", "sweep"]
    theory, runs = saved["theory"], saved["simulation"]
    assert {"Q", "R", "training_error_sem", "response"} <= set(theory)
    assert dict(runs.R.sizes) == {"trial": 4, "time": 3, "i": 2, "n": 2}
    np.testing.assert_allclose(theory.R[0], [[0.2, 0], [0, 0.2]], atol=1e-12)
    assert abs(sc.compare(theory, runs).generalization_error.sel(statistic="deviation")).max() < 5
    assert list(saved["sweep"].noise) == [0, 0.3]
    for results in ([theory, runs], [saved["equilibrium"]], [saved["sweep"]]):
        assert sc.plot(*results).axes
