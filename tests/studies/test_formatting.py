import math

import pytest

from softcommittee.studies.formatting import format_with_uncertainty


@pytest.mark.parametrize(
    ("value", "sem", "sem_digits", "expected"),
    [
        (0.034791, 0.000852, 2, "0.03479 ± 0.00085"),
        (2.1, 0.06, 2, "2.100 ± 0.060"),
        (1.2345, 0.0996, 2, "1.23 ± 0.10"),
        (-0.0001, 0.25, 2, "0.00 ± 0.25"),
        (1.2342e-9, 3.21e-11, 2, "1.234e-9 ± 3.2e-11"),
        (0.123456, 1e-7, 2, "0.12346"),
        (0.123456, math.nan, 2, "0.12346"),
        (0.5, math.inf, 2, "0.5 ± inf"),
        (math.nan, 0.1, 2, "nan"),
        (math.inf, 0.1, 2, "inf"),
        (0.029137, 0.0012, 1, "0.029 ± 0.001"),
        (151.34, 42, 1, "150 ± 40"),
        (0.123456, 1e-5, 1, "0.1235"),
    ],
)
def test_value_is_rounded_to_the_last_digit_of_its_sem(value, sem, sem_digits, expected):
    assert format_with_uncertainty(value, sem, sem_digits=sem_digits) == expected
