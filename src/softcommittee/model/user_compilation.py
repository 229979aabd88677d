"""Compilation of a user's scalar function, with errors that name the field and the line."""

import inspect
import reprlib
from typing import Any

from ..runtime.compilation import inlined
from ..runtime.errors import InputError
from .field_types import Function
from .fingerprints.snapshots import snapshot_function
from .fingerprints.traversal import compute_fingerprint
from .user_code import compute_digest, describe_function, get_python_function

# These are kept alive, so that no other object is given an id that is part of an identity.
_OPAQUE_OBJECTS: dict[int, object] = {}


def identify_user_function(function: Function) -> int:
    """Compute a 60-bit integer that changes with the function's code and the values that numba freezes."""
    fingerprint = compute_fingerprint(function)
    # Machine code binds an opaque object, such as a C function, by address.
    opaque_objects = {id(value): value for value in fingerprint.opaque_objects}
    _OPAQUE_OBJECTS.update(opaque_objects)
    return int(compute_digest(fingerprint.digest.encode(), repr(list(opaque_objects)).encode())[:15], 16)


def compile_user_function(field: str, function: Function, parameters: tuple[str, ...]) -> tuple[Any, int]:
    """Compile a function of the real `parameters`. Return it with the number of values that it returns."""
    source = get_python_function(function)
    if not inspect.isfunction(source):
        if len(parameters) > 1:
            raise InputError(f"`{field}` must be written with `def` or `lambda`; got {reprlib.repr(source)}.")
        # A built-in such as `np.sin`, which numba can call but not compile.
        source = lambda x: function(x)  # noqa: E731
    try:
        compiled = inlined(snapshot_function(source))
        result = compiled(*[0.5] * len(parameters))
    except Exception as error:
        raise InputError(
            f"`{field}`, {describe_function(function)}, cannot be compiled. "
            f"{_format_cause(function, error)}\nMake it a function of the numbers ({', '.join(parameters)}) "
            "with arithmetic, `math` and NumPy's scalar functions, and mark any helper that it calls with "
            "`@numba.njit`."
        ) from error
    values = result if isinstance(result, tuple) else (result,)
    if not all(isinstance(value, int | float) for value in values):
        raise InputError(
            f"`{field}`, {describe_function(function)}, must return a real number; got {result!r}."
        )
    return compiled, len(values)


def _format_cause(function: Function, error: Exception) -> str:
    """Extract the source location and the first informative line from numba's `error`."""
    source = get_python_function(function)
    if not inspect.isfunction(source):
        return "numba does not support it."
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    definition = f'File "{source.__code__.co_filename}", line {source.__code__.co_firstlineno}:'
    location = next((line for line in lines if line.startswith('File "')), definition)
    return f"{location} {next((line for line in lines if not line.startswith('Failed in')), repr(error))}"
