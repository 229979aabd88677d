import math

import numpy as np
import pytest
from scipy.special import erf

import softcommittee as sc


def make_pulse_points(start, end, height):
    return [(start, 0), (start, height), (end, height), (end, 0)]


def find_breakpoints(function, end):
    return (
        sc.Scenario(learning_rate=function)
        .schedule("learning_rate")
        .locate_breakpoints(np.array([end]))
        .breakpoints
    )


@pytest.mark.parametrize(
    ("function", "end", "expected"),
    [
        (lambda t: 1.5 * (100 <= t < 110), 490.0, (100, 110)),
        (lambda t: 1 + t / 500 + (100 < t <= 100.1), 490.0, (100, 100.1)),
        (lambda t: float(2 < t < 2.1), 1e9, (2, 2.1)),
        (lambda t: 0.5 ** (t // 10), 45.0, (10, 20, 30, 40)),
        (lambda t: float(t > 0), 10.0, ()),
        (lambda t: 1 - t / 25, 25.0, ()),
    ],
)
def test_jumps_are_located_exactly(function, end, expected):
    assert find_breakpoints(function, end) == expected


def test_smooth_functions_get_few_breakpoints():
    assert len(find_breakpoints(lambda t: 1 / (1 + t), 1000.0)) <= 10


@pytest.mark.parametrize("field", ["learning_rate", "weight_decay", "output_learning_rate"])
def test_one_pass_resolves_a_pulse_in_each_rate(field):
    scenario = sc.Scenario(learning_rate=0.001)
    actual = sc.predict(scenario.replace(**{field: lambda t: 1.5 * (100 < t <= 101)}), 490)
    expected = sc.predict(scenario.replace(**{field: make_pulse_points(100, 101, 1.5)}), 490)
    np.testing.assert_allclose(actual.Q, expected.Q, atol=1e-6)
    np.testing.assert_allclose(actual.generalization_error, expected.generalization_error, atol=1e-6)


@pytest.mark.parametrize(
    ("decay", "integral"),
    [
        (lambda t: math.exp(-(((t - 300) / 0.2) ** 2)), 0.2 * math.sqrt(math.pi)),
        (lambda t: 1e-3 + 0.01 * math.exp(-((t - 77) ** 2)), 0.49 + 0.01 * math.sqrt(math.pi) * erf(77)),
        (lambda t: max(0, 1 - abs(t - 123) / 0.5), 0.5),
        (lambda t: 0.1 * (t % 50 < 0.3), 0.3),
    ],
)
def test_weight_decay_integrates_narrow_features(decay, integral):
    result = sc.predict(sc.Scenario(learning_rate=0, weight_decay=decay), [490])
    assert result.Q.values[0, 0, 0] == pytest.approx(0.5 * math.exp(-2 * integral), abs=1e-6)


@pytest.mark.parametrize("method", ["local-gaussian", "dmft"])
def test_fixed_set_theories_resolve_a_pulse(method):
    scenario = sc.Scenario(students=1, alpha=4)
    actual, expected = (
        sc.predict(scenario.replace(learning_rate=rate), [120], method, accuracy=0.05)
        for rate in (lambda t: 1.5 * (100 <= t < 101), make_pulse_points(100, 101, 1.5))
    )
    np.testing.assert_allclose(actual.generalization_error, expected.generalization_error, rtol=1e-6)


def test_result_records_the_original_function():
    def get_constant_rate(t):
        return 0.5

    assert "get_constant_rate" in str(sc.predict(sc.Scenario(learning_rate=get_constant_rate), 1).attrs)


def test_a_short_pulse_late_in_a_long_run_is_found():
    late = sc.predict(sc.Scenario(learning_rate=lambda t: 1.5 * (50_001 <= t < 50_002)), [1e5])
    expected = sc.predict(sc.Scenario(learning_rate=1.5), [1])
    np.testing.assert_allclose(late.generalization_error, expected.generalization_error, rtol=1e-5)
