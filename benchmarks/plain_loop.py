"""The plain loop: the baseline of every simulation benchmark, and the reference for the tuned kernels.

It is what a careful user would write with numba: float64 weights, float32 inputs from NumPy's generator,
and for each example a pass for the fields and then a pass for the update. It covers erf units with unit
output weights. The training errors of all output times come from one matrix product.
"""

import math

import numba
import numpy as np
from scipy.special import erf

from softcommittee.model.moments import compute_matrix_power


@numba.njit(cache=True, fastmath=True, nogil=True)
def train_on_examples(J, inputs, labels, order, learning_rate, weight_decay):
    """Apply one step of SGD to J (K, N), in place, for each row index in `order`."""
    K, N = J.shape
    x = np.empty(K)
    decay_factor = 1 - weight_decay / N
    for row in order:
        residual = float(labels[row])
        for i in range(K):
            field = 0.0
            for j in range(N):
                field += J[i, j] * inputs[row, j]
            x[i] = field
            residual -= math.erf(field / math.sqrt(2))
        for i in range(K):
            update = learning_rate / N * residual * math.sqrt(2 / math.pi) * math.exp(-(x[i] ** 2) / 2)
            for j in range(N):
                J[i, j] = decay_factor * J[i, j] + update * inputs[row, j]


def compute_outputs(fields):
    """Compute Σ_i erf(x_i/√2) from `fields` (..., units)."""
    return erf(fields / math.sqrt(2)).sum(axis=-1)


def compute_generalization_error(Q, R, T):
    """Compute the generalization error of erf committees from stacks of overlaps."""

    def sum_arcsines(C, A, B):
        a, b = (np.sqrt(1 + np.diagonal(X, axis1=-2, axis2=-1)) for X in (A, B))
        return np.arcsin(C / (a[..., :, None] * b[..., None, :])).sum(axis=(-2, -1))

    return (sum_arcsines(Q, Q, Q) + sum_arcsines(T, T, T) - 2 * sum_arcsines(R, Q, T)) / np.pi


def run_trial(scenario, times, dimension, seed=0):
    """Run one trial, with its data, and return a dict of Q, R and two errors at the output `times`."""
    rng = np.random.default_rng(seed)
    K, N, overlaps = scenario.K, dimension, scenario.overlaps()
    basis = np.linalg.qr(rng.standard_normal((N, K + scenario.M)))[0]
    vectors = compute_matrix_power(overlaps.build_covariance(), 0.5) @ basis.T
    J, B = vectors[:K], vectors[K:]

    def draw_examples(count):
        inputs = rng.standard_normal((count, N), dtype=np.float32)
        return inputs, compute_outputs(inputs @ B.T.astype(np.float32)) + scenario.noise * rng.normal(
            size=count
        )

    rates = float(scenario.learning_rate), float(scenario.weight_decay)
    if not scenario.fresh_examples:
        inputs, labels = draw_examples(round(scenario.alpha * N))
    snapshots = []
    for step_count in np.diff(np.rint(np.asarray(times) * N).astype(int), prepend=0):
        if scenario.fresh_examples:
            for start in range(0, step_count, 100):
                count = min(100, step_count - start)
                train_on_examples(J, *draw_examples(count), np.arange(count), *rates)
        else:
            train_on_examples(J, inputs, labels, rng.integers(len(inputs), size=step_count), *rates)
        snapshots.append(J.copy())

    students = np.array(snapshots)
    Q, R = students @ students.mT, students @ B.T
    error = compute_generalization_error(Q, R, overlaps.T)
    training_error = error + scenario.noise**2 / 2
    if not scenario.fresh_examples:
        columns, squared_residuals = students.reshape(-1, N).T.astype(np.float32), 0.0
        for start in range(0, len(inputs), 1000):
            fields = (inputs[start : start + 1000] @ columns).reshape(-1, len(students), K)
            squared_residuals += np.square(compute_outputs(fields) - labels[start : start + 1000, None]).sum(
                axis=0
            )
        training_error = squared_residuals / (2 * len(inputs))
    return {"Q": Q, "R": R, "generalization_error": error, "training_error": training_error}
