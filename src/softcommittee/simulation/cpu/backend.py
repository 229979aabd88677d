"""The back end that runs each trial on a thread."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...runtime.arrays import Array
from ...runtime.memory import get_available_memory, require_memory
from ...runtime.progress import Progress
from ...runtime.threads import get_thread_count, run_jobs
from ..backend import Backend
from ..plan import SimulationPlan
from .memory import estimate_trial_memory
from .trial import run_trial


class CpuBackend(Backend):
    """Runs as many trials concurrently as the threads and the available memory allow."""

    name = "CPU"
    covers = frozenset({
        "fresh examples", "fixed set", "activations", "output weights", "trained outputs", "schedules",
        "losses", "rules", "sign labels", "epochs", "batches", "batch fraction", "binary inputs",
        "structured inputs",
    })  # fmt: skip

    def require_memory(self, plan: SimulationPlan, trial_count: int) -> None:
        memory = estimate_trial_memory(plan)
        if plan.set_size:
            description, remedy = (
                f"A training set of {plan.set_size} examples",
                "Lower `dimension` or `alpha`.",
            )
        else:
            description, remedy = "A block of fresh examples", "Lower `dimension`."
        require_memory(memory.example_bytes, description, remedy)
        total_bytes = plan.estimate_result_bytes(trial_count) + memory.total_bytes
        require_memory(total_bytes, "One trial with the results", "Lower `dimension`, or `record` less.")

    def run_trials(
        self, plan: SimulationPlan, seed: int, trial_indices: Sequence[int], progress: Progress
    ) -> dict[str, Array]:
        available_bytes = get_available_memory() - plan.estimate_result_bytes(len(trial_indices))
        max_concurrent_trials = max(available_bytes // estimate_trial_memory(plan).total_bytes, 1)
        jobs = [partial(run_trial, plan, seed, index) for index in trial_indices]
        curves = run_jobs(jobs, progress, min(get_thread_count(), max_concurrent_trials))
        return {name: np.stack([curve[name] for curve in curves]) for name in curves[0]}
