"""A paper's claim together with the computed value, and tables of claims."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, SupportsFloat

import xarray as xr

from ..formatting import format_with_uncertainty

# A published number is confirmed within a relative tolerance plus a number of combined standard errors.
_NUMBER_RELATIVE_TOLERANCE = 0.05
_MAX_STANDARD_ERRORS = 2
AGREEMENT_TOLERANCE = 0.1
"""The relative difference up to which a qualitative claim of agreement is confirmed."""


class Claim(NamedTuple):
    """One row of the table. The fields are its column names, and `agrees` is computed from the results."""

    statement: str
    paper: str
    ours: str
    agrees: bool
    comment: str = ""


def evaluate_numeric_claim(
    statement: str,
    paper_value: float,
    value: SupportsFloat,
    comment: str = "",
    *,
    sem: SupportsFloat = 0.0,
    paper_sem: float = 0.0,
) -> Claim:
    """Test |value - paper_value| ≤ 0.05 |paper_value| + 2 √(sem² + paper_sem²). NaN never agrees."""
    combined_sem = math.hypot(sem, paper_sem)
    tolerance = _NUMBER_RELATIVE_TOLERANCE * abs(paper_value) + _MAX_STANDARD_ERRORS * combined_sem
    agrees = abs(float(value) - paper_value) <= tolerance
    paper_text = format_estimate(paper_value, paper_sem) if paper_sem else f"{paper_value:g}"
    return Claim(statement, paper_text, format_estimate(value, sem), agrees, comment)


def format_estimate(value: SupportsFloat, sem: SupportsFloat = 0.0) -> str:
    """Format a table's value with its standard error. NaN is the result of a failed fit."""
    return "too noisy to fit" if math.isnan(value) else format_with_uncertainty(value, sem, sem_digits=1)


def format_values(values: Iterable[SupportsFloat], format_spec: str = ".3g") -> str:
    """Format numbers as a comma-separated list."""
    return ", ".join(format(float(value), format_spec) for value in values)


def build_claims_table(claims: Mapping[str, Iterable[Claim]]) -> xr.Dataset:
    """Build a Dataset along the axis `claim`, from the claims of each figure name."""
    rows = ((figure, *claim) for figure, figure_claims in claims.items() for claim in figure_claims)
    columns = zip(("figure", *Claim._fields), zip(*rows, strict=True), strict=True)
    return xr.Dataset({name: ("claim", list(column)) for name, column in columns})


def format_markdown(claims: Iterable[Claim]) -> str:
    """Format the claims of one figure as a Markdown table."""
    rows = [["Claim", "Paper", "Ours", "Agrees", "Comment"], ["---"] * 5]
    rows += [
        [claim.statement, claim.paper, claim.ours, "yes" if claim.agrees else "**no**", claim.comment]
        for claim in claims
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
