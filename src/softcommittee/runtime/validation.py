"""Validated arguments and frozen records, whose errors name the field, the value and the remedy."""

import difflib
import numbers
import reprlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Self

import pydantic
from pydantic import BeforeValidator, Field

from .errors import InputError


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return int(value) if isinstance(value, numbers.Integral) else value


_Numeric = BeforeValidator(_reject_boolean)
Real = Annotated[float, Field(allow_inf_nan=False), _Numeric]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _Numeric]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _Numeric]
PositiveOrInfinite = Annotated[float, Field(gt=0), _Numeric]
Count = Annotated[int, Field(ge=1), _Numeric]
Seed = Annotated[int, Field(ge=0, lt=2**63), _Numeric]


def format_unknown_name(category: str, name: object, valid_names: Iterable[str]) -> str:
    """Format the error message for a `name` that is not in `valid_names`, suggesting the closest match."""
    by_lower_case = {option.lower(): option for option in valid_names}
    matches = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    suggestion = f" Did you mean `{by_lower_case[matches[0]]}`?" if matches else ""
    choices = ", ".join(by_lower_case.values()) or "none"
    return f"Unknown {category} `{name}`.{suggestion} Choose from: {choices}."


def _format_validation_error(details: Mapping[str, Any], field: str) -> str:
    """Format one of pydantic's errors. `field` is empty for an error that involves several fields."""
    requirement = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"`{field}` {requirement}; got {reprlib.repr(details['input'])}." if field else requirement


_get_type_adapter = cache(pydantic.TypeAdapter)


def validate_argument(name: str, value: Any, annotation: Any) -> Any:
    """Convert the `value` of the argument `name` to the type `annotation`, or raise `InputError`."""
    try:
        return _get_type_adapter(annotation).validate_python(value)
    except pydantic.ValidationError as error:
        raise InputError(_format_validation_error(error.errors()[0], name)) from None


class Record(pydantic.BaseModel):
    """A frozen set of named fields, validated on construction."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", ser_json_inf_nan="strings", use_attribute_docstrings=True
    )

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except pydantic.ValidationError as error:
            messages: dict[str, str] = {}
            for details in error.errors():
                field = str(details["loc"][0]) if details["loc"] else ""
                if field and field not in type(self).model_fields:
                    messages.setdefault(field, format_unknown_name("field", field, type(self).model_fields))
                else:
                    messages.setdefault(field, _format_validation_error(details, field))
            raise InputError("\n".join(messages.values())) from None

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy in which the fields named in `changes` have new values."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)
