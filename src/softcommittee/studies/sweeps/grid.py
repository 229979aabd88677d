"""The validated grid of a sweep: its axes, and the call at each of their combinations."""

import inspect
import itertools
import json
import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pydantic

from ...dynamics.method import Method
from ...dynamics.methods import METHODS
from ...model.user_code import is_package_function
from ...runtime.errors import InputError
from ...runtime.validation import Count, Positive, Record, Seed, format_unknown_name, validate_argument
from .calls import Call, Failure, Run
from .layout import build_axis_labels
from .point_keys import convert_to_json_types

MAX_POINT_COUNT = 1_000_000
# Validating a problem takes about 0.3 ms, so a larger grid has only this many validated before it starts.
_MAX_PREVALIDATED_PROBLEMS = 2000
# The swept arguments of the library's calls are validated here, since a late point may run hours later.
_ARGUMENT_TYPES = {"dimension": Count, "trials": Count, "seed": Seed, "examples_per_weight": Positive}


class Grid:
    """The product of the lists in `over`, as an iterable of calls that are built on demand.

    The constructor validates every value and every combination of fields; in a very large grid, the corners
    and a sample of the combinations.
    """

    def __init__(self, problem: Record, over: Any, run: Run, arguments: Mapping[str, Any]) -> None:
        if not isinstance(over, Mapping) or not over:
            raise InputError(
                '`over` must map names to lists of values, such as {"alpha": [5, 10, 20]}; '
                f"got {reprlib.repr(over)}."
            )
        self.fields = [name for name in over if name in type(problem).model_fields]
        """The swept names that are fields of the problem. The others are arguments of `run`."""
        axes = {name: _parse_axis_values(name, values) for name, values in over.items()}
        swept_arguments = {name: values for name, values in axes.items() if name not in self.fields}
        _validate_run_arguments(problem, run, arguments, swept_arguments)
        if (count := math.prod(map(len, axes.values()))) > MAX_POINT_COUNT:
            raise InputError(
                f"`over` has {count} points, and the limit is {MAX_POINT_COUNT}. Use fewer values."
            )

        self._base_problem, self._axes, self._run, self._arguments = problem, axes, run, arguments
        self._problems: dict[tuple[int, ...], Record] = {}
        for indices in _select_indices_to_validate([len(axes[name]) for name in self.fields]):
            self._get_problem(indices)
        self.values = {
            name: self._serialize_field_values(name)
            if name in self.fields
            else list(map(convert_to_json_types, values))
            for name, values in axes.items()
        }
        """Each axis's values in JSON's types."""
        self.labels = {name: build_axis_labels(values) for name, values in self.values.items()}
        for name, labels in self.labels.items():
            if len(set(labels.tolist())) < len(labels):
                raise InputError(
                    f"`over` repeats a value of `{name}`; got {reprlib.repr(axes[name])}. Remove it."
                )

    @property
    def calls(self) -> list[Call]:
        """The calls of all valid points."""
        return [call for call in self if isinstance(call, Call)]

    def __len__(self) -> int:
        return math.prod(map(len, self._axes.values()))

    def __iter__(self) -> Iterator[Call | Failure]:
        """Yield each point's call, last axis fastest, or a refusal if its fields are incompatible."""
        for indices in itertools.product(*(range(len(values)) for values in self._axes.values())):
            point = dict(zip(self._axes, indices, strict=True))
            try:
                problem = self._get_problem(tuple(point.pop(name) for name in self.fields))
            except InputError as error:
                yield Failure("refusal", str(error))
            else:
                swept_arguments = {name: self._axes[name][index] for name, index in point.items()}
                yield Call(self._run, problem, {**self._arguments, **swept_arguments})

    def _get_problem(self, indices: tuple[int, ...]) -> Record:
        """Return the validated problem at one index for each name in `fields`."""
        if indices not in self._problems:
            changes = {
                name: self._axes[name][index] for name, index in zip(self.fields, indices, strict=True)
            }
            self._problems[indices] = _replace_fields(self._base_problem, changes)
        return self._problems[indices]

    def _serialize_field_values(self, field: str) -> list[Any]:
        """Validate each value on the axis `field`, and convert it to JSON's types."""
        adapter = pydantic.TypeAdapter(type(self._base_problem).model_fields[field].rebuild_annotation())

        def serialize_value(index: int, value: Any) -> Any:
            # A number needs no whole problem, unless it is invalid: the problem's error names the point.
            if isinstance(value, int | float | np.number):
                with suppress(pydantic.ValidationError):
                    validated = adapter.validate_python(value)
                    is_number = isinstance(validated, int | float)
                    return validated if is_number else json.loads(adapter.dump_json(validated))
            return _serialize_field(
                self._get_problem(tuple(index * (name == field) for name in self.fields)), field
            )

        return list(itertools.starmap(serialize_value, enumerate(self._axes[field])))


