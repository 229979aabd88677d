"""The eight figures of Xiong and Saad. Their E_g is `test_error`."""

import math

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ....model.results import read_settings
from ....studies.reproduction.experiments import ExperimentResults, select_point
from ....studies.reproduction.xiong_saad import (
    DECAY_WINDOW,
    EXACT_THEORY,
    METHODS,
    PAPER_THEORY,
    SIMULATION,
    compute_excess_error,
    compute_final_errors,
    list_computed_methods,
)
from ....studies.trials import average_matched_trials
from ..style import compute_marker_stride
from .panel import CIRCLES, CROSSES, DASHED, DOTTED, SOLID, LineStyle, Panel, create_panels

_E_G, _E_T, _TIME_LABEL, _ALPHA_LABEL = "$E_g$", "$E_t$", "time $t$", r"$\alpha$"
_ERROR_NAMES_BY_SYMBOL = {_E_G: "test_error", _E_T: "training_error"}
_CURVE_STYLES = dict(zip(METHODS, (DASHED, SOLID, CIRCLES), strict=True))
# In a sweep of final errors the exact theory has only three points, so it is drawn as markers.
_FINAL_STYLES = _CURVE_STYLES | {EXACT_THEORY: CROSSES}
_CURVE_LEGEND = {"paper's theory": DASHED, "exact theory": SOLID, "simulation": CIRCLES}
_FINAL_LEGEND = _CURVE_LEGEND | {"exact theory": CROSSES}
_FRESH_LEGEND = {r"$\alpha = \infty$": DOTTED}
_MIXED_LEGEND = _CURVE_LEGEND | {"exact, at t = 1000": CROSSES} | _FRESH_LEGEND
# The error at time 0 is several times that on the plateau, and would compress the rest of the curve.
_FULL_WINDOW, _EARLY_WINDOW = slice(0.1, None), slice(0.1, DECAY_WINDOW.stop)

type StyledCurves = list[tuple[LineStyle, xr.Dataset]]


def _select_curves(
    results: ExperimentResults, preset: str, window: slice = _FULL_WINDOW, **selection: float
) -> StyledCurves:
    """Select one point's curve within `window` for each method. The simulation is averaged and subsampled."""
    curves = {method: select_point(results[f"{preset}-{method}"], **selection) for method in METHODS}
    curves[SIMULATION] = average_matched_trials(curves[SIMULATION], curves[EXACT_THEORY])
    curves = {method: curve.sel(time=window) for method, curve in curves.items()}
    stride = compute_marker_stride(curves[SIMULATION].sizes["time"])
    curves[SIMULATION] = curves[SIMULATION].isel(time=slice(None, None, stride))
    return [(_CURVE_STYLES[method], curve) for method, curve in curves.items()]


def _draw_both_errors(panel: Panel, curves: StyledCurves) -> None:
    """Draw E_g and E_t of each curve against time."""
    for symbol, name in _ERROR_NAMES_BY_SYMBOL.items():
        for style, curve in curves:
            panel.draw_curve(symbol, style, curve, name)


def _draw_error_family(
    panel: Panel, results: ExperimentResults, preset: str, axis: str, symbol: str, name: str
) -> None:
    """Draw the error `name` against time, for each value on `axis`."""
    for value in results[f"{preset}-{SIMULATION}"][axis].values:
        for style, curve in _select_curves(results, preset, _FULL_WINDOW, **{axis: value}):
            panel.draw_curve(f"${symbol} = {value:g}$", style, curve, name)


def _draw_overlaps(panel: Panel, curves: StyledCurves, name: str) -> None:
    """Draw each distinct entry of the matrix `name`, Q or R, against time."""
    for style, curve in curves:
        _, row_axis, column_axis = curve[name].dims
        for i, k in np.ndindex(curve[name].shape[1:]):
            if name == "R" or i <= k:
                panel.draw_curve(
                    f"${name}_{{{i + 1}{k + 1}}}$", style, curve.isel({row_axis: i, column_axis: k}), name
                )
    panel.label_axes(_TIME_LABEL, f"${name}$", legend_columns=6)


def _draw_final_error(
    panel: Panel, results: ExperimentResults, preset: str, case: str, name: str, **selection: float
) -> None:
    """Draw the final error `name` along the preset's sweep, for each computed method."""
    for method in list_computed_methods(results, preset):
        style = _FINAL_STYLES[method]
        final = compute_final_errors(results[f"{preset}-{method}"]).sel(selection)
        panel.draw_curve(
            case, style, final.drop_sel(alpha=math.inf, errors="ignore") if "alpha" in final else final, name
        )


