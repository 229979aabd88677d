"""Column names that mark a column of a user's table as an index or a label, and so not as an input."""

import re
from collections.abc import Sequence

# What pandas and R call an index column, whatever its values.
EXPORTED_INDEX_NAME = re.compile(r"unnamed: 0(\.\d+)*|row[._ ]?names?", re.IGNORECASE)
# Names that a measurement can also have, such as a refractive index.
INDEX_NAME = re.compile(r"(.*[._ ])?id|idx|index|level_\d|row([._ ]?(id|no|num|number))?", re.IGNORECASE)
LABEL_NAME = re.compile(
    r"(.*[._ ])?(labels?|targets?|class)([._ ]?\d+)?|outcome|response|y_(true|train|test)", re.IGNORECASE
)


def find_label_column(names: Sequence[str]) -> int | None:
    """Return the index of the first of `names` that suggests labels, or None."""
    names = [name.lower() for name in names]
    # Beside `x`, `y` is a coordinate.
    y_is_label = "x" not in names and len(names) > 1
    matches = (
        index
        for index, name in enumerate(names)
        if LABEL_NAME.fullmatch(name) or (name == "y" and y_is_label)
    )
    return next(matches, None)
