"""The tab of equilibrium."""

from contextlib import suppress
from functools import lru_cache

import marimo as mo
import numpy as np
import xarray as xr

from ...model.ensemble import Ensemble
from ...model.equilibria import PHASES
from ...runtime.errors import ComputationError
from ...statics.equilibrium import equilibrium
from ...statics.transitions import transitions
from . import page
from .figures import draw_equilibrium_figure
from .timeout import start_timeout

_LOADS = np.geomspace(0.2, 150, 120)
_NOISES = np.linspace(0, 1, 41) ** 2
_SPECIALIZATIONS = 1 - np.linspace(1, 0.03, 80) ** 2


def render_introduction() -> mo.Html:
    """Render the tab's heading, background and exercise."""
    return page.render_introduction(
        "How many examples does it take to specialize?",
        "Now train for ever on a fixed set, with very many units. The student settles in the lowest valley "
        "of the *free energy*. With few examples its units stay alike, as on the plateau. With more, a "
        "second valley opens in which they specialize, and at the **transition** it becomes the lower one.",
        "Raise the **examples per weight** through the black line, and watch the second valley open and "
        "sink. Then add **label noise**: does it take more examples, or fewer?",
    )


@lru_cache
def _compute_phase_diagram(temperature: float) -> xr.Dataset:
    """Compute the transition lines and phases over noise and load."""
    ensemble = Ensemble(temperature=temperature)
    return transitions(ensemble, noise=_NOISES, examples_per_weight=_LOADS, progress=start_timeout())


@lru_cache
def _compute_learning_curve(ensemble: Ensemble) -> xr.Dataset:
    """Compute every branch over load."""
    return equilibrium(ensemble, _LOADS, "all", progress=start_timeout())


def warm_cache() -> None:
    """Compute the tab's initial diagram. `render_tab` reports any failure."""
    with suppress(ComputationError):
        _compute_phase_diagram(0)


def render_tab(load: float, noise: float, temperature: float) -> mo.Html:
    """Render the description of the selected point, the figure, a glossary and a download button."""
    ensemble = Ensemble(noise=noise, temperature=temperature)
    results = {
        "phases": _compute_phase_diagram(temperature),
        "curve": _compute_learning_curve(ensemble),
        "free_energy": equilibrium(ensemble, load, specialization=_SPECIALIZATIONS, progress=start_timeout()),
    }
    lines, solution = transitions(ensemble, examples_per_weight=load), equilibrium(ensemble, load)
    description = (
        f'<p id="description">This point is in the <b>{PHASES[int(lines.phase)]}</b> phase, with a '
        f"generalization error of {float(solution.generalization_error):.2g}. The transition is at "
        f"{float(lines.transition):.3g} examples per weight.</p>"
    )
    glossary = (
        "*Zero error*: the student fits every example, noise and all. *Glass*: the best networks fall into "
        "separate clusters. *Spinodal*: the second valley opens. *Metastable*: a valley, but not the lowest."
    )
    return mo.vstack(
        [
            mo.Html(description),
            page.render_figure(
                draw_equilibrium_figure(results, noise, load), "The phase diagram of equilibrium"
            ),
            mo.md(glossary),
            mo.hstack(
                [page.build_download_button(results, "equilibrium.nc", "Result (netCDF)")], justify="start"
            ),
        ]
    )
