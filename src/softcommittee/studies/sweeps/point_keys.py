"""The key that identifies a point of a sweep in a store."""

import inspect
import json
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import xarray as xr

from ...model.fingerprints.traversal import Fingerprint, compute_fingerprint
from ...model.user_code import compute_digest, describe_function, is_package_function
from ...runtime.kernel_cache import compute_source_digest
from ...runtime.validation import Record
from .calls import Call, Run

_PACKAGE_DIRECTORY = Path(__file__).parents[2]
# These functions are compiled from the current values of their globals, and Python never calls them.
_COMPILED_FIELDS = frozenset({"activation", "teacher_activation", "rule"})


class _UntrackedInputError(Exception):
    """A call depends on an input that its key cannot cover."""


def build_point_keys(calls: Sequence[Call]) -> list[str | None]:
    """Build each call's key: a canonical text of everything that determines its result.

    None marks a call that must not be stored.
    """
    builder = _KeyBuilder()
    keys: list[str | None] = []
    reasons: set[str] = set()
    for call in calls:
        try:
            keys.append(builder.build_key(call))
        except _UntrackedInputError as error:
            keys.append(None)
            reasons.add(str(error))
    for reason in sorted(reasons):
        warnings.warn(
            f"`store` is not used for the points where {reason}, since a stored result could be stale. "
            "To store them, compute that input beforehand and pass its value to the function.",
            stacklevel=2,
        )
    return keys


@cache
def compute_package_digest() -> str:
    """Hash the source of every subpackage, and the versions of Python and the numerical libraries."""
    layers = sorted(path.parent.name for path in _PACKAGE_DIRECTORY.glob("*/__init__.py"))
    return compute_digest(
        scipy.__version__.encode(), *(compute_source_digest(layer).encode() for layer in layers)
    )


class _KeyBuilder:
    """Builds the keys of one list of calls, and encodes each object that they share once.

    The memos are indexed by `id`, so the calls must outlive the builder and stay unmodified.
    """

    def __init__(self) -> None:
        self._fingerprints: dict[int, Fingerprint] = {}
        self._defaults: dict[int, dict[str, Any]] = {}
        self._problems: dict[int, str] = {}
        self._entries: dict[tuple[str, int], str] = {}

    def build_key(self, call: Call) -> str:
        """Build the JSON text of the key. Raise `_UntrackedInputError` if `call` must not be stored."""
        run_digest = self._require_digest("run", call.run)
        # A public call and the function that it wraps have one name, and share their points.
        run_key = call.run.__name__ if is_package_function(call.run) else run_digest
        arguments = self._get_defaults(call.run) | dict(call.arguments)
        arguments.pop("progress", None)
        if self._fingerprints[id(call.run)].creates_generator and any(v is None for v in arguments.values()):
            raise _UntrackedInputError("`run` depends on a random generator whose seed may be None")
        # A user's `run` can distinguish 1 from 1.0, and a list from an array.
        encode = self._encode_argument if is_package_function(call.run) else self._require_digest
        entries = ", ".join(f'"{name}": "{encode(name, arguments[name])}"' for name in sorted(arguments))
        return (
            f'{{"problem": {self._encode_problem(call.problem)}, "arguments": {{{entries}}}, '
            f'"run": "{run_key}", "version": "{call.version}", "source": "{compute_package_digest()}"}}'
        )

    def _require_digest(self, name: str, value: object) -> str:
        """Return the digest of `value`, or raise `_UntrackedInputError` if it cannot cover every input."""
        if (fingerprint := self._fingerprints.get(id(value))) is None:
            fingerprint = self._fingerprints[id(value)] = compute_fingerprint(value)
        if fingerprint.untracked_input:
            raise _UntrackedInputError(f"`{name}` depends on {fingerprint.untracked_input}")
        if fingerprint.stale_function and name not in _COMPILED_FIELDS:
            raise _UntrackedInputError(
                f"`{name}` depends on the globals that `{fingerprint.stale_function}` read when it was "
                "compiled or memoized"
            )
        return fingerprint.digest

    def _get_defaults(self, run: Run) -> dict[str, Any]:
        if id(run) not in self._defaults:
            parameters = list(inspect.signature(run).parameters.values())[1:]
            self._defaults[id(run)] = {p.name: p.default for p in parameters if p.default is not p.empty}
        return self._defaults[id(run)]

    def _encode_argument(self, name: str, value: object) -> str:
        """Compute the digest of an argument of this package's calls, which convert equal numbers alike."""
        key = f"argument {name}", id(value)
        if key not in self._entries:
            content_digest = self._require_digest(name, value)
            is_numeric = isinstance(value, int | float | list | tuple | range | np.ndarray | np.generic)
            self._entries[key] = (
                compute_digest(json.dumps(convert_to_json_types(value)).encode())
                if is_numeric
                else content_digest
            )
        return self._entries[key]

    def _encode_problem(self, problem: Record) -> str:
        if id(problem) not in self._problems:
            entries = [f'"type": "{self._require_digest("problem", type(problem))}"']
            for name, value in vars(problem).items():
                if (entry := self._entries.get((name, id(value)))) is None:
                    entry = self._entries[name, id(value)] = f'"{name}": {self._encode_field(name, value)}'
                entries.append(entry)
            self._problems[id(problem)] = f"{{{', '.join(entries)}}}"
        return self._problems[id(problem)]

    def _encode_field(self, name: str, value: object) -> str:
        # Validation has given each field one canonical type.
        if value is None or isinstance(value, str | int | float | tuple):
            return json.dumps(value)
        return f'{{"digest": "{self._require_digest(name, value)}"}}'


def convert_to_json_types(value: Any) -> Any:
    """Convert a setting to JSON's types. Equal numbers become identical, and a function its digest."""
    if isinstance(value, Record):
        return {type(value).__name__: convert_to_json_types(json.loads(value.model_dump_json()))}
    if isinstance(value, np.ndarray | np.generic | xr.DataArray):
        return convert_to_json_types(np.asarray(value).tolist())
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int | float):
        return int(value) if abs(value) < 2**53 and value == int(value) else value
    if isinstance(value, Mapping):
        return {str(key): convert_to_json_types(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, set | frozenset):
        return sorted(map(convert_to_json_types, value), key=str)
    if isinstance(value, list | tuple | range):
        return [convert_to_json_types(entry) for entry in value]
    if isinstance(value, partial):
        return convert_to_json_types([value.func, value.args, value.keywords])
    if is_package_function(value):
        return value.__name__
    if inspect.isroutine(value) or hasattr(value, "py_func"):
        return [str(described := describe_function(value)), described.digest]
    return compute_fingerprint(value).digest
