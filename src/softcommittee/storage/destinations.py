"""Validation of output paths."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ..runtime.errors import InputError

type PathLike = str | os.PathLike[str]


def validate_output_path(field: str, path: PathLike, suffixes: Collection[str]) -> Path:
    """Return the `path` in `field`, or raise `InputError` unless it is writable with one of `suffixes`."""
    target = Path(path).expanduser()
    directory = target.resolve().parent
    if target.suffix.lower() not in suffixes:
        problem, remedy = "has no known file type", f"End it in one of {', '.join(suffixes)}"
    elif not os.path.isdir(directory):  # noqa: PTH112 (Path.is_dir raises without search permission)
        problem, remedy = "is in a directory that does not exist", f"Create {directory}, or choose another"
    elif not os.access(directory, os.W_OK | os.X_OK):
        problem, remedy = "is in a read-only directory", "Choose another directory"
    elif target.is_dir():
        problem, remedy = "is a directory", "Name a file"
    elif target.exists() and not os.access(target, os.W_OK):
        problem, remedy = "is a read-only file", "Choose another name"
    else:
        return target
    raise InputError(f"`{field}` {problem}; got '{path}'. {remedy}.")


def require_distinct_outputs(
    outputs: Iterable[tuple[str, PathLike | None]], input_paths: Iterable[PathLike]
) -> None:
    """Raise `InputError` if an output is the same file as an input or another output.

    `outputs` pairs the name of each field with its path, or with None if the field is unset.
    """
    descriptions = {_identify_file(path): f"the input '{path}'" for path in input_paths}
    for field, path in outputs:
        if path is None:
            continue
        identity = _identify_file(path)
        if identity in descriptions:
            raise InputError(
                f"`{field}` would overwrite {descriptions[identity]}; got '{path}'. Choose another path."
            )
        descriptions[identity] = f"the output '{path}' of `{field}`"


def _identify_file(path: PathLike) -> tuple[int, int] | Path:
    """Return a key that is equal for all links to a file and all spellings of its path."""
    target = Path(path).expanduser().resolve()
    try:
        status = target.stat()
    except OSError:
        return target
    # Some network file systems report inode 0 for every file.
    return (status.st_dev, status.st_ino) if status.st_ino else target
