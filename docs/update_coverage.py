"""Rewrite the coverage table of methods.md from what the methods declare."""

import re
from pathlib import Path

from softcommittee.dynamics.methods import METHODS
from softcommittee.model.features import FEATURES
from softcommittee.model.results import RECORD_OPTIONS

PAGE = Path(__file__).with_name("methods.md")


def build_table():
    methods = METHODS.values()
    rows = [["", *(f"`{name}`" for name in METHODS)], ["---", *[":-:"] * len(methods)]]
    for name, feature in FEATURES.items():
        rows.append([feature.description, *("✓" * (name in method.covers) for method in methods)])
    for name in RECORD_OPTIONS:
        rows.append([f'`record="{name}"`', *("✓" * (name in method.records) for method in methods)])
    for name in ("default", "finest"):
        rows.append(
            [f"{name} `accuracy`", *(f"{getattr(method, f'{name}_accuracy'):g}" for method in methods)]
        )
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def update_page(page):
    before, marker, after = re.split(r"(<!-- Written by docs/update_coverage.py -->\n\n)(?:\|.*\n)*", page)
    return before + marker + build_table() + after


if __name__ == "__main__":
    PAGE.write_text(update_page(PAGE.read_text("utf-8")), "utf-8")
