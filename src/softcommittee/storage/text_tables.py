"""Reading a matrix from a text table: separating the data from headers, index columns and labels."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..model.column_names import EXPORTED_INDEX_NAME, INDEX_NAME, LABEL_NAME, find_label_column
from ..runtime.arrays import Array
from ..runtime.errors import InputError
from .delimited_text import Row, parse_number, read_rows

# A missing value, a spreadsheet error, or a number such as (1.5), 1,234.5 or 5%. These are not column names.
_INVALID_NUMBER = re.compile(r"nan|n/?a|null|none|[-+]?inf(inity)?|#.+[!?]|#n/a|\W*\d[\d.,'\s]*\W*", re.I)
# A shorter run of consecutive integers is common in data.
_MIN_SEQUENCE_LENGTH = 3
# A run of this many consecutive or increasing integers does not occur by chance.
_UNAMBIGUOUS_SEQUENCE_LENGTH = 10


class _Body(NamedTuple):
    """The rows below the header. `values` is not finite wherever a cell is not a finite number."""

    values: Array
    first_row: Row
    # For each column that has such a cell, the first row in which it does.
    invalid_rows: dict[int, Row]


def read_text_table(path: Path) -> Array:
    """Read the input columns of a delimited text file. Raise `InputError` if the layout is ambiguous."""
    header_rows, data_rows = _split_header(path, read_rows(path))
    body = _parse_body(path, data_rows)
    name_rows = _select_name_rows(header_rows, body.values.shape[1])
    _reject_label_columns(path, name_rows, body)
    has_names = any(len(row.cells) == body.values.shape[1] and not row.is_comment for row in name_rows)
    if not has_names:
        _reject_evenly_spaced_row(path, body)
        if _is_numeric_header(path, body):
            name_rows, body = [body.first_row], body._replace(values=body.values[1:])
    columns = [
        column
        for column in range(body.values.shape[1])
        if not _is_index_column(path, name_rows, body, column)
    ]
    invalid_cells = [(body.invalid_rows[column], column) for column in columns if column in body.invalid_rows]
    for column, row in body.invalid_rows.items():
        # A last row that interrupts a numeric index is a summary, such as "Total".
        if len(body.values) > 1 and np.isfinite(body.values[:-1, column]).all():
            invalid_cells.append((row, column))
    if invalid_cells:
        raise _build_cell_error(path, *min(invalid_cells))
    if not columns:
        raise InputError(f"'{path}' has only index columns. Add the inputs, or rename the columns.")
    return body.values.take(columns, axis=1)


def _split_header(path: Path, rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """Return the titles, comments and headers above the data, and an iterator over the remaining rows."""
    header_rows: list[Row] = []
    data_rows = (row for row in rows if not row.is_comment)
    for row in rows:
        if row.is_comment or not _contains_data(row):
            header_rows.append(row)
            continue
        following = list(itertools.islice(data_rows, 1))
        has_names = any(
            len(header.cells) >= len(row.cells) and not header.is_comment for header in header_rows
        )
        if following and not has_names and _is_numbered_header(row, following[0]):
            return [*header_rows, row], itertools.chain(following, data_rows)
        return header_rows, itertools.chain([row], following, data_rows)
    raise InputError(f"'{path}' has no row of numbers. Put one example on each line.")


def _contains_data(row: Row) -> bool:
    has_number = any(np.isfinite(parse_number(cell)) for cell in row.cells)
    return has_number or all(_INVALID_NUMBER.fullmatch(cell) for cell in row.cells if cell)


def _is_numbered_header(row: Row, next_row: Row) -> bool:
    """Return whether `row` numbers the columns beside an index or label, as in `,0,1,2` or `0,1,2,target`."""
    numbers = [
        cell
        for column, cell in enumerate(row.cells)
        if (cell or column)
        and not any(name.fullmatch(cell) for name in (EXPORTED_INDEX_NAME, INDEX_NAME, LABEL_NAME))
    ]
    omits_index_name = len(next_row.cells) == len(row.cells) + 1 and next_row.cells[0] in ("0", "1")
    # Above data without an index, a short row such as `,1` is data with a missing value.
    has_missing_value = (
        not row.cells[0] and len(numbers) < _MIN_SEQUENCE_LENGTH and parse_number(next_row.cells[0]) % 1 > 0
    )
    return (
        not has_missing_value
        and (len(numbers) < len(row.cells) or omits_index_name)
        and all(map(str.isdecimal, numbers))
        and _is_sequence(np.array(numbers, dtype=float))
    )


def _is_sequence(values: Array) -> bool:
    """Return whether `values` are consecutive integers from 0 or 1."""
    return bool(values[0] in (0, 1) and (values[1:] == values[:-1] + 1).all())


def _is_fractional(values: Array) -> np.ndarray[tuple[int, ...], np.dtype[np.bool]]:
    return np.isfinite(values) & (values != np.round(values))


def _is_symmetric(values: Array) -> bool:
    """A symmetric matrix is a covariance, whose first row and column are data."""
    return np.array_equal(values, values.T)


def _parse_body(path: Path, rows: Iterator[Row]) -> _Body:
    first_row = next(rows)
    values = []
    invalid_rows: dict[int, Row] = {}
    for row in itertools.chain([first_row], rows):
        if len(row.cells) != len(first_row.cells):
            raise InputError(
                f"In '{path}', line {row.line_number} has {len(row.cells)} numbers, and the rows above have "
                f"{len(first_row.cells)}, from line {first_row.line_number} "
                f"({_format_cells(first_row.cells)}). Give every row the same length, and start any line "
                "that is not data with #."
            )
        values.append(np.array([parse_number(cell) for cell in row.cells]))
        for column in np.flatnonzero(~np.isfinite(values[-1])).tolist():
            invalid_rows.setdefault(column, row)
    return _Body(np.array(values), first_row, invalid_rows)


def _select_name_rows(header_rows: list[Row], column_count: int) -> list[Row]:
    """Select the rows that name the columns: there are several if units or group names have their own."""
    text_rows = [row for row in header_rows if not row.is_comment]
    # `numpy.savetxt` writes its header as a comment.
    for candidates in (text_rows, header_rows[-1:]):
        if name_rows := [row for row in candidates if len(row.cells) == column_count]:
            return name_rows
    return [row for row in text_rows[-1:] if len(row.cells) >= column_count - 1]


def _reject_label_columns(path: Path, name_rows: list[Row], body: _Body) -> None:
    for row in name_rows:
        if (index := find_label_column(row.cells)) is not None:
            column = index + max(body.values.shape[1] - len(row.cells), 0)
            raise InputError(
                f"In '{path}', line {row.line_number} names column {column + 1} {row.cells[index]!r}, "
                "which suggests labels. The teacher generates the labels, so delete that column, or "
                "rename it if it is an input."
            )


def _reject_evenly_spaced_row(path: Path, body: _Body) -> None:
    """Raise `InputError` if the first row alone is evenly spaced fractions, such as wavelengths."""
    values, row = body.values[:2], body.first_row
    if len(values) < 2 or values.shape[1] < _UNAMBIGUOUS_SEQUENCE_LENGTH or not np.isfinite(values).all():
        return
    spacings = np.diff(values)
    is_even = np.ptp(spacings, axis=1) < 0.02 * np.abs(spacings.mean(axis=1))
    if is_even[0] and not is_even[1] and _is_fractional(values[0]).any() and not _is_symmetric(body.values):
        raise InputError(
            f"In '{path}', line {row.line_number} ({_format_cells(row.cells)}) is evenly spaced, and could "
            "be a header or data. If it is a header, delete it. If it is data, save the matrix as .npy."
        )


def _is_numeric_header(path: Path, body: _Body) -> bool:
    """Return whether the first row is a header of integers. Raise `InputError` if it could also be data."""
    row, first, others = body.first_row, body.values[0], body.values[1:]
    if not len(others) or not all(map(str.isdecimal, row.cells)) or _is_symmetric(body.values):
        return False
    is_long = len(first) >= _MIN_SEQUENCE_LENGTH
    is_only_integer_row = _is_fractional(others).any(axis=1).all()
    if _is_sequence(first):
        # pandas numbers columns from 0.
        if len(first) >= _UNAMBIGUOUS_SEQUENCE_LENGTH or (first[0] == 0 and is_long and is_only_integer_row):
            return True
        is_ambiguous = row.cells != ["1"]
    else:
        # Years, wavelengths, or numbered columns that were selected or reordered.
        is_increasing = is_long and (np.diff(first) > 0).all()
        is_distinct = len(np.unique(first)) == len(first) >= _UNAMBIGUOUS_SEQUENCE_LENGTH
        is_ambiguous = bool(is_only_integer_row and (is_increasing or is_distinct))
    if is_ambiguous:
        raise InputError(
            f"In '{path}', line {row.line_number} ({_format_cells(row.cells)}) could be a header or data. "
            f"If it is a header, delete it. If it is data, write its first value as {row.cells[0]}.0."
        )
    return False


def _is_index_column(path: Path, name_rows: list[Row], body: _Body, column: int) -> bool:
    """Return whether `column` identifies the rows. Raise `InputError` if it could also be an input."""
    values, column_count = body.values[:, column], body.values.shape[1]
    # R omits the header cell of the index column.
    offset = int(bool(name_rows) and len(name_rows[0].cells) == column_count - 1)
    names = [row.cells[column - offset] for row in name_rows if column >= offset]
    # Each level of an unnamed index has an empty heading, and the inputs after them have names.
    has_empty_heading = bool(names) and not any(cell for row in name_rows for cell in row.cells[: column + 1])
    if (has_empty_heading and (column == 0 or not offset)) or any(map(EXPORTED_INDEX_NAME.fullmatch, names)):
        return True
    if column_count == 1 or _is_fractional(values).any():
        return False
    is_text = not np.isfinite(values).any()
    is_unique = len(np.unique(values, equal_nan=False)) == len(values)
    is_sequence = len(values) > 1 and _is_sequence(values)
    if any(map(INDEX_NAME.fullmatch, names)):
        if is_unique:
            return True
    elif column < offset:
        if is_text or is_sequence:
            return True
        if not is_unique:
            return False
    else:
        # An index has gaps if rows were filtered out.
        is_increasing = len(values) >= _UNAMBIGUOUS_SEQUENCE_LENGTH and (values[1:] > values[:-1]).all()
        # It is out of order if rows were shuffled, and repeats if tables were concatenated.
        distinct = np.unique(values)
        is_reordered = (
            column == 0
            and not is_text
            and len(distinct) >= _UNAMBIGUOUS_SEQUENCE_LENGTH
            and (is_unique or _is_sequence(distinct))
            and _is_fractional(body.values).any()
        )
        resembles_index = is_sequence or (column == 0 and not names and (is_increasing or is_reordered))
        if not resembles_index or len(values) < _MIN_SEQUENCE_LENGTH or _is_symmetric(body.values):
            return False
    line_number = (name_rows[0] if name_rows else body.first_row).line_number
    heading = f", headed {names[0]!r}," if names else ""
    raise InputError(
        f"In '{path}', column {column + 1}{heading} from line {line_number} "
        f"({_format_cells(f'{value:.15g}' for value in values)}) could be a row index or an input. If it is "
        "an index, delete the column. If it is an input, save the matrix as .npy."
    )


def _build_cell_error(path: Path, row: Row, column: int) -> InputError:
    cell = row.cells[column]
    problem = f"has {cell!r}, which is not a finite number" if cell else "is empty"
    return InputError(
        f"In '{path}', line {row.line_number}, column {column + 1} {problem}. "
        "Correct it, or delete its row or column."
    )


def _format_cells(cells: Iterable[str]) -> str:
    """Format the first three cells for an error message."""
    leading = list(itertools.islice(cells, 4))
    return ", ".join(leading[:3] + ["..."] * len(leading[3:]))
