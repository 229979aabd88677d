"""The two panels of Ahr, Biehl and Urbanczik's figure, the transition enlarged, and their Eq. (14)."""

import xarray as xr
from matplotlib.figure import Figure

from ....model.equilibria import LOAD
from ....model.statistics import average_over_trials
from ....studies.reproduction.ahr import PRINTED_PREFACTOR
from ....studies.reproduction.experiments import ExperimentResults, select_point
from .panel import CIRCLES, DASHED, SOLID, create_panels

_ANSATZ_STYLES = {"1rsb": SOLID, "rs": DASHED}
_LEGEND = {"one step of breaking": SOLID, "replica symmetric": DASHED, "trained networks": CIRCLES}
_LOAD_LABEL, _TRAINING_ERROR_LABEL = r"$\alpha = P/(NK)$", r"$\epsilon_t$"


def draw_figure(results: ExperimentResults) -> Figure:
    """Draw the training error against Δ and against the load, and the classification error."""
    titles = r"left panel: $\alpha = 25$", "right panel", "classification error", "right panel, enlarged"
    figure, (left, right, classification, enlarged) = create_panels(_LEGEND, *titles)
    networks, classifiers = (
        average_over_trials(select_point(results[name])) for name in ("networks", "classifiers")
    )

    for ansatz, style in _ANSATZ_STYLES.items():
        left.draw_curve("", style, select_point(results["confined"], ansatz=ansatz), "training_error")
        branches = select_point(results["branches"], ansatz=ansatz)
        for branch in ("unspecialized", "specialized"):
            right.draw_curve(branch, style, branches.sel(branch=branch), "training_error")
            enlarged.draw_curve(
                branch, style, branches.sel({"branch": branch, LOAD: slice(18, 32)}), "training_error"
            )
    right.draw_curve("from the teacher", CIRCLES, networks, "training_error")
    left.label_axes(r"specialization $\Delta$", _TRAINING_ERROR_LABEL)
    right.label_axes(_LOAD_LABEL, _TRAINING_ERROR_LABEL, xscale="log")
    enlarged.label_axes(_LOAD_LABEL, _TRAINING_ERROR_LABEL)

    specialized = select_point(results["branches"], ansatz="1rsb").sel(
        {"branch": "specialized", LOAD: slice(20, None)}
    )
    printed_asymptote = xr.Dataset({"classification_error": PRINTED_PREFACTOR / specialized[LOAD] ** 0.5})
    classification.draw_curve("regression", SOLID, specialized, "classification_error")
    classification.draw_curve(
        "regression", CIRCLES, networks.sel({LOAD: slice(20, None)}), "classification_error"
    )
    classification.draw_curve("classifiers", CIRCLES, classifiers, "classification_error")
    classification.draw_curve("Eq. (14) as printed", SOLID, printed_asymptote, "classification_error")
    classification.label_axes(_LOAD_LABEL, r"$\epsilon_c$", xscale="log", yscale="log", xticks=[30, 100, 300])
    return figure
