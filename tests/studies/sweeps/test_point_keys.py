"""A stored point is reused only if everything that it depends on is unchanged."""

import json
import os
import shutil
from types import ModuleType

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.runtime import kernel_cache
from softcommittee.studies.sweeps import point_keys
from softcommittee.studies.sweeps.calls import Call

OVER = {"noise": [0.0]}


def evaluate_rate(scenario):
    return {"rate": scenario.learning_rate(0.0)}


def test_changed_module_attribute_is_recomputed_and_an_unchanged_one_is_reused(tmp_path):
    config, computed = ModuleType("config"), []

    def run(scenario):
        computed.append(scenario.learning_rate(0.0))
        return evaluate_rate(scenario)

    scenario = sc.Scenario(learning_rate=lambda t: config.rate)
    for config.rate in (1.0, 2.0, 1.0):
        assert sc.sweep(scenario, OVER, run, store=tmp_path).rate.item() == config.rate
    assert computed == [1, 2]


def test_function_that_reads_the_environment_is_not_stored(tmp_path, monkeypatch):
    scenario = sc.Scenario(learning_rate=lambda t: float(os.environ["TEST_RATE"]))
    for rate in (1, 2):
        monkeypatch.setenv("TEST_RATE", str(rate))
        with pytest.warns(UserWarning, match="`learning_rate` depends on `os.environ`"):
            assert sc.sweep(scenario, OVER, evaluate_rate, store=tmp_path).rate.item() == rate
    assert not list(tmp_path.iterdir())


def test_arguments_of_a_custom_run_are_distinguished_by_type():
    def run(scenario, value):
        return {"result": value * 2}

    values = [1, 1.0, [1], np.array([1]), np.array([1], np.int8), {1: 0}, {"1": 0}]
    keys = point_keys.build_point_keys([Call(run, sc.Scenario(), {"value": value}) for value in values])
    assert len(set(keys) - {None}) == len(values)


def test_key_changes_with_the_package_source(tmp_path, monkeypatch):
    def compute_key():
        kernel_cache.compute_source_digest.cache_clear()
        point_keys.compute_package_digest.cache_clear()
        return json.loads(point_keys.build_point_keys([Call(sc.predict, sc.Scenario(), {"time": 1})])[0])

    original, copy = compute_key(), tmp_path / "softcommittee"
    shutil.copytree(kernel_cache._PACKAGE_DIRECTORY, copy, ignore=shutil.ignore_patterns("__pycache__"))
    with monkeypatch.context() as patch:
        patch.setattr(kernel_cache, "_PACKAGE_DIRECTORY", copy)
        copied = compute_key()
        (copy / "dynamics" / "method.py").write_text("")
        edited = compute_key()
    assert compute_key() == original == copied != edited
