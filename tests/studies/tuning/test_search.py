import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softcommittee.studies.tuning.search import estimate_sem, find_minimum
from softcommittee.studies.tuning.threshold import LogRatios, find_crossing


def wrap_without_noise(function):
    return lambda positions, coarse: (function(positions), np.full(len(positions), 1e-7))


@given(st.lists(st.floats(-0.3, 1.3), min_size=1, max_size=2))
def test_a_smooth_minimum_is_found_inside_the_box_or_on_its_edge(centre):
    minimum = find_minimum(
        wrap_without_noise(lambda x: (np.exp(2 * (x - centre)) - 2 * x).sum(axis=1)), len(centre)
    )
    np.testing.assert_allclose(minimum.position, np.clip(centre, 0, 1), atol=1e-3)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.abs(x[:, 0] - 0.37), [0.37]),
        (lambda x: np.where(x[:, 0] > 0.61, np.inf, -x[:, 0]), [0.61]),
        (lambda x: np.minimum((x[:, 0] - 0.2) ** 2 + 0.1, 9 * (x[:, 0] - 0.8) ** 2), [0.8]),
        (lambda x: 30 * (x[:, 1] - x[:, 0] ** 2) ** 2 + (x[:, 0] - 0.7) ** 2, [0.7, 0.49]),
    ],
    ids=["kink", "failure boundary", "two basins", "curved valley"],
)
def test_nonsmooth_and_nonconvex_minima_are_found(function, expected):
    np.testing.assert_allclose(
        find_minimum(wrap_without_noise(function), len(expected)).position, expected, atol=2e-3
    )


@pytest.mark.parametrize(
    ("curvature", "options"),
    [(100, {}), (1000, {"dense": True}), (1e5, {"initial_guess": np.array([0.8003])})],
)
def test_a_narrow_basin_is_found_when_a_wide_one_has_the_lowest_grid_point(curvature, options):
    def compute_values(x):
        return np.minimum((x[:, 0] - 0.2) ** 2 + 0.1, curvature * (x[:, 0] - 0.8) ** 2)

    assert find_minimum(wrap_without_noise(compute_values), 1, **options).position[0] == pytest.approx(
        0.8, abs=1e-4
    )


def test_the_sem_of_a_noisy_minimum_matches_its_error():
    rng, deviations = np.random.default_rng(0), []

    def evaluate_with_noise(positions, coarse):
        x, sems = positions[:, 0] - 0.43, np.full(len(positions), 0.009 if coarse else 0.003)
        return np.exp(2 * x) - 2 * x + rng.normal(scale=sems), sems

    for _ in range(60):
        position, samples = find_minimum(evaluate_with_noise, 1)
        deviations.append((position[0] - 0.43) / estimate_sem(samples[:, 0], position[0]))
    assert 0.6 < np.sqrt(np.mean(np.square(deviations))) < 1.5


def test_the_sem_of_a_noisy_crossing_matches_its_error():
    rng, deviations = np.random.default_rng(0), []
    for _ in range(100):
        log_ratios = {}

        def evaluate_alphas(alphas, log_ratios=log_ratios):
            log_ratios |= {alpha: 1 / 13 - 1 / alpha + rng.normal(scale=0.004) for alpha in alphas}
            alphas = np.array(sorted(log_ratios))
            return LogRatios(
                alphas, np.array([log_ratios[alpha] for alpha in alphas]), np.full(len(log_ratios), 0.004)
            )

        threshold, sem, _ = find_crossing(evaluate_alphas, 2, 100)
        deviations.append((threshold - 13) / sem)
    assert 0.6 < np.sqrt(np.mean(np.square(deviations))) < 1.4


@pytest.mark.parametrize(("log_ratio", "expected"), [(-1, np.inf), (1, np.nan), (0, np.nan)])
def test_a_log_ratio_of_constant_sign_has_no_crossing(log_ratio, expected):
    crossing = find_crossing(
        lambda alphas: LogRatios(alphas, 0 * alphas + log_ratio, 0 * alphas + 0.01), 2, 100
    )
    np.testing.assert_equal(crossing.alpha, expected)
    assert "does not significantly" in crossing.note
