"""One replica: a complete solve, forward in time, with its own random numbers."""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress
from .example_kernel import FieldDistribution
from .examples import Examples
from .grid import Grid
from .problem import DmftProblem
from .weights import THETA, StepParameters, advance_weights, initialize_weights, predict_fields

_DIVERGENCE_FACTOR = 1e8
# The first index of the recorded states: a step's initial boundary, or its midpoint.
_EDGE, _MIDPOINT = 0, 1


class InstabilityError(ComputationError):
    """A replica diverged at `time`, because of the dynamics or of the step size."""

    def __init__(self, time: float) -> None:
        super().__init__(f"The replica diverged at time {time:.4g}.")
        self.time = time


class States(NamedTuple):
    """Q, R and the output weights, over time."""

    Q: Array
    R: Array
    outputs: Array


class Trajectory(NamedTuple):
    """A replica's states at the step boundaries and midpoints, and its losses in each step."""

    edges: States
    midpoints: States
    losses: Array  # (step, moment), as in `Accumulators`
    counts: Array
    snapshots: dict[int, Array]  # θ and χ, at `snapshot_indices`
    distributions: list[
        tuple[Array, FieldDistribution]
    ]  # θ and the fields at each midpoint, if there are snapshots


def solve_replica(
    problem: DmftProblem,
    grid: Grid,
    rate: float,
    snapshot_indices: set[int],
    rng: np.random.Generator,
    progress: Progress,
) -> Trajectory:
    """Solve on `grid` with `rate` presentations per unit time, saving θ and χ at `snapshot_indices`."""
    examples = Examples(problem, grid.steps, rate, rng)
    weights, counts = initialize_weights(problem, grid, examples.sample_initial_updates()), examples.counts
    parameters = StepParameters(
        grid.steps, grid.learning_rate, grid.weight_decay, grid.output_learning_rate,
        (counts > 0) * grid.steps / np.maximum(counts, 1), examples.rate,
        0.0 if problem.sampling.has_discrete_steps else 0.5, problem.scenario.trains_outputs, problem.classes,
    )  # fmt: skip
    K, M, steps = problem.K, problem.M, len(grid.steps)
    limit = _DIVERGENCE_FACTOR * max(
        1.0, np.square(problem.initial_weights).sum(), np.square(problem.sqrt_T).sum()
    )
    Q, r = np.empty((2, steps + 1, K, K)), np.empty((2, steps + 1, K, M))
    outputs, losses, snapshots, distributions = np.empty((2, steps + 1, K)), np.empty((steps, 4)), {}, []
    for step in range(steps + 1):
        width = M + K * (1 + step)
        theta = weights.state[THETA, :, :width]
        Q[_EDGE, step], r[_EDGE, step], outputs[_EDGE, step] = theta @ theta.T, theta[:, :M], weights.outputs
        if not Q[_EDGE, step].trace() + outputs[_EDGE, step] @ outputs[_EDGE, step] < limit:
            raise InstabilityError(grid.edges[step])
        if step in snapshot_indices:
            snapshots[step] = weights.state[..., :width].copy()
        if step == steps:
            break
        distribution = FieldDistribution(*predict_fields(weights, parameters, step))
        Q[_MIDPOINT, step], r[_MIDPOINT, step], outputs[_MIDPOINT, step] = (
            distribution.covariance[:, -K:] + distribution.jitter,
            distribution.teacher,
            distribution.outputs,
        )
        if snapshot_indices:
            distributions.append(
                (
                    weights.midpoint[THETA, :, : width + K].copy(),
                    distribution._replace(outputs=outputs[_MIDPOINT, step]),
                )
            )
        sums = examples.present_step(step, distribution)
        losses[step] = sums.losses
        advance_weights(weights, parameters, step, sums)
        progress(((step + 1) / steps) ** 1.5)
    Q[_MIDPOINT] += r[_MIDPOINT] @ r[_MIDPOINT].mT
    R = r @ problem.sqrt_T
    edges, midpoints = (
        States(Q[_EDGE], R[_EDGE], outputs[_EDGE]),
        States(Q[_MIDPOINT, :-1], R[_MIDPOINT, :-1], outputs[_MIDPOINT, :-1]),
    )
    return Trajectory(
        edges, midpoints, losses / np.maximum(counts, 1)[:, None], counts, snapshots, distributions
    )
