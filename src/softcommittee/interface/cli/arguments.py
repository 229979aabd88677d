"""Merging a problem file or preset with the flags that override it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...model.scenario import Scenario
from ...runtime.validation import Record
from ...storage.data_files import load_data_files
from ...storage.destinations import require_distinct_outputs
from ...storage.problem_files import read_problem_file
from .options import DEFAULT_TIME, SCENARIO_RUN_KEYS, Flags


class MergedArguments(NamedTuple):
    """The values that the problem file or a flag sets. A flag takes precedence."""

    fields: dict[str, Any]  # the fields of the problem
    options: dict[str, Any]  # the keys of `[run]`
    axes: Mapping[str, Any]  # the file's `[sweep]`


def merge_arguments(
    problem_type: type[Record],
    source: str | None,
    flags: Flags,
    ignored_keys: Iterable[str] = (),
    *,
    output_paths: Mapping[str, str | None],
) -> MergedArguments:
    """Read the file or preset `source`, and override its values with the `flags` that were given.

    The file's `[run]` may hold the keys of `flags.options`, and `ignored_keys`, which belong to other
    commands. `output_paths` maps each output flag to its path, which must not be a file that is read here.
    """
    file = read_problem_file(
        source, problem_type.model_fields, dict.fromkeys([*flags.options, *ignored_keys])
    )
    flag_fields, data_paths = load_data_files(_drop_missing_values(flags.fields), Path())
    require_distinct_outputs(output_paths.items(), [*file.input_paths, *data_paths])
    file_options = {name: value for name, value in file.run.items() if name in flags.options}
    return MergedArguments(
        file.fields | flag_fields, file_options | _drop_missing_values(flags.options), file.sweep
    )


def build_scenario_and_options(
    source: str | None, flags: Flags, result_path: str | None, figure_path: str | None
) -> tuple[Scenario, dict[str, Any]]:
    """Build the scenario and its run options, which always include `time`, from `source` and `flags`."""
    output_paths = {"--out": result_path, "--plot": figure_path}
    arguments = merge_arguments(Scenario, source, flags, SCENARIO_RUN_KEYS, output_paths=output_paths)
    return Scenario(**arguments.fields), {"time": DEFAULT_TIME} | arguments.options


def _drop_missing_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