def _draw_errors_against_alpha(
    panel: Panel, results: ExperimentResults, preset: str, **selection: float
) -> None:
    """Draw the final E_g and E_t against alpha, with their common limit at alpha = ∞."""
    for symbol, name in _ERROR_NAMES_BY_SYMBOL.items():
        _draw_final_error(panel, results, preset, symbol, name, **selection)
    limit = compute_final_errors(results[f"{preset}-fresh"]).sel(selection).test_error.item()
    panel.axes.axhline(limit, color="black", **DOTTED)
    panel.label_axes(_ALPHA_LABEL, "error at $t = 1000$")


def _draw_test_error_and_excess(
    main: Panel, inset: Panel, results: ExperimentResults, preset: str, axis: str, symbol: str
) -> None:
    """Draw the final E_g against alpha, and its excess against 1/alpha, for each value on `axis`."""
    for value in results[f"{preset}-{SIMULATION}"][axis].values:
        case = f"${symbol} = {value:g}$"
        _draw_final_error(main, results, preset, case, "test_error", **{axis: value})
        for method in list_computed_methods(results, preset):
            excess = compute_excess_error(results, preset, method).sel({axis: value})
            inset.draw_curve(case, _FINAL_STYLES[method], excess, "excess", 1 / excess.alpha)
    main.label_axes(_ALPHA_LABEL, "$E_g$ at $t = 1000$")
    inset.label_axes(r"$1/\alpha$", r"$E_g(\alpha) - E_g(\infty)$", xlim=(0, None))


def draw_fig1(results: ExperimentResults) -> Figure:
    """Draw the errors at small alpha, and the overlaps at alpha = 5."""
    inset = r"inset: $\alpha = 5$"
    figure, (panel_a, panel_b, Q, R) = create_panels(
        _CURVE_LEGEND, "(a)", "(b)", f"(a) {inset}", f"(b) {inset}"
    )
    alpha_5_curves = _select_curves(results, "fig1", alpha=5)
    for panel, (symbol, name), (other_symbol, other_name) in zip(
        (panel_a, panel_b),
        _ERROR_NAMES_BY_SYMBOL.items(),
        reversed(_ERROR_NAMES_BY_SYMBOL.items()),
        strict=True,
    ):
        _draw_error_family(panel, results, "fig1", "alpha", r"\alpha", name)
        panel.draw_curve(rf"{other_symbol}, $\alpha = 5$", *alpha_5_curves[0], other_name)
        panel.label_axes(_TIME_LABEL, symbol, legend_columns=2, yscale="log")
    _draw_overlaps(Q, alpha_5_curves, "Q")
    _draw_overlaps(R, alpha_5_curves, "R")
    return figure


def draw_fig2(results: ExperimentResults) -> Figure:
    """Draw the plateau, its finite-size dependence, the decay after it, and the effect of R0."""
    titles = "(a)", "(b) finite size", "(a) inset: the decay", "the start that the paper states"
    figure, (panel_a, panel_b, decay, initial_overlap) = create_panels(_CURVE_LEGEND | _FRESH_LEGEND, *titles)
    curves = _select_curves(results, "fig2", _EARLY_WINDOW)
    _draw_both_errors(panel_a, curves)
    panel_a.label_axes(_TIME_LABEL, "error")

    for style, curve in curves[:2]:
        panel_b.draw_curve(r"$N = \infty$", style, curve, "test_error")
    for name in ("small", "medium", SIMULATION):
        runs = average_matched_trials(select_point(results[f"fig2-{name}"])).sel(time=_EARLY_WINDOW)
        panel_b.draw_curve(f"$N = {read_settings(runs)['dimension']}$", CIRCLES, runs, "test_error")
    panel_b.label_axes(_TIME_LABEL, _E_G)

    _draw_both_errors(decay, _select_curves(results, "fig2", DECAY_WINDOW))
    decay.draw_curve(_E_G, DOTTED, select_point(results["fig2-fresh"]).sel(time=DECAY_WINDOW), "test_error")
    decay.label_axes(_TIME_LABEL, "error", yscale="log", ylim=(1e-8, 1e-2))

    for name, overlap in ((PAPER_THEORY, 0.01), ("stated", 0.001)):
        initial_overlap.draw_curve(
            f"$R_{{11}} = {overlap}$",
            DASHED,
            select_point(results[f"fig2-{name}"]).sel(time=_FULL_WINDOW),
            "test_error",
        )
    initial_overlap.label_axes(_TIME_LABEL, _E_G)
    return figure


