"""How a result records a user's function or data: as a name and a digest, never as the object itself."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from ..runtime.errors import InputError


@dataclass(frozen=True)
class Omitted:
    """The placeholder for a function or a data matrix in a scenario that was read from a result."""

    omitted: str
    """A description, such as "the function softsign"."""
    digest: str

    def __str__(self) -> str:
        return self.omitted


def require_not_omitted[Value](field: str, value: Value | Omitted) -> Value:
    """Return the `value` of a scenario's `field`, or raise `InputError` if it is a placeholder."""
    if isinstance(value, Omitted):
        raise InputError(
            f"`{field}` was {value}, which a result does not store, so this scenario cannot be run. "
            f"Supply it again with `scenario.replace({field}=...)`."
        )
    return value


def get_python_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Unwrap a numba dispatcher. Any other callable is returned unchanged."""
    return getattr(function, "py_func", function)


def is_package_function(value: object) -> bool:
    """Return whether `value` is a top-level function of this package."""
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return isinstance(value, FunctionType) and package == "softcommittee" and "<" not in value.__qualname__


def describe_function(function: Callable[..., Any]) -> Omitted:
    """Build the placeholder for `function`, whose digest changes with its code and the values it reads."""
    # The traversal imports numba, which stating a scenario does not otherwise need.
    from .fingerprints.traversal import compute_fingerprint

    name = getattr(function, "__name__", type(function).__name__)
    return Omitted(f"the function {name}", compute_fingerprint(function).digest)


def compute_digest(*parts: bytes) -> str:
    """Hash `parts` to 16 hexadecimal digits."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
