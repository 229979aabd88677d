import errno
import os
import stat
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.storage.point_store import PointStore
from softcommittee.studies.sweeps.calls import Call

BASE = sc.Scenario(students=1, activation="linear")
RATES = {"learning_rate": [0.1, 0.2, 9.0, 0.4]}


@pytest.fixture
def computed(monkeypatch):
    """The learning rates of the points that were computed."""
    rates, make = [], Call.execute

    def execute_and_count(call, *arguments):
        rates.append(call.problem.learning_rate)
        return make(call, *arguments)

    monkeypatch.setattr(Call, "execute", execute_and_count)
    monkeypatch.setattr("softcommittee.studies.sweeps.execution._POOL_STARTUP_SECONDS", np.inf)
    return rates


def test_a_rerun_computes_only_what_is_missing(tmp_path, computed):
    first = sc.sweep(BASE, RATES, store=tmp_path, time=50)
    assert first.failed.sum() == 1
    xr.testing.assert_identical(sc.sweep(BASE, RATES, sc.predict, store=tmp_path, time=50.0, seed=0), first)
    sc.sweep(BASE, {"noise": [0], "learning_rate": [0.4, 0.5]}, store=tmp_path, time=50)
    assert computed == [0.1, 0.2, 9.0, 0.4, 0.5]


@pytest.mark.parametrize(
    "change",
    [
        {"problem": BASE.replace(noise=0.1)},
        {"problem": BASE.replace(weight_decay=lambda t: 0.02)},
        {"time": 6},
        {"accuracy": 1e-3},
        {"run": sc.simulate},
        {"run": lambda scenario, time: sc.predict(scenario, 2 * time)},
    ],
)
def test_different_settings_have_different_keys(tmp_path, change):
    stated = {"problem": BASE, "over": {"learning_rate": [0.1]}, "time": 5}
    sc.sweep(**stated, store=tmp_path)
    sc.sweep(**stated | {"problem": BASE.replace(weight_decay=lambda t: 0.01)}, store=tmp_path)
    sc.sweep(**stated, run=lambda scenario, time: sc.predict(scenario, 3 * time), store=tmp_path)
    xr.testing.assert_identical(sc.sweep(**stated | change, store=tmp_path), sc.sweep(**stated | change))
    assert len(list(tmp_path.iterdir())) == 4


def test_damaged_files_are_computed_again(tmp_path):
    over = {"learning_rate": np.linspace(0.1, 1, 40)}
    whole = sc.sweep(BASE, over, store=tmp_path, time=[1, 2])
    rng, files = np.random.default_rng(0), sorted(tmp_path.iterdir())
    files[0].write_bytes(files[1].read_bytes())
    for number, path in enumerate(files[1:]):
        content = bytearray(path.read_bytes())
        place = rng.integers(len(content))
        content[place] ^= 0xFF
        path.write_bytes(content[:place] if number % 4 == 0 else content)
    xr.testing.assert_identical(sc.sweep(BASE, over, store=tmp_path, time=[1, 2]), whole)


def test_a_full_disk_stops_the_sweep_and_loses_no_saved_point(tmp_path, monkeypatch, computed):
    def fill_up(descriptor):
        if len(computed) > 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", fill_up)
        with pytest.raises(OSError, match=r"No space left.*run the same sweep again"):
            sc.sweep(BASE, RATES, store=tmp_path, time=50)
    assert [path.suffix for path in tmp_path.iterdir()] == [".npz"] * 2
    resumed = sc.sweep(BASE, RATES, store=tmp_path, time=50)
    assert computed == [0.1, 0.2, 9.0, 9.0, 0.4]
    xr.testing.assert_identical(resumed, sc.sweep(BASE, RATES, time=50))


