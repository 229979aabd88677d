"""The sampled training examples of one replica."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from ...runtime.arrays import Array
from .example_kernel import Accumulators, Blocks, FieldDistribution, Scratch, build_presentation_kernel
from .lanes import LANES, allocate_rows
from .presentations import draw_presentations
from .problem import DmftProblem

# Blocks draw their random numbers from pools that stay in cache. Each replica has its own, so the
# resulting error is included in the variance between replicas.
_EXAMPLE_POOL = 1024
_NORMAL_POOL = 1024


class Examples:
    """A sample of examples large enough for `rate` presentations per unit time."""

    def __init__(self, problem: DmftProblem, steps: Array, rate: float, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        K, alpha, copies = problem.K, problem.scenario.alpha, len(problem.teacher_permutations)
        distinct = LANES // copies
        self._lanes = distinct * copies
        blocks = np.ceil(rate * alpha / self._lanes)
        self.rate = blocks * self._lanes / alpha
        self._drawn, presentation_counts = draw_presentations(blocks, steps, problem.sampling, rng)
        self.counts = self._lanes * np.array([drawn.size for drawn in self._drawn])
        """The number of presentations in each step."""

        rows = K * presentation_counts
        first, factor_first = (np.append(0, np.cumsum(size)) for size in (rows, rows * (rows + 1) // 2))
        slots, pool = first[-1], 1 << (len(presentation_counts) // 4).bit_length()
        self._blocks = Blocks(
            _draw_example_pool(problem, min(max(pool, 32), _EXAMPLE_POOL), distinct, rng),
            _draw_normal_pool(copies, distinct, rng),
            (np.arange(LANES) < self._lanes).astype(np.float32),
            first,
            np.zeros_like(presentation_counts),
            factor_first,
            np.empty(factor_first[-1]),
            np.empty(slots, np.uint32),
            rng.integers(_NORMAL_POOL, size=slots, dtype=np.uint16),
            1 - 2 * rng.integers(2, size=slots, dtype=np.int8),
            allocate_rows(slots),
        )
        self._scratch = Scratch(
            np.empty((K, rows.max())),
            allocate_rows(2 * K),
            allocate_rows(2 * K),
            allocate_rows(2 * K),
            allocate_rows(2),
        )
        self._kernel = build_presentation_kernel(
            problem.activation.code, problem.components.loss.code, problem.components.rule.code
        )

    def sample_initial_updates(self) -> Array:
        """Return G (K, example) at time 0 for a subset of the examples."""
        problem = self._problem
        pool = self._blocks.examples.reshape(-1, problem.M + 1, LANES)[:32, :, : self._lanes]
        *u, labels = np.hstack(list(pool))
        x = problem.initial_weights @ np.vstack([u, self._rng.normal(size=(problem.K, labels.size))])
        return problem.components.compute_updates(x, problem.outputs, labels)

    def present_step(self, step: int, distribution: FieldDistribution) -> Accumulators:
        """Present the blocks drawn for `step`, and return the sums over them."""
        (K, M), width = distribution.teacher.shape, distribution.response_kernel.shape[1]
        slopes, products = np.zeros((2, K, width))
        sums = Accumulators(np.zeros((K, M)), slopes, products, np.zeros((1, K)), np.zeros(4))
        self._kernel(self._drawn[step], self._blocks, self._scratch, distribution, sums)
        return sums


def estimate_presentation_bytes(K: int, presentation_counts: float) -> float:
    """Return the bytes per presentation of one example that has about `presentation_counts` in all."""
    return 4 * K + (4 * K * K * (presentation_counts + 2) + 7 * K + 40) / LANES


def _pack_lanes(copies: list[Array]) -> Array:
    lanes = np.concatenate(copies, axis=-1, dtype=np.float32)
    rows, used = allocate_rows(lanes[..., 0].size), lanes.shape[-1]
    rows[:, :used], rows[:, used:] = lanes.reshape(-1, used), 0
    return rows


def _draw_example_pool(problem: DmftProblem, blocks: int, distinct: int, rng: np.random.Generator) -> Array:
    """Draw teacher fields and labels from consecutive Sobol points, which stratifies each block."""
    points = qmc.Sobol(problem.M + 1, rng=rng).random_base2((blocks * distinct - 1).bit_length())
    # Sobol points are multiples of 2⁻³⁰, and one may be 0.
    pool = ndtri(points[: blocks * distinct] + 2.0**-31).reshape(blocks, distinct, -1).swapaxes(1, 2)
    pool[:, -1] = problem.compute_labels(pool[:, :-1], pool[:, -1])
    return _pack_lanes([pool[:, [*shift, -1]] for shift in problem.teacher_permutations])


def _draw_normal_pool(copies: int, distinct: int, rng: np.random.Generator) -> Array:
    """Draw rows with one normal from each quantile. The copies of an example share their normals."""
    slots = np.arange(distinct) + rng.uniform(1e-9, 1 - 1e-9, (_NORMAL_POOL, distinct))
    rows = rng.permuted(ndtri(slots / distinct), axis=1)
    return _pack_lanes([rows] * copies)
