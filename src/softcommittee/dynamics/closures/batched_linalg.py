"""Linear algebra on stacks of small matrices, of shape (K, K, node), vectorised across the nodes."""

import math

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import kernel

_MAX_JACOBI_SWEEPS = 30


def multiply_left(matrix: Array, stack: Array) -> Array:
    """Multiply each matrix of `stack` on the left by one (K, K) `matrix`."""
    return (matrix @ stack.reshape(len(stack), -1)).reshape(stack.shape)


def add_transpose(stack: Array) -> Array:
    """Compute sym A = A + Aᵀ, for one matrix or a stack."""
    return stack + stack.swapaxes(0, 1)


def transpose_stack(stack: Array) -> Array:
    """Transpose each matrix into a new contiguous stack."""
    return stack.swapaxes(0, 1).copy()


@kernel
def multiply_transposed(A: Array, B: Array) -> Array:
    """Compute A Bᵀ at each node. A stack of shape (K, K, 1) is broadcast over the nodes."""
    K, node_count = len(A), max(A.shape[2], B.shape[2])
    out = np.zeros((K, K, node_count))
    for i in range(K):
        for k in range(K):
            for j in range(K):
                if A.shape[2] == B.shape[2]:
                    for n in range(node_count):
                        out[i, k, n] += A[i, j, n] * B[k, j, n]
                else:
                    factor, row = (A[i, j, 0], B[k, j]) if A.shape[2] == 1 else (B[k, j, 0], A[i, j])
                    for n in range(node_count):
                        out[i, k, n] += factor * row[n]
    return out


def transform_covariances(A: Array, covariances: Array) -> Array:
    """Compute A Σ Aᵀ at each node, for symmetric Σ = `covariances`."""
    return multiply_transposed(A, multiply_transposed(A, covariances))


@kernel
def compose_matrices(eigenvectors: Array, eigenvalues: Array) -> Array:
    """Compute V diag(λ) Vᵀ at each node, from V (K, K, node) and λ (K, node)."""
    K, node_count = eigenvalues.shape
    out = np.zeros((K, K, node_count))
    for i in range(K):
        for k in range(K):
            for j in range(K):
                for n in range(node_count):
                    out[i, k, n] += eigenvectors[i, j, n] * eigenvalues[j, n] * eigenvectors[k, j, n]
    return out


@kernel
def _apply_rotation(first: Array, second: Array, cos: Array, sin: Array) -> None:
    """Apply a Givens rotation in place to the pair (`first`, `second`) at each node."""
    for n in range(len(cos)):
        a, b = first[n], second[n]
        first[n], second[n] = cos[n] * a - sin[n] * b, sin[n] * a + cos[n] * b


@kernel
def compute_eigensystems(stack: Array) -> tuple[Array, Array]:
    """Compute the unsorted eigenvalues (K, node) and column eigenvectors of a symmetric stack, by Jacobi."""
    K, node_count = stack.shape[1:]
    A, eigenvalues, eigenvectors = stack.copy(), np.empty((K, node_count)), np.zeros(stack.shape)
    cos, sin = np.empty(node_count), np.empty(node_count)
    for i in range(K):
        for n in range(node_count):
            eigenvalues[i, n], eigenvectors[i, i, n] = A[i, i, n], 1.0
    for _ in range(_MAX_JACOBI_SWEEPS):
        is_converged = True
        for i in range(K):
            for k in range(i):
                unconverged_count = 0
                for n in range(node_count):
                    unconverged_count += A[i, k, n] ** 2 > 1e-26 * abs(eigenvalues[i, n] * eigenvalues[k, n])
                if not unconverged_count:
                    continue
                is_converged = False
                for n in range(node_count):
                    gap, coupling = eigenvalues[k, n] - eigenvalues[i, n], 2 * A[i, k, n]
                    hypotenuse = math.sqrt(gap * gap + coupling * coupling)
                    tan = coupling / np.copysign(abs(gap) + hypotenuse + 1e-150, gap)
                    cos[n] = 1 / math.sqrt(1 + tan * tan)
                    sin[n] = tan
                for n in range(node_count):
                    eigenvalues[i, n] -= sin[n] * A[i, k, n]
                    eigenvalues[k, n] += sin[n] * A[i, k, n]
                    sin[n] *= cos[n]
                    A[i, k, n] = 0.0
                # Only the strict lower triangle of A is updated.
                for j in range(K):
                    if j != i and j != k:
                        _apply_rotation(A[max(i, j), min(i, j)], A[max(k, j), min(k, j)], cos, sin)
                    _apply_rotation(eigenvectors[j, i], eigenvectors[j, k], cos, sin)
        if is_converged:
            break
    return eigenvalues, eigenvectors


@kernel
def clip_eigenvalues(matrix: Array, min_eigenvalue: float) -> Array:
    """Raise the eigenvalues of one symmetric (K, K) `matrix` to at least `min_eigenvalue`."""
    eigenvalues, eigenvectors = compute_eigensystems(matrix.reshape(len(matrix), -1, 1))
    for i in range(len(eigenvalues)):
        eigenvalues[i, 0] = max(eigenvalues[i, 0], min_eigenvalue)
    return compose_matrices(eigenvectors, eigenvalues).reshape(matrix.shape)


def compute_square_roots(covariances: Array, min_eigenvalue: float) -> tuple[Array, Array]:
    """Compute Σ^½ and Σ^-½ at each node, with the eigenvalues of Σ raised to at least `min_eigenvalue`."""
    eigenvalues, eigenvectors = compute_eigensystems(covariances)
    deviations = np.sqrt(np.maximum(eigenvalues, min_eigenvalue))
    return compose_matrices(eigenvectors, deviations), compose_matrices(eigenvectors, 1 / deviations)
