"""The command that draws saved results."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ...runtime.errors import InputError
from ...storage.destinations import require_distinct_outputs

_Tokens = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def plot(
    files: list[str],
    /,
    *,
    plot: Annotated[str | None, Parameter(alias="--out")] = None,
    panels: Annotated[_Tokens, Parameter(alias="--show")] = None,
    labels: _Tokens = None,
    kind: Literal["curves", "lines", "map"] | None = None,
) -> None:
    """Draw saved results.

    Parameters
    ----------
    files
        Results saved as .nc.
    plot
        The figure's .png, .pdf or .svg file. The default is the first result's name with .png.
    panels
        What to draw, such as generalization_error Q R.
    labels
        One legend entry for each result, or a title for each phase diagram.
    kind
        For sweeps, the kind of figure. The default suits the number of points.
    """
    from ...storage.saved_results import load
    from .outputs import OutputFiles

    require_distinct_outputs([("--plot", plot)], files)
    results = [load(file) for file in files]
    if plot is None and Path(plot := str(Path(files[0]).with_suffix(".png"))).exists():
        raise InputError(f"'{plot}' exists. Name the figure with `--plot`, which may also replace this one.")
    OutputFiles(None, plot).save_plot(*results, panels=panels, labels=labels, kind=kind)
    print(plot)
