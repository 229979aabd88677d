"""Problems stated in TOML files, and the presets that ship as such files."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.errors import InputError
from ..runtime.validation import format_unknown_name
from .data_files import load_data_files

PRESETS = {
    entry.name.removesuffix(".toml"): entry
    for entry in sorted(files("softcommittee.storage").joinpath("presets").iterdir(), key=str)
}


class ProblemFile(NamedTuple):
    """The problem's fields, and the tables `[run]` and `[sweep]`. Data files have been read.

    `input_paths` lists the problem file and the data files that it names.
    """

    fields: dict[str, Any]
    run: dict[str, Any]
    sweep: dict[str, Any]
    input_paths: list[Path]


def read_problem_file(source: str | None, fields: Iterable[str], options: Iterable[str]) -> ProblemFile:
    """Read a TOML file or a preset, which may hold `fields` at the top and `options` under `[run]`."""
    if source is None:
        return ProblemFile({}, {}, {}, [])
    fields, options = list(fields), list(options)
    path = Path(source).expanduser()
    file = path if path.is_file() else PRESETS.get(source.lower())
    if file is None:
        raise InputError(f"There is no file '{source}'. {format_unknown_name('preset', source, PRESETS)}")
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"'{source}' is not UTF-8 text. Save it as a TOML file in UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"'{source}' is not valid TOML: {error}. Write one `name = value` on each line, with a point "
            "for decimals and quotes around words."
        ) from None
    top_level = _canonicalize_keys(
        document, [*fields, "run", "sweep"], source, dict.fromkeys(options, "under `[run]`")
    )
    run, sweep = (top_level.pop(name, {}) for name in ("run", "sweep"))
    if not isinstance(run, dict) or not isinstance(sweep, dict):
        raise InputError(f"In '{source}', `run` and `sweep` must be tables. Write `[run]` on a line alone.")
    run = _canonicalize_keys(run, options, source, dict.fromkeys(fields, "to the top, above `[run]`"))
    sweep = _canonicalize_keys(sweep, [*fields, *options], source, {})
    top_level, field_paths = load_data_files(top_level, path.parent)
    sweep, sweep_paths = load_data_files(sweep, path.parent)
    return ProblemFile(top_level, run, sweep, [Path(str(file)), *field_paths, *sweep_paths])


def _normalize_key(key: str) -> str:
    return key.lower().replace("-", "_")


def _canonicalize_keys(
    table: Mapping[str, Any], valid_names: list[str], source: str, misplaced_keys: dict[str, str]
) -> dict[str, Any]:
    """Spell each key of `table` as in `valid_names`, whatever its letter case or hyphens.

    `misplaced_keys` maps a key that belongs in another table to where it should be moved.
    """
    names = {_normalize_key(name): name for name in valid_names}
    locations = {_normalize_key(name): location for name, location in misplaced_keys.items()}
    canonical = {}
    for key, value in table.items():
        if (name := names.get(_normalize_key(key))) is None:
            location = locations.get(_normalize_key(key))
            problem = (
                f"Move `{key}` {location}." if location else format_unknown_name("key", key, valid_names)
            )
            raise InputError(f"In '{source}': {problem}")
        if name in canonical:
            raise InputError(f"In '{source}': `{name}` is given twice. Remove one.")
        canonical[name] = value
    return canonical
