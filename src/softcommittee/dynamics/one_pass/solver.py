"""Integration of a task's equations, and conversion of the solution to a learning curve."""

import numpy as np
from scipy.integrate import DOP853, RK45

from ...model.averages import compute_errors
from ...runtime.arrays import Array
from ...runtime.progress import Progress
from ..integration import integrate
from ..method import Task
from .closed_forms import ClosedFormAverager
from .compiled_solver import solve_compiled
from .equations import Averager, Averages, compute_derivative
from .error_bounds import build_error_control, compute_tolerance_factor, fill_error_bounds
from .layout import allocate_summaries, build_layout, expand_summaries, fill_summary


class OnePassSolver:
    """The equations of one task. A solution holds the summary at each output time, (times, entries + K)."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.layout, self.initial_state = build_layout(task.components)

    def solve_closed_form(self, averager: ClosedFormAverager, tolerance: float) -> Array:
        """Solve with a `tolerance` for each step, in compiled code unless a schedule is a Python function."""
        components = self.task.components
        if any(schedule.is_function for schedule in components.optimizer.schedules):
            return self.solve_with_averager(averager, tolerance, self.task.progress)
        control = build_error_control(components, tolerance)
        return solve_compiled(self.task, self.layout, self.initial_state, averager, control)

    def solve_with_averager(
        self, averager: Averager, tolerance: float, progress: Progress, is_sampled: bool = False
    ) -> Array:
        """Solve with a `tolerance` for each step. Sampled averages are not smooth, and use a lower order."""
        layout, times, optimizer = self.layout, self.task.times, self.task.components.optimizer
        control = build_error_control(self.task.components, tolerance)
        completed_fraction, tolerance_factor = 0.0, 1.0

        def report_progress(fraction: float) -> None:
            nonlocal completed_fraction
            completed_fraction = fraction
            progress(fraction)

        def average_and_update_tolerance(C: Array, w: Array, pairs: Array) -> Averages:
            nonlocal tolerance_factor
            averages = averager(C, w, pairs)
            tolerance_factor = compute_tolerance_factor(averages.diffusion, tolerance, control.rounding_error)
            return averages

        def evaluate_derivative(time: float, state: Array) -> Array:
            # A step on many points is slow, so check for cancellation in each of its stages.
            progress(completed_fraction)
            return compute_derivative(
                layout, average_and_update_tolerance, state, optimizer.evaluate_rates(time)
            )

        def compute_max_atol(state: Array) -> Array:
            bounds = np.empty(len(state))
            fill_error_bounds(layout, control.initial_scales, state, bounds)
            return bounds

        states = integrate(
            evaluate_derivative,
            self.initial_state,
            times,
            report_progress,
            rtol=tolerance,
            atol=tolerance,
            breakpoints=optimizer.breakpoints,
            method=RK45 if is_sampled else DOP853,
            get_tolerance_factor=lambda: tolerance_factor,
            compute_max_atol=compute_max_atol,
        )
        summaries = allocate_summaries(layout, len(times))
        for state, summary in zip(states, summaries, strict=True):
            fill_summary(layout, np.ascontiguousarray(state), summary)
        return summaries

    def build_curve(self, summaries: Array) -> dict[str, Array]:
        """Build the variables of the result, for one solution or a stack of them."""
        Q, R, v = expand_summaries(self.layout, summaries)
        curve = compute_errors(self.task.components, Q, R, v) | {"Q": Q, "R": R}
        curve["training_error"] = curve["test_error"].copy()
        return curve | {"student_outputs": v.copy()} if self.layout.trains_outputs else curve