def draw_fig3(results: ExperimentResults) -> Figure:
    """Draw the errors and overlaps of two students with three teachers."""
    figure, (panel_a, panel_b, Q, R) = create_panels(
        _MIXED_LEGEND, r"(a) $\alpha = 20$", "(b)", "(a) inset", "(b) inset"
    )
    curves = _select_curves(results, "fig3")
    _draw_both_errors(panel_a, curves)
    panel_a.label_axes(_TIME_LABEL, "error")
    _draw_errors_against_alpha(panel_b, results, "fig3b")
    _draw_overlaps(Q, curves, "Q")
    _draw_overlaps(R, curves, "R")
    return figure


def draw_fig4(results: ExperimentResults) -> Figure:
    """Draw the errors and overlaps with noisy labels."""
    figure, (panel_a, Q, R) = create_panels(_CURVE_LEGEND, r"(a) $\sigma = 0.2$", "(b)", "(b) inset")
    curves = _select_curves(results, "fig4")
    _draw_both_errors(panel_a, curves)
    panel_a.label_axes(_TIME_LABEL, "error")
    _draw_overlaps(Q, curves, "Q")
    _draw_overlaps(R, curves, "R")
    return figure


def draw_fig5(results: ExperimentResults) -> Figure:
    """Draw the errors at three noise levels, for alpha = 20 and 12."""
    titles = r"(a) $\alpha = 20$", r"(b) $\alpha = 12$", "(a) inset", "(b) inset"
    figure, grid = create_panels(_CURVE_LEGEND, *titles)
    for row, (symbol, name) in zip((grid[:2], grid[2:]), _ERROR_NAMES_BY_SYMBOL.items(), strict=True):
        for panel, preset in zip(row, ("fig5a", "fig5b"), strict=True):
            _draw_error_family(panel, results, preset, "noise", r"\sigma", name)
            panel.label_axes(_TIME_LABEL, symbol, legend_columns=3)
    return figure


def draw_fig6(results: ExperimentResults) -> Figure:
    """Draw the final errors against alpha, at two noise levels."""
    titles = r"(a) $\sigma = 0.3$", "(b)", r"(a) inset: $\sigma = 0.1$", "(b) inset"
    figure, (high_noise, panel_b, low_noise, excess) = create_panels(_FINAL_LEGEND | _FRESH_LEGEND, *titles)
    _draw_errors_against_alpha(high_noise, results, "fig6", noise=0.3)
    _draw_errors_against_alpha(low_noise, results, "fig6", noise=0.1)
    _draw_test_error_and_excess(panel_b, excess, results, "fig6", "noise", r"\sigma")
    return figure


def draw_fig7(results: ExperimentResults) -> Figure:
    """Draw the final errors against the noise, on linear and logarithmic scales."""
    figure, (linear, logarithmic) = create_panels(_FINAL_LEGEND, r"$\alpha = 20$", "inset")
    ticks = results[f"fig7-{SIMULATION}"].noise.values
    for panel, scale in ((linear, "linear"), (logarithmic, "log")):
        for symbol, name in _ERROR_NAMES_BY_SYMBOL.items():
            _draw_final_error(panel, results, "fig7", symbol, name)
        panel.label_axes(r"$\sigma$", "error at $t = 1000$", xscale=scale, yscale=scale, xticks=ticks)
    return figure


def draw_fig8(results: ExperimentResults) -> Figure:
    """Draw the errors with and without weight decay."""
    plateau_title = r"(a) $\alpha = 12$, $\sigma = 0.6$"
    legend = _CURVE_LEGEND | {"exact, at t = 1000": CROSSES}
    figure, (test, panel_b, training, excess) = create_panels(
        legend, plateau_title, r"(b) $\sigma = 0.3$", plateau_title, "(b) inset"
    )
    for panel, (symbol, name) in zip((test, training), _ERROR_NAMES_BY_SYMBOL.items(), strict=True):
        _draw_error_family(panel, results, "fig8a", "weight_decay", r"\gamma", name)
        panel.label_axes(_TIME_LABEL, symbol, legend_columns=3)
    _draw_test_error_and_excess(panel_b, excess, results, "fig8b", "weight_decay", r"\gamma")
    return figure
