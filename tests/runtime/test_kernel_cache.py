"""The kernel cache, on a copy of the package's `runtime` layer with one small kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import softcommittee

KERNEL_SOURCE = """
from ..model.helper import scale
from ..runtime.compilation import kernel

@kernel
def apply(x):
    return scale(x)
"""
HELPER_SOURCE = """
from ..runtime.compilation import inlined

@inlined
def scale(x):
    return {gain} * x
"""
PROGRAM = """
from softcommittee.simulation.example import apply
print(*[apply(x) for x in {arguments}], sum(apply.stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "softcommittee"
    runtime = Path(softcommittee.__file__).parent / "runtime"
    shutil.copytree(runtime, directory / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (directory / "__init__.py").touch()
    for layer in ("model", "simulation"):
        (directory / layer).mkdir()
    (directory / "simulation" / "example.py").write_text(KERNEL_SOURCE)
    (directory / "model" / "helper.py").write_text(HELPER_SOURCE.format(gain=2))
    return directory


def start_process(package, arguments=(1,)):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", PROGRAM.format(arguments=arguments)]
    return subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True)


def read_output(process):
    """The kernel's results, and then the number of cache hits."""
    return process.communicate()[0].split()


def test_editing_a_callee_recompiles_and_deletes_the_old_entry(package):
    assert read_output(start_process(package)) == ["2", "0"]
    assert read_output(start_process(package)) == ["2", "1"]
    (package / "model" / "helper.py").write_text(HELPER_SOURCE.format(gain=3))
    assert read_output(start_process(package)) == ["3", "0"]
    assert len(list(package.rglob("*.nbc"))) == 1


def test_empty_and_truncated_entries_are_replaced(package):
    read_output(start_process(package, (1, 1.5)))
    for path, size in zip(package.rglob("*.nbc"), (0, 1000), strict=True):
        os.truncate(path, size)
    assert read_output(start_process(package, (1, 1.5))) == ["2", "3.0", "0"]
    assert read_output(start_process(package, (1, 1.5))) == ["2", "3.0", "2"]


def test_concurrent_writers_keep_each_signature_apart(package):
    processes = [start_process(package, (argument,)) for argument in (1, 1.5, 1j, 1)]
    assert [read_output(process)[0] for process in processes] == ["2", "3.0", "2j", "2"]
    assert read_output(start_process(package, (1, 1.5, 1j))) == ["2", "3.0", "2j", "3"]
