"""The outputs of commands: printed tables, result files and figures."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from ...storage.destinations import validate_output_path
from ...storage.saved_results import RESULT_SUFFIXES, save

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


class OutputFiles:
    """The files of `--out` and `--plot`. The constructor validates the paths, so call it before computing."""

    def __init__(self, result_path: str | None, figure_path: str | None) -> None:
        self.result_path = (
            None if result_path is None else validate_output_path("--out", result_path, RESULT_SUFFIXES)
        )
        self.figure_path = (
            None if figure_path is None else validate_output_path("--plot", figure_path, FIGURE_SUFFIXES)
        )

    @property
    def is_csv(self) -> bool:
        """Whether the result is written as CSV."""
        return self.result_path is not None and self.result_path.suffix.lower() == ".csv"

    def save_result(self, result: xr.Dataset | Mapping[str, xr.Dataset]) -> None:
        """Write `result` if `--out` was given."""
        if self.result_path is not None:
            save(result, self.result_path)

    def save_plot(self, *results: xr.Dataset | Mapping[str, xr.Dataset], **options: Any) -> None:
        """Write the figure of `plot(*results, **options)` if `--plot` was given."""
        if self.figure_path is not None:
            # Importing matplotlib takes as long as a small prediction.
            from matplotlib import pyplot

            from ..plots.figures import plot, save_figure

            pyplot.switch_backend("agg")
            figure = plot(*results, **options)
            save_figure(figure, self.figure_path)
            pyplot.close(figure)


def print_table(table: pd.DataFrame, title: str | None = None) -> None:
    """Print aligned columns to standard output. Standard errors and deviations get fewer digits."""
    formatted_table = table.copy()
    for name in map(str, table.select_dtypes("float")):
        precision = ".2g" if name.endswith("sem") else ".1f" if name == "deviation" else ".6g"
        formatted_table[name] = [format(value, f"z{precision}") for value in table[name]]
    if title:
        print(f"# {title}")
    print(formatted_table.to_string(index=False))
