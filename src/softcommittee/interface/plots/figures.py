"""`plot`, which selects a figure by the kind of its results, and the saving of figures."""

import io
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib as mpl
import xarray as xr
from matplotlib.figure import Figure

from ...model.results import get_kind
from ...runtime.errors import InputError
from ...runtime.validation import validate_argument
from ...storage.atomic_writes import write_atomically
from . import learning_curves, sweeps, tuning
from .style import use_plot_style


def plot(
    *results: xr.Dataset | Mapping[str, xr.Dataset],
    panels: str | Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    kind: sweeps.Kind | None = None,
) -> Figure:
    """Draw results together: theories as lines, and simulations as points with standard errors.

    Parameters
    ----------
    results
        Results of `predict` and `simulate`, or of `equilibrium`, `transitions` and `sample`; sweeps of
        them; or those of `tune`, `confirm` and `decay_threshold`. A dictionary, as `load` may return, is
        replaced by its values.
    panels
        For learning curves, what to draw: any of the errors, "Q", "R", "student_outputs", "fields",
        "correlation" and "response". The default is the errors, Q, R and whatever was recorded.
        At equilibrium: any of the errors, "specialization" and "free_energy".
    labels
        One legend entry for each result, or a title if it has a panel of its own, as a phase diagram has.
        The default names what differs between them.
    kind
        For sweeps: "curves" for each point's learning curve, or "lines" or "map" for numbers against the
        swept axes, which `panels` may name among the summaries too. The default depends on the point count.

    Returns
    -------
    The matplotlib figure, to adjust, show or `savefig`.
    """
    items = [
        item for result in results for item in (result.values() if isinstance(result, dict) else [result])
    ]
    datasets = [item for item in items if isinstance(item, xr.Dataset)]
    if not items or len(datasets) < len(items):
        raise InputError(
            f"`plot` takes results one by one, as in plot(theory, runs); got {reprlib.repr(results)}."
        )
    if any(get_kind(result) == "comparison" and "statistic" in result.dims for result in datasets):
        raise InputError(
            "`plot` cannot draw a comparison. Pass the compared results one by one, as in plot(theory, runs)."
        )
    kind = validate_argument("kind", kind, sweeps.Kind | None)
    panels = [panels] if isinstance(panels, str) else panels
    has_sweep = any("sweep" in result.attrs for result in datasets)
    with use_plot_style():
        if any(map(tuning.is_tuning, datasets)):
            if (panels, labels, kind) != (None, None, None):
                raise InputError(
                    'A tuning takes no `panels`, `labels` or `kind`. Plot its curves, such as ["tuned"].'
                )
            return tuning.draw_tuning_figure(datasets)
        if kind != "curves" and (kind or (has_sweep and not sweeps.is_drawable_as_curves(datasets, panels))):
            return sweeps.draw_sweep_figure(datasets, panels, labels, kind)
        # A custom result may be of either problem type, so this reads the problem and not the kind.
        if all("scenario" in result.attrs for result in datasets):
            return learning_curves.draw_learning_curves(sweeps.extract_curves(datasets), panels, labels)
        if all("ensemble" in result.attrs for result in datasets):
            from .equilibrium import draw_equilibrium_figure

            return draw_equilibrium_figure(sweeps.extract_curves(datasets), panels, labels)
    raise InputError(
        "The results must be all of learning over time or all of equilibrium, with their original "
        "attributes. Plot each kind separately."
    )


def save_figure(figure: Figure, path: Path) -> None:
    """Write the figure at print resolution, in the format of the path's suffix."""
    content = io.BytesIO()
    # Journals ask for TrueType in place of matplotlib's default Type 3 fonts.
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=path.suffix[1:].lower(), dpi=200)
    write_atomically(path, content.getbuffer())
