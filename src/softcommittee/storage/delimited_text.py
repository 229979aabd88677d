"""Splitting a delimited text file into rows of cells, and parsing a cell as a number."""

import bz2
import csv
import gzip
import lzma
import math
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from ..runtime.errors import InputError

_OPENERS: dict[str, Callable[..., TextIO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# In order of precedence: a comma may be a decimal separator, and a space may be padding.
_DELIMITERS = "\t;|, "
# Spreadsheet errors, such as #DIV/0! and #N/A, are cells and not comments.
_COMMENT_PREFIX = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    """A non-empty line, without its trailing empty cells or its comment prefix."""

    line_number: int
    cells: list[str]
    is_comment: bool


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or a decimal comma. Any other text gives NaN."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def read_rows(path: Path) -> Iterator[Row]:
    """Yield the non-empty rows, then raise `InputError` if a decimal separator could group thousands."""
    lines = _read_lines(path)
    delimiter = _detect_delimiter(lines)
    # The first ambiguous cell for each separator. A cell such as 0,5 proves a decimal separator.
    ambiguous_cells: dict[str, str] = dict.fromkeys(",." if delimiter == ";" else ",", "")
    for row in _split_lines(path, lines, delimiter):
        yield row
        for separator in [] if row.is_comment else list(ambiguous_cells):
            cells = [cell for cell in row.cells if separator in cell and math.isfinite(parse_number(cell))]
            if not all(map(_GROUPED_THOUSANDS.fullmatch, cells)):
                del ambiguous_cells[separator]
            elif cells and not ambiguous_cells[separator]:
                ambiguous_cells[separator] = f"line {row.line_number} has {cells[0]!r}, where {separator!r}"
    for location in filter(None, ambiguous_cells.values()):
        raise InputError(
            f"In '{path}', {location} may group thousands or separate decimals. Save the numbers without "
            "grouping, with decimal points and comma delimiters."
        )


def _read_lines(path: Path) -> list[str]:
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        # Numbers are ASCII in every 8-bit encoding, so replacement alters only text, such as a header.
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    except EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error:
        raise InputError(
            f"'{path}' is truncated, or is not a {path.suffix} file. Copy it again, or correct its suffix."
        ) from None
    if "\0" in text:
        raise InputError(f"'{path}' is not a table in UTF-8 text. Save it as CSV in UTF-8, or as .npy.")
    return text.replace("−", "-").splitlines()


def _detect_delimiter(lines: list[str]) -> str:
    """Use the middle line, since titles precede the data and notes follow it."""
    candidates = [line for line in lines if line.strip() and not _COMMENT_PREFIX.match(line)] or [""]
    middle_line = candidates[len(candidates) // 2].strip()
    return next((delimiter for delimiter in _DELIMITERS if delimiter in middle_line), ",")


def _split_lines(path: Path, lines: list[str], delimiter: str) -> Iterator[Row]:
    prefixes = [_COMMENT_PREFIX.match(line) for line in lines]
    # An unmatched quote in a comment must not start a quoted cell.
    contents = (
        (line[prefix.end() :].replace('"', "") if prefix else line).strip(" ")
        for line, prefix in zip(lines, prefixes, strict=True)
    )
    reader = csv.reader(contents, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(reader.line_num, cells, prefixes[reader.line_num - 1] is not None)
    except csv.Error as error:
        raise InputError(
            f"In '{path}', line {reader.line_num} is not valid CSV: {error}. Check its quotes and delimiters."
        ) from None
