"""The variables of `record`: the two-time functions and samples of the training fields."""

import numpy as np
from scipy.interpolate import make_interp_spline

from ...model.results import MAX_RECORDED_EXAMPLES
from ...runtime.arrays import Array
from .grid import Grid
from .problem import DmftProblem
from .replica import Trajectory
from .weights import CHI, THETA


def compute_correlation(trajectory: Trajectory, edges: Array) -> Array:
    """C(t, s) = J(t) J(s)ᵀ between the given edges."""
    theta = _stack_padded([trajectory.snapshots[edge][THETA] for edge in edges])
    rows = theta.reshape(-1, theta.shape[-1])
    return (rows @ rows.T).reshape(*theta.shape[:2], *theta.shape[:2]).swapaxes(1, 2)


def compute_response(problem: DmftProblem, grid: Grid, trajectory: Trajectory, edges: Array) -> Array:
    """Return χ(t, s) = ∂J(t)/∂J(s), shape (time, time2, K, K). It is 1 at t = s and 0 for t < s."""
    K = problem.K
    values = np.zeros((len(edges), len(edges), K, K))
    # A `batch_fraction` update acts at the end of its step, and a continuous one at the midpoint.
    arrivals = grid.edges[1:] if problem.sampling.has_discrete_steps else grid.edges[:-1] + grid.steps / 2
    for index, edge in enumerate(edges):
        response_kernel = (
            trajectory.snapshots[edge][CHI, :, problem.M + K :].reshape(K, edge, K).swapaxes(0, 1)
        )
        earlier = arrivals[:edge] < grid.edges[edge]
        times, known = (
            np.append(arrivals[:edge][earlier], grid.edges[edge]),
            [*response_kernel[earlier], np.eye(K)],
        )
        spline = make_interp_spline(times, known, k=min(3, len(times) - 1))
        values[index, edges <= edge] = spline(grid.edges[edges[edges <= edge]])
    return values


def sample_fields(
    problem: DmftProblem, grid: Grid, trajectory: Trajectory, edges: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """Sample x, y and z of independent examples under the solved dynamics, at the step boundaries `edges`."""
    K, M, scenario = problem.K, problem.M, problem.scenario
    normals = rng.normal(size=(M + K * (1 + edges[-1]), MAX_RECORDED_EXAMPLES))
    z = rng.normal(size=MAX_RECORDED_EXAMPLES)
    labels = problem.compute_labels(normals[:M], z)
    updates = np.zeros((K * edges[-1], MAX_RECORDED_EXAMPLES))
    for step, (midpoint, distribution) in enumerate(trajectory.distributions[: edges[-1]]):
        width = K * (step + 1)
        counts = problem.sampling.draw_presentation_counts(grid.steps[step], z.size, rng)
        for repetition in range(counts.max()):
            presented = np.flatnonzero(counts > repetition)
            x = (
                midpoint @ normals[: midpoint.shape[1], presented]
                + distribution.response_kernel @ updates[:width, presented]
            )
            x += np.linalg.cholesky(distribution.jitter) @ rng.normal(size=x.shape)
            updates[width - K : width, presented] += problem.components.compute_updates(
                x, distribution.outputs, labels[presented]
            )
    theta, chi = _stack_padded([trajectory.snapshots[edge] for edge in edges]).swapaxes(0, 1)
    x = theta @ normals + (chi[..., M + K :] * np.repeat(grid.learning_rate[: edges[-1]], K)) @ updates
    return {"x": x.swapaxes(1, 2), "y": (problem.sqrt_T @ normals[:M]).T, "z": scenario.noise * z}


def _stack_padded(states: list[Array]) -> Array:
    """Stack the states, with zero coefficients for the directions that were added after each."""
    stack = np.zeros((len(states), *states[-1].shape))
    for destination, state in zip(stack, states, strict=True):
        destination[..., : state.shape[-1]] = state
    return stack
