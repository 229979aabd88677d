"""Validation of the `labels` and `panels` arguments of `plot`."""

from collections.abc import Sequence

from ...runtime.errors import InputError
from ...runtime.validation import format_unknown_name


def validate_labels(labels: Sequence[str] | None, result_count: int) -> None:
    """Raise `InputError` unless `labels` is None or has `result_count` entries."""
    if labels is not None and (isinstance(labels, str) or len(labels) != result_count):
        raise InputError(
            f"`labels` must list one label for each of the {result_count} results; got {labels!r}."
        )


def validate_panels(panels: Sequence[str], available_panels: Sequence[str]) -> None:
    """Raise `InputError` if `panels` is empty or has a name that is not in `available_panels`."""
    for name in panels or [""]:
        if name not in available_panels:
            raise InputError(format_unknown_name("`panels` entry", name, available_panels))
