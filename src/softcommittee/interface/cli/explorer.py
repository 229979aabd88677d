"""The command that opens the explorer."""

from importlib.util import find_spec
from typing import Annotated

from cyclopts import Parameter

from ...model.scenario import Scenario
from ...runtime.errors import InputError
from ...runtime.validation import Count, Positive, Seed, validate_argument
from .arguments import merge_arguments
from .options import (
    DEFAULT_TIME,
    DIMENSION,
    OUTPUT_GROUP,
    SCENARIO_RUN_KEYS,
    SEED,
    TRIALS,
    Flags,
    Source,
    add_flags,
    declare_option,
)

_END_TIME = declare_option(float, f"The end time. [default: {DEFAULT_TIME}]")
_OPTION_TYPES = {"time": Positive, "dimension": Count, "trials": Count, "seed": Seed}


@add_flags(Scenario, time=_END_TIME, dimension=DIMENSION, trials=TRIALS, seed=SEED)
def explore(
    source: Source = None,
    /,
    *,
    port: Annotated[
        int, Parameter(group=OUTPUT_GROUP, help="The port on 127.0.0.1. The default is any that is free.")
    ] = 0,
    no_browser: Annotated[bool, Parameter(group=OUTPUT_GROUP, help="Only print the page's address.")] = False,
    flags: Flags,
) -> None:
    """Move sliders in a browser, and watch the theory follow."""
    arguments = merge_arguments(Scenario, source, flags, SCENARIO_RUN_KEYS, output_paths={})
    scenario = Scenario(**arguments.fields)
    options = {
        name: validate_argument(name, value, _OPTION_TYPES[name]) for name, value in arguments.options.items()
    }
    from ...model.components import Components

    if Components(scenario).inputs.family == "data":
        raise InputError("The explorer takes no data matrix as `inputs`. Use `compare` for that scenario.")
    if not 0 <= port < 2**16:
        raise InputError(f"`--port` must be from 0 to 65535; got {port}.")
    if find_spec("marimo") is None:
        raise InputError(
            "The explorer needs the extra `explore`. In softcommittee's source directory, run: "
            'pip install ".[explore]"'
        )
    from ..explorer.lessons import build_user_lesson
    from ..explorer.server import serve_explorer

    has_settings = arguments.fields or options
    user_lesson = build_user_lesson(scenario, {"time": DEFAULT_TIME} | options) if has_settings else None
    serve_explorer(user_lesson, port, open_browser=not no_browser)
