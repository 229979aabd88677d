"""Formatting of numbers with standard errors."""

import math
from decimal import Decimal
from typing import SupportsFloat

# The decimal exponents of the last printed digit for which fixed-point notation is used.
_FIXED_POINT_EXPONENTS = range(-7, 5)


def format_with_uncertainty(value: SupportsFloat, sem: SupportsFloat = 0.0, *, sem_digits: int = 2) -> str:
    """Format "value ± sem", with `sem_digits` significant digits in `sem` and the same last digit in `value`.

    If `sem` is NaN, or negligible at `sem_digits` + 3 significant digits of `value`, it is omitted.
    """
    value, sem = float(value), float(sem)
    value_digits = sem_digits + 3
    if not sem > 5 * 10.0**-value_digits * abs(value):
        return f"{value:.{value_digits}g}"
    if math.isinf(sem):
        return f"{value:.{value_digits}g} ± inf"
    rounded_sem = Decimal(f"{sem:.{sem_digits - 1}e}")
    notation = "zf" if rounded_sem.as_tuple().exponent in _FIXED_POINT_EXPONENTS else "ze"
    return f"{Decimal(value).quantize(rounded_sem):{notation}} ± {rounded_sem:{notation}}"
