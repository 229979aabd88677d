"""Declaring command-line flags, and the declarations that several commands share."""

import datetime
import functools
import inspect
import tomllib
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from cyclopts import Group, Parameter

from ...runtime.validation import Record
from ...storage.problem_files import PRESETS

DEFAULT_TIME = 200

RUN_GROUP = Group("Run", sort_key=1)
OUTPUT_GROUP = Group("Output", sort_key=2)
_PROBLEM_GROUP = Group("Problem", sort_key=3)

type Command = Callable[..., None]


class Option(NamedTuple):
    """A flag that overrides a key of the problem file. Its value is None unless it is given."""

    annotation: Any  # the type that cyclopts converts to, annotated with its `Parameter`
    parse_value: Callable[[Any], Any] | None  # applied to the converted value


class Flags(NamedTuple):
    """The parsed value of each `Option` of a command, or None if it was not given."""

    fields: dict[str, Any]  # the fields of the problem
    options: dict[str, Any]  # the keys of `[run]`

    def list_given_names(self) -> list[str]:
        """List the names of the flags that were given."""
        return [name for name, value in (self.fields | self.options).items() if value is not None]


def declare_option(
    value_type: Any,
    help_text: str,
    parse_value: Callable[[Any], Any] | None = None,
    group: Group = RUN_GROUP,
    **settings: Any,
) -> Option:
    """Build an `Option`. `settings` are further arguments of `cyclopts.Parameter`."""
    parameter = Parameter(group=group, help=help_text, consume_multiple=value_type == list[str], **settings)
    return Option(Annotated[value_type | None, parameter], parse_value)


def add_flags(*problem_types: type[Record], **run_options: Option) -> Callable[[Command], Command]:
    """Give a command one flag for each of `run_options` and for each field of the `problem_types`.

    The command receives their values together, in its keyword-only parameter `flags`.
    """
    field_options = _declare_field_options(problem_types)

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def call_command(*args: Any, **kwargs: Any) -> None:
            flags = Flags(_pop_values(field_options, kwargs), _pop_values(run_options, kwargs))
            command(*args, **kwargs, flags=flags)

        signature = inspect.signature(command)
        parameters = [parameter for name, parameter in signature.parameters.items() if name != "flags"]
        parameters += [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option.annotation
            )
            for name, option in (run_options | field_options).items()
        ]
        call_command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        call_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call_command

    return decorate_command


def _declare_field_options(problem_types: Sequence[type[Record]]) -> dict[str, Option]:
    """Build an option for each field. Where types share a field, the first supplies its help text."""
    options = {}
    for problem_type in problem_types:
        for name, field in problem_type.model_fields.items():
            if name in options:
                continue
            flag = "--" + name.replace("_", "-")
            default_text = "" if field.default is None else f" [default: {field.default}]"
            options[name] = declare_option(
                str,
                " ".join(f"{field.description}{default_text}".split()),
                parse_toml_value,
                _PROBLEM_GROUP,
                name=list(dict.fromkeys([flag, flag.lower()])),
                metavar="VALUE",
            )
    return options


def _pop_values(options: dict[str, Option], arguments: dict[str, Any]) -> dict[str, Any]:
    """Remove each of `options` from `arguments`, and return the parsed values by name."""
    values = {}
    for name, option in options.items():
        value = arguments.pop(name, None)
        values[name] = value if value is None or option.parse_value is None else option.parse_value(value)
    return values


def parse_toml_value(text: str) -> Any:
    """Parse `text` as a TOML value, such as a number or a list. Invalid TOML is returned as a string."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    # TOML reads a range such as 10:20:11 as a time of day.
    return text if isinstance(value, datetime.time) else value


def parse_toml_values(tokens: list[str]) -> list[Any]:
    """Parse each token with `parse_toml_value`."""
    return [parse_toml_value(token) for token in tokens]


def _parse_times(tokens: list[str]) -> Any:
    """Parse one token as an end time, and several as a list of output times."""
    return parse_toml_value(tokens[0]) if len(tokens) == 1 else parse_toml_values(tokens)


Source = Annotated[str | None, Parameter(help=f"A TOML file, or a preset: {', '.join(PRESETS)}.")]
ResultPath = Annotated[
    str | None, Parameter(group=OUTPUT_GROUP, help="Save the result to this .nc or .csv file.")
]
FigurePath = Annotated[
    str | None, Parameter(group=OUTPUT_GROUP, help="Draw the result to this .png, .pdf or .svg file.")
]

TIME = declare_option(
    list[str],
    f"An end time, or several output times, in units of N examples. [default: {DEFAULT_TIME}]",
    _parse_times,
)
ACCURACY = declare_option(float, "The numerical error that a theory aims for.")
DIMENSION = declare_option(int, "N, the input dimension of the simulation. [default: 1000]")
TRIALS = declare_option(int, "Independent runs, each with its own data. [default: 10]")
START = declare_option(str, "exact (at Q0 and R0) or random. [default: exact]")
RECORD = declare_option(list[str], "Extras to keep: fields, correlation, response.")
SEED = declare_option(int, "The seed of all random numbers. [default: 0]")

SIMULATION_OPTIONS = {"dimension": DIMENSION, "trials": TRIALS, "start": START}
# The keys that a scenario's `[run]` may hold. A command ignores those that it has no flag for.
SCENARIO_RUN_KEYS = ("time", "method", "accuracy", *SIMULATION_OPTIONS, "record", "seed")
