"""The figure of equilibrium results: the choice and layout of its panels."""

from collections.abc import Callable, Sequence
from functools import partial

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...model.results import get_kind
from ...runtime.errors import InputError
from .arguments import validate_labels, validate_panels
from .branches import QUANTITY_LABELS, build_equilibrium_curves, draw_branches, draw_free_energy
from .phase_diagrams import draw_phase_diagram, mark_transition
from .style import LegendHandles, add_shared_legend, create_panel_grid

_DEFAULT_PANELS = ("generalization_error", "training_error", "specialization", "classification_error")


def draw_equilibrium_figure(
    results: Sequence[xr.Dataset], panels: Sequence[str] | None, labels: Sequence[str] | None
) -> Figure:
    """Draw learning curves, the free energy at fixed specialization and phase diagrams, with one legend."""
    validate_labels(labels, len(results))
    states: list[tuple[xr.Dataset, str | None]] = []
    transitions: list[tuple[xr.Dataset, str | None]] = []
    for index, result in enumerate(results):
        label = None if labels is None else str(labels[index])
        (transitions if get_kind(result) == "transitions" else states).append((result, label))
    if any(name not in result for result, _ in transitions for name in ("transition", "spinodal")):
        raise InputError(
            "A result of `transitions` needs its `transition` and `spinodal` to be drawn. Keep both."
        )
    curves = build_equilibrium_curves(states)
    learning_curves = [curve for curve in curves if curve.axis != "specialization"]
    landscapes = [curve for curve in curves if curve.axis == "specialization"]

    def draw_quantity(name: str, axes: Axes) -> LegendHandles:
        handles = draw_branches(axes, name, [curve for curve in learning_curves if name in curve.result])
        for result, _ in transitions:
            if not result.spinodal.dims:
                handles |= mark_transition(axes, result)
        return handles

    available_panels = [
        name for name in QUANTITY_LABELS if any(name in curve.result for curve in learning_curves)
    ]
    if panels is None:
        panels = [name for name in _DEFAULT_PANELS if name in available_panels]
    else:
        validate_panels(panels, available_panels)
    panel_functions: list[Callable[[Axes], LegendHandles]] = [partial(draw_quantity, name) for name in panels]
    if landscapes:
        panel_functions.append(partial(draw_free_energy, curves=landscapes))
    panel_functions += [
        partial(draw_phase_diagram, result=result, title=label)
        for result, label in transitions
        if result.spinodal.dims
    ]
    if not panel_functions:
        raise InputError(
            "The transitions of a single ensemble have no axis to draw along. Give `transitions` a list of "
            "`noise` or `temperature`, or plot them with a learning curve."
        )
    figure, grid = create_panel_grid(len(panel_functions))
    handles: LegendHandles = {}
    for draw_panel, axes in zip(panel_functions, grid, strict=True):
        handles |= draw_panel(axes)
    add_shared_legend(figure, handles, len(grid))
    return figure
