import numpy as np
import pytest

from softcommittee.dynamics.closures.batched_linalg import (
    compose_matrices,
    compute_eigensystems,
    multiply_transposed,
)


@pytest.mark.parametrize("K", [1, 2, 3, 6])
def test_products_and_eigensystems_match_numpy(K):
    A, B = np.random.default_rng(K).normal(size=(2, K, K, 50))
    A[:, 1:, 0], A[:, :, 1], A[:, :, 2] = 0, 0, np.eye(K)  # rank one, zero, and degenerate
    np.testing.assert_allclose(multiply_transposed(A, B), np.einsum("ijn,kjn->ikn", A, B), atol=1e-13)
    np.testing.assert_allclose(
        multiply_transposed(A[:, :, 3:4].copy(), B), np.einsum("ij,kjn->ikn", A[:, :, 3], B)
    )
    stack = multiply_transposed(A, A)
    eigenvalues, eigenvectors = compute_eigensystems(stack)
    np.testing.assert_allclose(np.sort(eigenvalues.T), np.linalg.eigvalsh(stack.T), atol=1e-12)
    np.testing.assert_allclose(compose_matrices(eigenvectors, eigenvalues), stack, atol=1e-11)
