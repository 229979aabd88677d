"""The covariance of the fields (x, y), and its factorization."""

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array

# Eigenvalues below this fraction of the largest are rounding error.
RANK_TOLERANCE = 1e-12


class FieldFactors(NamedTuple):
    """The fields in terms of independent standard normals u (M of them) and z (K of them)::

    y = teacher_root u        x = loadings u + residual_covariance^½ z
    """

    teacher_root: Array
    """T^½, of shape (M, M)."""
    whitening: Array
    """T^-½, of shape (M, M), taken on the range of T."""
    loadings: Array
    """R T^-½, of shape (..., K, M)."""
    residual_covariance: Array
    """Q - R T⁻¹ Rᵀ, of shape (..., K, K): the covariance of x given y."""

    def build_student_factor(self) -> Array:
        """Build the matrix L of shape (..., K, M + K) with x = L (u, z)."""
        return np.concatenate([self.loadings, compute_matrix_power(self.residual_covariance, 0.5)], axis=-1)

    def build_teacher_factor(self) -> Array:
        """Build the matrix L of shape (M, M + K) with y = L (u, z)."""
        return np.pad(self.teacher_root, [(0, 0), (0, self.loadings.shape[-2])])


class FieldMoments(NamedTuple):
    """The second moments of the student's fields x and the teacher's fields y, which have mean 0.

    For isotropic inputs these are the overlaps of the weights J and B. `Q` and `R` may be stacks.
    """

    Q: Array
    """E[x xᵀ] = J Jᵀ, of shape (..., K, K)."""
    R: Array
    """E[x yᵀ] = J Bᵀ, of shape (..., K, M)."""
    T: Array
    """E[y yᵀ] = B Bᵀ, of shape (M, M)."""

    def build_covariance(self) -> Array:
        """Build the (K + M) × (K + M) covariance of (x, y), for a single state."""
        return np.block([[self.Q, self.R], [self.R.T, self.T]])

    def factorize(self) -> FieldFactors:
        """Split the student's fields into their regression on the teacher's fields and a residual."""
        teacher_root, whitening = compute_matrix_power(self.T, 0.5), compute_matrix_power(self.T, -0.5)
        return FieldFactors(teacher_root, whitening, *split_student_fields(self.Q, self.R, whitening))


def split_student_fields(Q: Array, R: Array, whitening: Array) -> tuple[Array, Array]:
    """Compute the `loadings` and `residual_covariance` of `FieldFactors`, from a precomputed T^-½."""
    loadings = R @ whitening
    return loadings, Q - loadings @ loadings.mT


def compute_matrix_power(matrix: Array, exponent: float) -> Array:
    """Raise positive semidefinite matrices (..., n, n) to a power, on their range if they are singular."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    in_range = eigenvalues > RANK_TOLERANCE * np.maximum(eigenvalues[..., -1:], 0.0)
    powers = np.power(eigenvalues, exponent, out=np.zeros_like(eigenvalues), where=in_range)
    return (eigenvectors * powers[..., None, :]) @ eigenvectors.mT
