"""The network being trained: the owner of the training kernel's state."""

import math
from typing import Any

import numba
import numpy as np

from ...model.optimizers import StepCoefficients
from ...runtime.arrays import Array
from ..divergence import build_divergence_error
from ..parameters import NetworkParameters
from ..plan import SimulationPlan
from ..rates import compute_step_coefficients
from .examples import ExampleBuffer
from .kernels.layout import copy_padded, pad_for_prefetch
from .kernels.state import Chunk, StudentState, allocate_workspace
from .kernels.training import compile_training_kernel
from .sources import InputSource

# Below this ratio of an update to a weight, which is two float32 epsilons, updates are lost to rounding.
_MIN_RELATIVE_UPDATE = 2.4e-7
# The mean |G| that is assumed until one is measured, and the one below which the errors are under 1e-9.
_INITIAL_MEAN_G, _CONVERGED_MEAN_G = 0.01, 2e-5
# The kernel divides by the decay factor. In float32 a factor of this magnitude is equivalent to 0.
_MIN_DECAY_FACTOR = 1e-8


class Student:
    """Trains weights in float32 for speed, and in float64 once their updates are too small for that."""

    def __init__(self, plan: SimulationPlan, source: InputSource, initial: NetworkParameters) -> None:
        components, K = plan.components, plan.scenario.K
        self._plan, self._source = plan, source
        self._dispatcher: Any = compile_training_kernel(
            components.activation.code, components.loss.code, components.rule.code
        )
        self._basis = source.create_basis_state()
        self._variances, self._min_input_deviation = None, 1.0
        if source.variances is not None:
            self._variances = copy_padded(source.variances[None], np.float32)[0]
            self._min_input_deviation = math.sqrt(source.variances[source.variances > 0].min())
        self._state = StudentState(
            weights=np.vstack([initial.hidden_weights, initial.hidden_weights]),
            weight_scale=np.ones(()),
            output_weights=np.array(initial.output_weights, float),
            pending_output_updates=np.zeros(K),
            abs_G_sum=np.zeros(()),
        )
        self._previous_first_index = 0
        self._set_precision(np.float64)

    def copy_parameters(self, stack: NetworkParameters, index: int) -> None:
        """Copy the current parameters, in the source's coordinates, to entry `index` of `stack`."""
        J = stack.hidden_weights[index]
        J[...] = self._unscaled_weights
        J *= self._state.weight_scale
        stack.output_weights[index] = self._state.output_weights

    def load_chunk(self, examples: ExampleBuffer, order: Array, first_index: int) -> None:
        """Prepare to train on the rows `order` of `examples`, which follow `first_index` presentations."""
        self._train = self._dispatcher
        self._chunk = Chunk(
            rows=examples.rows,
            input_scale=self._source.scale,
            variances=self._variances,
            order=pad_for_prefetch(order),
            labels=examples.labels[order],
            first_index=first_index,
            batch_size=self._plan.batch_size,
            coefficients=self._tabulate_coefficients(first_index, len(order)),
        )
        mean_G = self._collect_mean_G(first_index)
        # The initial weights are in float64. A later change to float64 is permanent.
        if self._basis is None and (first_index == 0 or self._state.weights.dtype == np.float32):
            dtype = np.float64 if self._is_float32_too_coarse(mean_G) else np.float32
            if self._state.weights.dtype != dtype:
                self._set_precision(dtype)

    def resolve_overload(self) -> None:
        """Select the compiled kernel for the loaded chunk, so that its calls skip numba's type dispatch.

        Dispatching on named tuples takes three times as long as the rest of an empty call.
        """
        arguments = self._state, self._workspace, self._chunk, self._basis, 0, 0
        self._train = self._dispatcher.compile(tuple(map(numba.typeof, arguments)))

    def train_on_range(self, start: int, stop: int) -> None:
        """Present the examples `start:stop` of the chunk. Raise `ComputationError` on divergence."""
        position = self._train(self._state, self._workspace, self._chunk, self._basis, start, stop)
        if position < stop:
            raise build_divergence_error(self._plan, self._chunk.first_index + position)

    def _set_precision(self, dtype: type) -> None:
        """Convert the hidden weights and the workspace to `dtype`."""
        K = self._plan.scenario.K
        self._state = self._state._replace(weights=copy_padded(self._state.weights, dtype))
        self._unscaled_weights = self._state.weights[:K, : self._source.coordinate_count]
        self._workspace = allocate_workspace(K, dtype)

    def _tabulate_coefficients(self, first_index: int, count: int) -> StepCoefficients[Array]:
        """Tabulate the coefficients of the steps that contain `count` examples from `first_index` on."""
        plan = self._plan
        steps = range(first_index // plan.batch_size, (first_index + count - 1) // plan.batch_size + 1)
        hidden_step, decay_factor, output_step = compute_step_coefficients(plan, steps)
        decay_factor = np.where(np.abs(decay_factor) < _MIN_DECAY_FACTOR, _MIN_DECAY_FACTOR, decay_factor)
        return StepCoefficients(
            np.full(len(steps), hidden_step),
            np.full(len(steps), decay_factor),
            np.full(len(steps), output_step) if plan.components.optimizer.trains_outputs else np.empty(0),
        )

    def _collect_mean_G(self, first_index: int) -> float:
        """Return the mean |G| over the chunk that ended at `first_index`, and reset the kernel's sum."""
        term_count = self._plan.scenario.K * (first_index - self._previous_first_index)
        mean_G = float(self._state.abs_G_sum) / term_count if term_count else _INITIAL_MEAN_G
        self._state.abs_G_sum[()], self._previous_first_index = 0.0, first_index
        return mean_G

    def _is_float32_too_coarse(self, mean_G: float) -> bool:
        """Return whether training has not converged, yet float32 would round away this chunk's updates."""
        state, K, N = self._state, self._plan.scenario.K, self._plan.dimension
        rms_weight = np.linalg.norm(state.weight_scale * self._unscaled_weights) / math.sqrt(K * N)
        update = self._chunk.coefficients.hidden_step.mean() * mean_G * self._min_input_deviation
        # G is proportional to small weights, so near the origin a small G does not imply convergence.
        G_scale = min(1.0, 10 * np.abs(state.output_weights).max(), 10 * rms_weight * math.sqrt(N))
        return bool(_CONVERGED_MEAN_G * G_scale < mean_G and 0 < update < _MIN_RELATIVE_UPDATE * rms_weight)
