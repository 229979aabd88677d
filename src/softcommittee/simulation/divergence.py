"""The thresholds beyond which a trial has diverged, and the error that reports it."""

from ..runtime.errors import ComputationError
from .plan import SimulationPlan

# The limit on the magnitude of a field or an output, checked for every example.
MAX_FIELD = 1e8
# The limit on trace Q + |v|², checked at the output times.
MAX_SQUARED_NORM = 1e12


def build_divergence_error(plan: SimulationPlan, presentation_count: int) -> ComputationError:
    """Build the error, with a remedy, for a trial that diverged after `presentation_count` examples."""
    optimizer, step_duration = plan.components.optimizer, plan.step_duration
    time = presentation_count // plan.batch_size * step_duration
    rates = optimizer.evaluate_rates(time)
    # A linear network is stable at about this rate, and its slopes are as steep as most activations'.
    v = plan.scenario.output_weights()[0]
    stable_rate = 1 / (max(float(v @ v), 1) * (1 + step_duration))
    suggested_rate = min(rates.learning_rate / 4, stable_rate)
    remedy = f"Lower `learning_rate`, which was then {rates.learning_rate:g}; try {suggested_rate:.2g}."
    if optimizer.trains_outputs:
        remedy += " Lower `output_learning_rate` with it."
    if rates.weight_decay * step_duration > 2:
        remedy = (
            f"Keep `weight_decay`, then {rates.weight_decay:g}, below {1 / step_duration:.3g}: "
            "above that, each step reverses the sign of the weights."
        )
    return ComputationError(f"The simulation diverged at time {time:.4g}. {remedy}")