@pytest.mark.parametrize(
    ("error_number", "remedy"),
    [
        (errno.ENOSPC, "Free some disk space"),
        (errno.EDQUOT, "disk quota"),
        (errno.EACCES, "write permission"),
        (errno.EROFS, "writable file system"),
        (errno.EIO, "Check the disk"),
        (errno.EMFILE, "ulimit -n"),
        (errno.EBUSY, "Check that files can be written"),
    ],
)
def test_each_os_error_has_its_own_remedy(tmp_path, monkeypatch, error_number, remedy):
    def raise_error(descriptor):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", raise_error)
    with pytest.raises(OSError, match=remedy) as raised:
        PointStore(tmp_path).write("key", "reason")
    assert raised.value.errno == error_number


def test_unusable_store_paths_are_reported_with_their_remedy(tmp_path):
    with pytest.raises(sc.InputError, match="shorter path"):
        PointStore(tmp_path / ("x" * 300))
    store = PointStore(tmp_path / "deleted")
    store.directory.rmdir()
    with pytest.raises(OSError, match="Restore the missing directory"):
        store.write("key", "reason")


def test_new_directories_and_renamed_files_are_synced(tmp_path, monkeypatch):
    directory, synced = tmp_path / "parent" / "store", []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, len(list(directory.glob("*.npz")))))
    )
    PointStore(directory).write("key", "reason")
    (file,) = directory.iterdir()
    expected = [(directory.parent, 0), (tmp_path, 0), (file, 0), (directory, 1)]
    assert synced == [(path.stat().st_ino, file_count) for path, file_count in expected]


def test_a_file_system_without_directory_fsync_can_hold_a_store(tmp_path, monkeypatch):
    def reject_directories(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(os, "fsync", reject_directories)
    store = PointStore(tmp_path / "store")
    store.write("key", "reason")
    assert store.read("key") == "reason"


def test_arrays_of_every_layout_round_trip(tmp_path):
    variables = {
        "fortran": (("x", "y"), np.arange(6.0).reshape(3, 2).T),
        "empty": ("z", np.zeros(0)),
        "flag": True,
        "text": ("x", ["", "η"]),
    }
    result = xr.Dataset(variables, {"x": [3, 1], "scalar": 2.5}, {"method": "custom"})
    store = PointStore(tmp_path)
    store.write("key", result)
    xr.testing.assert_identical(store.read("key"), result)
    assert store.read("key").fortran.values.flags.writeable


KILLED_PROGRAM = """
import sys, time, numpy as np, softcommittee as sc

def run(scenario):
    time.sleep(0.005)
    return {"draws": ("draw", np.random.default_rng(int(scenario.noise)).random(5000))}

def report(fraction):
    print(round(1500 * fraction), flush=True)

sc.save(sc.sweep(sc.Scenario(), {"noise": range(1500)}, run, sys.argv[1], progress=report), sys.argv[2])
"""


@pytest.mark.slow
def test_a_sweep_killed_at_random_moments_resumes_with_every_finished_point(tmp_path):
    command = [
        sys.executable,
        "-W",
        "ignore",
        "-c",
        KILLED_PROGRAM,
        tmp_path / "store",
        tmp_path / "result.nc",
    ]
    rng, finished, written = np.random.default_rng(0), 0, {}
    # Short runs are killed before the workers start, and the longest after.
    for points in [1, 5, 20, 600, 40, 150, 3, 300]:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            resumed = int(process.stdout.readline())
            assert resumed >= finished
            while (finished := int(process.stdout.readline())) < resumed + points:
                pass
            time.sleep(rng.uniform(0, 0.02))
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            process.wait()
            finished = max([finished, *map(int, process.stdout.read().split())])
        alive = psutil.wait_procs(children, timeout=10)[1]
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
        written = {path: path.stat().st_mtime_ns for path in (tmp_path / "store").glob("*.npz")} | written
    subprocess.run(command, check=True, capture_output=True)
    assert all(path.stat().st_mtime_ns == moment for path, moment in written.items())
    expected = [np.random.default_rng(noise).random(5000) for noise in range(1500)]
    np.testing.assert_array_equal(sc.load(tmp_path / "result.nc").draws, expected)
