"""Estimates of a solve's memory and CPU time, and the limits on them."""

from ...model.components import Components
from ...model.results import MAX_RECORDED_EXAMPLES
from ...runtime.errors import InputError
from ...runtime.memory import require_memory
from ..method import Task
from .examples import estimate_presentation_bytes

MAX_PRESENTATIONS = 200
"""The limit on the mean presentations per example: t/alpha, or the number of full-batch steps."""
MAX_HISTORY_ROWS = 16_000
"""The limit on steps × students."""
REPLICA_BYTES = 5e8, 1.5e9
"""The limits on the memory of a replica's examples: when reducing the variance, and the bias."""
# The expected cost of a whole solve, in units of its first round.
_TOTAL_COST_RATIO = 8


class CostModel:
    """Estimates from operation counts. They do not depend on the machine, so neither does any result."""

    def __init__(self, task: Task) -> None:
        scenario = task.scenario
        self._K, self._M, self._task = scenario.K, scenario.M, task
        self.span = (task.times[-1] or 1e-9) + Components(scenario).sampling.compute_step_duration()
        self._presentations = self.span / scenario.alpha
        self.bytes_per_rate = self.span * estimate_presentation_bytes(scenario.K, self._presentations)

    def estimate_memory(self, step_count: float, rate: float) -> float:
        """Return the bytes of one replica with `rate` presentations per unit time."""
        rows, outputs = step_count * self._K, len(self._task.times) * self._K
        recorded = 8 * rows * (rows + 4 * outputs + 2 * MAX_RECORDED_EXAMPLES) if self._task.record else 0
        return rate * self.bytes_per_rate + 12 * rows**2 + recorded

    def estimate_seconds(self, step_count: float, rate: float) -> float:
        """Return the CPU time of one fine replica and its coarse replicas."""
        K, count = self._K, self._presentations
        examples = rate * self.span * (K * (2 + self._M / 4) + K * K * count * (0.1 + K * count / 1500))
        return 1e-9 * (2.2 * examples + 0.2 * (K * step_count) ** 3) + 3e-4 * step_count

    def check_limits(self, step_count: float, rate: float, replica_count: int, minutes: float) -> None:
        """Raise `InputError` if a first round of this size exceeds a limit."""
        end, alpha = self._task.times[-1], self._task.scenario.alpha
        if end / alpha > MAX_PRESENTATIONS:
            raise InputError(
                f"`dmft` supports at most time/alpha = {MAX_PRESENTATIONS} presentations per example; got "
                f"`time` = {end:g} at `alpha` = {alpha:g}. End by time {MAX_PRESENTATIONS * alpha:g}, raise "
                "`alpha`, or use `simulate`."
            )
        remedies = [
            "Shorten `time`",
            "drop `batch_fraction`" if self._task.scenario.batch_fraction else "lower `learning_rate`",
            *(["use fewer `students`"] if step_count < self._K else []),
            *(["ask for fewer output times with `record`"] if self._task.record else []),
        ]
        if step_count * self._K > MAX_HISTORY_ROWS:
            raise InputError(
                f"`dmft` supports at most {MAX_HISTORY_ROWS} steps × students, and `time` = {end:g} with "
                f"`students` = {self._K} needs at least {step_count * self._K:.0f}. {', '.join(remedies)}, "
                "or use `simulate`."
            )
        first_round = replica_count * self.estimate_seconds(step_count, rate) / 60
        if first_round > max(minutes / _TOTAL_COST_RATIO, 1):
            raise InputError(
                f"`dmft` needs at least {step_count:.0f} steps to reach `time` = {end:g}, and may take "
                f"{_TOTAL_COST_RATIO * first_round:.0f} minutes of one core. {', '.join(remedies)}, use "
                "`simulate`, or allow that long with `methods.DMFT(minutes=...)`."
            )
        two_times = len(self._task.record - {"fields"}) * 8 * (len(self._task.times) * self._K) ** 2
        fields = (
            ("fields" in self._task.record) * 16 * MAX_RECORDED_EXAMPLES * len(self._task.times) * self._K
        )
        require_memory(
            self.estimate_memory(step_count, rate) + 40 * two_times + fields,
            f"`dmft` to `time` = {end:g}",
            "Shorten `time`, ask for fewer output times, or use `simulate`.",
        )
