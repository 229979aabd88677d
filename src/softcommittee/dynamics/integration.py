"""Error-controlled integration of ordinary differential equations, with progress reports."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.integrate import DOP853, RK45

from ..runtime.arrays import Array
from ..runtime.errors import ComputationError
from ..runtime.progress import Progress


class TimeInterval(NamedTuple):
    """The times between two consecutive breakpoints."""

    start: float
    last_interior_time: float
    """The largest float below `end`. At `end` itself, a rate that jumps has the next interval's value."""
    end: float


def compute_divergence_limit(start: Array) -> float:
    """Compute the magnitude above which a solution with the initial state `start` has diverged."""
    return 1e12 * max(1.0, float(np.abs(start).max()))


def build_divergence_error(time: float) -> ComputationError:
    """Build the error for a solution that diverges at `time`."""
    return ComputationError(f"The solution diverges at time {time:.4g}. Lower `learning_rate`.")


def split_at_breakpoints(end: float, breaks: Iterable[float]) -> Iterator[TimeInterval]:
    """Yield the intervals into which the breakpoints `breaks` divide the times from 0 to `end`."""
    for lower, upper in pairwise(sorted({0.0, float(end), *(time for time in breaks if 0 < time < end)})):
        yield TimeInterval(lower, float(np.nextafter(upper, lower)), upper)


def integrate(
    derivative: Callable[[float, Array], Array],
    start: Array,
    times: Array,
    progress: Progress,
    *,
    rtol: float,
    atol: float,
    breakpoints: Iterable[float] = (),
    method: type[DOP853 | RK45] = DOP853,
    get_tolerance_factor: Callable[[], float] = lambda: 1.0,
    compute_max_atol: Callable[[Array], Array | float] = lambda state: np.inf,
) -> Iterator[Array]:
    """Yield the solution y, of shape (n,), of dy/dt = derivative(t, y) with y(0) = start, at each of `times`.

    `times` increase. The default `method` is Dormand and Prince's of order 8. No step crosses one of
    `breakpoints`, at which the derivative has a jump or a kink. Before each step, `get_tolerance_factor`
    returns a factor on both tolerances, and `compute_max_atol` an upper limit on `atol`, of shape () or (n,).
    A solution that diverges raises `ComputationError`.
    """
    end = float(times[-1])
    divergence_limit = compute_divergence_limit(start)
    output_count = int(times[0] == 0)
    if output_count:
        yield start
    state = start
    for interval in split_at_breakpoints(end, breakpoints):

        def evaluate_in_interval(
            time: float, y: Array, max_time: float = interval.last_interior_time
        ) -> Array:
            return derivative(min(time, max_time), y)

        solver = method(evaluate_in_interval, interval.start, state, interval.end, rtol=rtol, atol=atol)
        while solver.status == "running":
            solver.rtol = rtol * get_tolerance_factor()
            solver.atol = np.minimum(atol * get_tolerance_factor(), compute_max_atol(solver.y))  # type: ignore[assignment]
            with np.errstate(all="ignore"):
                failure = solver.step()
            if failure or not np.abs(solver.y).max() < divergence_limit:
                raise build_divergence_error(solver.t)
            next_output_count = int(np.searchsorted(times, solver.t, side="right"))
            if next_output_count > output_count:
                yield from solver.dense_output()(times[output_count:next_output_count]).T
                output_count = next_output_count
            progress(solver.t / end)
        state = solver.y
