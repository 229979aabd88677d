import numpy as np
import pytest
from scipy.special import erf

from softcommittee.dynamics.closures.gaussian_averages import (
    compute_gaussian_averages,
    compute_gaussian_errors,
)


@pytest.mark.parametrize(("K", "scale"), [(1, 1.0), (2, 1.5), (2, 1e-5), (3, 0.6)])
def test_closed_forms_match_brute_force_quadrature(K, scale):
    rng = np.random.default_rng(K)
    gaussian_count, v, gain = 300, rng.normal(size=K), rng.normal(size=K)
    mean, label = rng.normal(size=(K, gaussian_count)), rng.normal(size=gaussian_count)
    roots = scale * rng.uniform(-1, 1, size=(K, K, gaussian_count))
    cov = np.ascontiguousarray(np.einsum("ijn,kjn->ikn", roots, roots))
    G, H, Z = compute_gaussian_averages(mean, cov, label, v, gain)
    error = compute_gaussian_errors(mean, cov, label, v)

    axis_points = np.linspace(-7.5, 7.5, 151 if K < 3 else 51)
    u = np.array(np.meshgrid(*[axis_points] * K)).reshape(K, -1)
    weight = np.exp(-0.5 * np.sum(u**2, axis=0))
    weight /= weight.sum()
    for n in (0, 255, 256, 299):
        x = mean[:, n, None] + roots[:, :, n] @ u
        d = label[n] - v @ erf(x / np.sqrt(2))
        slope = np.sqrt(2 / np.pi) * np.exp(-(x**2) / 2)
        update = gain[:, None] * slope * d
        jacobian = -np.diag(x * update @ weight) - np.outer(gain, v) * (slope * weight @ slope.T)
        np.testing.assert_allclose(G[:, n], update @ weight, atol=1e-9)
        np.testing.assert_allclose(H[:, :, n], jacobian, atol=1e-9)
        np.testing.assert_allclose(Z[:, :, n], update * weight @ update.T, atol=1e-9)
        np.testing.assert_allclose(error[n], d**2 @ weight / 2, atol=1e-9)
