"""The pydantic types of a scenario's fields: what each accepts, and how it is serialized to JSON."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, is_dataclass
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, SerializationInfo

from ..runtime.arrays import Array
from .user_code import Omitted, describe_function

type Function = Callable[..., Any]
type Rows = tuple[tuple[float, ...], ...]


def parse_float_array(value: Any, allowed_ndims: tuple[int, ...], expected: str) -> Array:
    """Convert `value` to an array of finite floats, or raise `ValueError` that it must be `expected`."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError("must have rows of equal length") from None
    if array.dtype.kind not in "iuf" or array.ndim not in allowed_ndims or array.size == 0:
        raise ValueError(f"must be {expected}")
    if not np.isfinite(array).all():
        index = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0])) if array.ndim else ""
        raise ValueError(f"must be finite, but its entry [{index}] is not" if index else "must be finite")
    return array.astype(float)


def convert_to_tuples(array: Array) -> Any:
    """Convert an array to a float or to nested tuples, which compare and hash by value."""
    if array.ndim == 0:
        return float(array)
    return tuple(array.tolist() if array.ndim == 1 else map(convert_to_tuples, array))


def parse_name(value: Any, names: Collection[str], alternatives: str = "") -> str:
    """Match `value` to one of `names` in any letter case. The error lists `names`, then `alternatives`."""
    name = value.strip().lower().replace("_", "-").replace(" ", "-") if isinstance(value, str) else ""
    if name not in names:
        suggestion = "".join(f" (did you mean `{match}`?)" for match in get_close_matches(name, names, n=1))
        raise ValueError(f"must be one of {', '.join(names)}{alternatives}{suggestion}")
    return name


def _serialize_value(value: Any, context: SerializationInfo) -> Any:
    """In JSON, replace a function or a data matrix by its `Omitted` description."""
    if not context.mode_is_json():
        return value
    value = describe_function(value) if callable(value) else getattr(value, "description", value)
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value


SERIALIZER = PlainSerializer(_serialize_value)


def allow_omitted(parse: Callable[[Any], Any]) -> PlainValidator:
    """Build a validator from `parse` that also accepts what `SERIALIZER` writes for a function or data."""

    def validate_value(value: Any) -> Any:
        if isinstance(value, Mapping) and set(value) == {"omitted", "digest"}:
            return Omitted(str(value["omitted"]), str(value["digest"]))
        return value if isinstance(value, Omitted) else parse(value)

    return PlainValidator(validate_value)


def _parse_table_key(value: Any, table: str, alternatives: str = "") -> str:
    """Match `value` to a name in the table "module:NAME" of this package.

    The tables hold compiled functions, so they are imported on first use to keep numba out of `--help`.
    """
    return parse_name(value, resolve_name(f"{__package__}.{table}"), alternatives)


def _accept_name(table: str) -> PlainValidator:
    return PlainValidator(lambda value: _parse_table_key(value, table))


def _accept_name_or_function(table: str) -> PlainValidator:
    return allow_omitted(
        lambda value: value if callable(value) else _parse_table_key(value, table, ", or a function")
    )


def _parse_matrix(value: Any) -> Any:
    expected = "a list of rows of numbers, such as [[0.5, 0], [0, 0.5]], or one number"
    return convert_to_tuples(parse_float_array(value, (0, 2), expected))


def _parse_unit_values(value: Any) -> Any:
    expected = "a list with one number for each unit, or one number for all"
    return convert_to_tuples(parse_float_array(value, (0, 1), expected))


def _parse_rate(value: Any) -> Any:
    if callable(value):
        return value
    expected = "a number, a list of [time, value] points such as [[0, 1], [100, 0.1]], or a function of time"
    array = parse_float_array(value, (0, 2), expected)
    if array.ndim == 2 and array.shape[1] != 2:
        raise ValueError(f"must be {expected}")
    if np.any(array < 0):
        raise ValueError("must be greater than or equal to 0")
    if array.ndim == 2 and np.any(np.diff(array[:, 0]) < 0):
        raise ValueError("must list its [time, value] points in order of time")
    return convert_to_tuples(array)


Matrix = Annotated[float | Rows, PlainValidator(_parse_matrix), SERIALIZER]
UnitValues = Annotated[float | tuple[float, ...], PlainValidator(_parse_unit_values), SERIALIZER]
Rate = Annotated[float | Rows | Function | Omitted, allow_omitted(_parse_rate), SERIALIZER]
ActivationChoice = Annotated[
    str | Function | Omitted, _accept_name_or_function("activations:ACTIVATIONS"), SERIALIZER
]
RuleChoice = Annotated[str | Function | Omitted, _accept_name_or_function("rules:RULES"), SERIALIZER]
LossChoice = Annotated[str, _accept_name("losses:LOSSES")]
LabelChoice = Annotated[str, _accept_name("labels:LABEL_MODELS")]
SamplingChoice = Annotated[str, _accept_name("sampling:SAMPLING_ORDERS")]
