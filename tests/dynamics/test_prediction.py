import math
import re
import subprocess
import sys

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.model.results import read_scenario


@pytest.mark.parametrize(
    ("fields", "arguments", "message"),
    [
        ({"alpha": 2}, {"method": "one-pass"}, "finite `alpha`.*Use method `dmft`"),
        ({}, {"method": "dmft"}, "`alpha` = inf.*Use method `one-pass`"),
        ({"alpha": 2, "activation": "relu"}, {"method": "local-gaussian"}, "`activation`.*Use method `dmft`"),
        ({"alpha": 2, "sampling": "epochs"}, {}, "`dmft` does not cover `sampling`.*use `simulate`"),
        ({"alpha": 2, "inputs": {"power_law": 1}}, {}, "`dmft` does not cover `inputs`.*use `simulate`"),
        ({"activation": "relu"}, {"record": "fields"}, "`one-pass` does not cover `record`.*use `simulate`"),
        ({"students": 300}, {}, "`one-pass` does not cover more than 512 units"),
        ({"students": 40, "labels": "sign"}, {}, "`students` \\+ `teachers` = 80 is too many"),
        ({"labels": "sign"}, {"accuracy": 1e-8}, "`accuracy` must be at least 1e-05"),
        ({}, {"accuracy": 1}, "`accuracy` must be less"),
        ({}, {"method": "onepass"}, "Did you mean `one-pass`"),
        ({}, {"time": [2, 1]}, "`time` must be increasing"),
        ({}, {"time": math.nan}, "`time` must be finite"),
        ({}, {"seed": -1}, "`seed`"),
        ({"activation": lambda x: str(x) + x}, {}, r"(?s)`activation`.*test_prediction.py.*line \d+"),
        ({"learning_rate": lambda t: 1 - t}, {}, "`learning_rate` returned -.* at time 1"),
    ],
)
def test_invalid_request_is_rejected_before_computing(fields, arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.predict(sc.Scenario(**fields), **{"time": 10} | arguments, progress=pytest.fail)


@pytest.mark.parametrize("rate", [3.0, lambda t: 3.0])
def test_divergence_error_reports_time_and_learning_rate(rate):
    with pytest.raises(sc.ComputationError, match="Lower `learning_rate`") as error_info:
        sc.predict(sc.Scenario(students=1, activation="linear", learning_rate=rate), 100)
    # Q grows as exp((η² - 2η) t), and counts as diverged at 1e12.
    time = float(re.search(r"at time ([\d.]+\d)", str(error_info.value))[1])
    assert time == pytest.approx(math.log(1e12) / 3, rel=0.05)


def test_end_time_of_zero_returns_the_initial_state():
    assert sc.predict(sc.Scenario(), 0).Q.values.tolist() == [[[0.5, 0], [0, 0.5]]]


def test_loading_a_result_does_not_call_its_schedule(tmp_path):
    calls = []

    def compute_annealed_rate(time):
        calls.append(time)
        return 1 / (1 + time)

    result = sc.predict(sc.Scenario(learning_rate=compute_annealed_rate), 5)
    sc.save(result, tmp_path / "result.nc")
    calls.clear()
    loaded = sc.load(tmp_path / "result.nc")
    assert loaded.identical(result)
    with pytest.raises(sc.InputError, match="`learning_rate` was the function compute_annealed_rate"):
        sc.predict(read_scenario(loaded), 5)
    assert not calls
    np.testing.assert_array_equal(
        sc.predict(read_scenario(loaded).replace(learning_rate=compute_annealed_rate), 5).Q, result.Q
    )


COMPILATION_COUNT_SCRIPT = """
import softcommittee as sc
from numba.core.event import install_recorder

with install_recorder("numba:compile") as recorder:
    for fields in {}:
        sc.predict(sc.Scenario(**fields), 1)
print(len(recorder.buffer))
"""


@pytest.mark.slow
def test_second_process_loads_all_kernels_from_the_cache():
    cases = [
        {},
        *({"activation": name} for name in ("relu", "tanh", "linear")),
        {"teacher_activation": "relu"},
        {"rule": "perceptron", "labels": "sign", "students": 1},
        {"rule": "hebbian"},
    ]
    command = [sys.executable, "-c", COMPILATION_COUNT_SCRIPT.format(cases)]
    subprocess.check_call(command)
    assert subprocess.check_output(command, text=True).strip() == "0"