def _select_indices_to_validate(shape: list[int]) -> Iterable[tuple[int, ...]]:
    """Select every index of a grid of this shape, or for a large grid its corners and a fixed sample."""
    if math.prod(shape) <= _MAX_PREVALIDATED_PROBLEMS:
        return np.ndindex(*shape)
    corners = itertools.product(*({0, size - 1} for size in shape))
    sample = np.random.default_rng(0).integers(shape, size=(_MAX_PREVALIDATED_PROBLEMS // 2, len(shape)))
    return [*itertools.islice(corners, _MAX_PREVALIDATED_PROBLEMS // 2), *map(tuple, sample.tolist())]


def _parse_axis_values(name: str, values: Any) -> list[Any]:
    """Convert the `values` of the axis `name` to a non-empty list, truncated just above the size limit."""
    is_sequence = isinstance(values, Iterable) and not isinstance(values, str | Mapping | set | Record)
    if not is_sequence or getattr(values, "ndim", 1) == 0:
        raise InputError(f"`over` must give a list of values for `{name}`; got {reprlib.repr(values)}.")
    entries = list(
        itertools.islice(
            getattr(values, "data", values) if hasattr(values, "dims") else values, MAX_POINT_COUNT + 1
        )
    )
    if not entries:
        raise InputError(f"`over` gives no value for `{name}`. List at least one.")
    return entries


def _replace_fields(problem: Record, changes: dict[str, Any]) -> Record:
    """Apply `changes` to `problem`, naming the point in any `InputError`."""
    try:
        return problem.replace(**changes)
    except InputError as error:
        point = ", ".join(
            f"{name} = {reprlib.repr(convert_to_json_types(value))}" for name, value in changes.items()
        )
        raise InputError(f"At the point {point}: {error}") from None


def _serialize_field(problem: Record, field: str) -> Any:
    """Convert a `field` to JSON's types, as a saved result records it."""
    value = getattr(problem, field)
    return (
        value
        if isinstance(value, int | float)
        else json.loads(problem.model_dump_json(include={field}))[field]
    )


def _validate_run_arguments(
    problem: Record, run: Run, fixed: Mapping[str, Any], swept: Mapping[str, list[Any]]
) -> None:
    """Raise `InputError` unless `run` accepts `problem` with the `fixed` and the `swept` arguments."""
    signature = inspect.signature(run)
    parameters = list(signature.parameters.values())[1:]
    parameter_names = [p.name for p in parameters if p.name != "progress" and p.kind is not p.VAR_KEYWORD]
    has_var_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)
    fields = list(type(problem).model_fields)
    for name in swept:
        if name in fixed:
            raise InputError(f"`{name}` is both in `over` and an argument. Remove one.")
        if name not in parameter_names and not has_var_keyword:
            raise InputError(format_unknown_name("name in `over`", name, [*fields, *parameter_names]))
    for name in fixed:
        if name not in parameter_names and not has_var_keyword:
            remedy = f"`{name}` is a field of the problem. Set it there, or list its values in `over`."
            raise InputError(
                remedy if name in fields else format_unknown_name("argument", name, parameter_names)
            )
    try:
        signature.bind(problem, **fixed, **swept)
    except TypeError as error:
        raise InputError(f"`run` cannot be called: {error}. Pass its arguments to `sweep` by name.") from None
    if not is_package_function(run):
        return
    if "time" in swept:
        raise InputError("Every result already has an axis `time`. Give the list as the argument `time`.")
    for name, values in swept.items():
        for value in values:
            if name in _ARGUMENT_TYPES:
                validate_argument(name, value, _ARGUMENT_TYPES[name])
            elif name == "method" and not (isinstance(value, Method) or value in (None, *METHODS)):
                raise InputError(format_unknown_name("`method`", value, METHODS))
