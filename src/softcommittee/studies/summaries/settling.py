"""The convergence test behind the summary `settled`."""

import numpy as np

from .curve import MIN_Z_SCORE, Curve

# Bounds on the change between the last two tenths of the run, relative to the error and to its range.
_MAX_RELATIVE_CHANGE = 0.005
_MAX_FRACTION_OF_RANGE = 0.02


def has_settled(curve: Curve) -> bool:
    """Test whether the means over the last two tenths of the run agree, within a tolerance or the noise.

    The tolerance scales with the range of the curve too, which excludes a run too short to change the error.
    A noisy curve must pass the same test on its last two fifths, which detect a drift of half the slope.
    """
    tolerance = min(
        _MAX_RELATIVE_CHANGE * abs(curve.values[-1]), _MAX_FRACTION_OF_RANGE * np.ptp(curve.values)
    )
    for fraction in (0.1, 0.2):
        before, before_sem = curve.average_between(1 - 2 * fraction, 1 - fraction)
        after, after_sem = curve.average_between(1 - fraction, 1)
        noise = MIN_Z_SCORE * np.hypot(before_sem, after_sem)
        if abs(after - before) > max(tolerance * fraction / 0.1, noise, curve.resolution):
            return False
        if noise <= max(tolerance, curve.resolution):
            break
    return True
