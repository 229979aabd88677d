"""The tab of learning over time."""

from collections.abc import Callable
from contextlib import suppress

import marimo as mo
import numpy as np
import xarray as xr

from ...dynamics.methods import METHODS
from ...model.results import get_kind, read_scenario
from ...model.scenario import Scenario
from ...runtime.errors import ComputationError, InputError
from ...runtime.progress import Progress
from ...studies.summaries.run import summarize
from . import page
from .computations import RunSettings, predict_dmft_curve, predict_fast_curve, simulate_curves
from .figures import MIN_DISPLAYED_ERROR, draw_learning_figure
from .lessons import Lesson
from .timeout import SliderTimeoutError

_REPORTED_EXCEPTIONS = (InputError, ComputationError)
# The final error must exceed the lowest by this factor to be described as overfitting.
_MIN_OVERFITTING_RATIO = 1.05

type _Computation = Callable[[RunSettings, Progress], xr.Dataset]


class ResultCache:
    """One page's button results and timeouts, keyed by scenario and end time."""

    def __init__(self) -> None:
        self._results: dict[tuple[Scenario, float], dict[str, xr.Dataset]] = {}
        self._timeout_messages: dict[tuple[Scenario, float], str] = {}

    def predict_fast_curve(self, settings: RunSettings) -> xr.Dataset:
        """Call `predict_fast_curve`, or fail immediately if these settings have timed out on this page."""
        key = _resolve_teachers(settings.scenario), settings.time
        if key not in self._timeout_messages:
            try:
                return predict_fast_curve(settings)
            except SliderTimeoutError as error:
                self._timeout_messages[key] = str(error)
        raise SliderTimeoutError(self._timeout_messages[key])

    def get_results(self, settings: RunSettings) -> dict[str, xr.Dataset]:
        """Return the stored results by name. Simulations have one entry for each `dimension`."""
        return self._results.setdefault((settings.scenario, settings.time), {})

    def compute_results(self, settings: RunSettings, run_dmft: bool, run_simulation: bool) -> list[str]:
        """Compute and store the requested results that are missing. Return the messages of any failures."""
        jobs = [
            (run_dmft, "dmft", "Solving the exact theory", predict_dmft_curve),
            (run_simulation, f"simulation_{settings.dimension}", "Training networks", simulate_curves),
        ]
        results, messages = self.get_results(settings), []
        for is_requested, name, title, compute in jobs:
            if is_requested and name not in results:
                try:
                    results[name] = _compute_with_progress_bar(title, compute, settings)
                except _REPORTED_EXCEPTIONS as error:
                    messages.append(str(error))
        return messages


def _resolve_teachers(scenario: Scenario) -> Scenario:
    """Set `teachers` explicitly, as its slider does, so that it does not make equal scenarios differ."""
    return scenario.replace(teachers=scenario.M)


def _compute_with_progress_bar(title: str, compute: _Computation, settings: RunSettings) -> xr.Dataset:
    """Call `compute` while the page shows a progress bar."""
    with mo.status.progress_bar(
        total=100,
        title=title,
        subtitle=page.COMPILATION_NOTICE,
        show_rate=False,
        show_eta=False,
        remove_on_exit=True,
    ) as bar:

        def report_progress(fraction: float) -> None:
            if (increment := int(100 * fraction) - bar.current) > 0:
                bar.update(increment)

        return compute(settings, report_progress)


def warm_cache(lesson: Lesson, cache: ResultCache) -> None:
    """Compute the lesson's initial curve. `render_tab` reports any failure."""
    with suppress(*_REPORTED_EXCEPTIONS):
        cache.predict_fast_curve(RunSettings(lesson.scenario, **lesson.options))


def build_buttons(settings: RunSettings) -> tuple[mo.ui.run_button, mo.ui.run_button]:
    """Build the buttons that add the exact theory and a simulation."""
    exact_button = mo.ui.run_button(
        "success", label="Add the exact theory", disabled=settings.scenario.fresh_examples
    )
    return exact_button, mo.ui.run_button("success", label=f"Simulate {settings.trials} networks")


def render_tab(
    lesson: Lesson,
    settings: RunSettings,
    cache: ResultCache,
    exact_button: mo.ui.run_button,
    simulate_button: mo.ui.run_button,
) -> mo.Html:
    """Compute what the sliders and buttons request, and render the figure, any errors and the buttons."""
    messages = cache.compute_results(settings, exact_button.value, simulate_button.value)
    results = dict(cache.get_results(settings))
    try:
        prediction = cache.predict_fast_curve(settings)
        results[prediction.attrs["method"]] = prediction
    except _REPORTED_EXCEPTIONS as error:
        if not results:
            hint = "" if settings.scenario.fresh_examples else ", but the buttons below may give one"
            messages.append(f"These settings have no instant curve{hint}. {error}")
    elements = []
    downloads = [
        mo.download(settings.format_toml().encode(), "scenario.toml", "text/plain", label="Scenario (TOML)")
    ]
    if results:
        elements = _render_results(list(results.values()), _predict_baseline(lesson, settings, cache))
        downloads.append(page.build_download_button(results, "result.nc", "Result (netCDF)"))
        downloads.append(page.build_download_button(results, "result.csv", "Result (CSV)"))
    button_row = mo.hstack(
        [exact_button, simulate_button, *downloads], justify="start", align="center", wrap=True
    )
    return mo.vstack([*elements, *map(page.render_error, messages), button_row])


def _predict_baseline(lesson: Lesson, settings: RunSettings, cache: ResultCache) -> xr.Dataset | None:
    """Predict the curve of the lesson's scenario. Return None if the sliders are unchanged or it fails."""
    if _resolve_teachers(lesson.scenario) != _resolve_teachers(settings.scenario):
        with suppress(*_REPORTED_EXCEPTIONS):
            return cache.predict_fast_curve(settings._replace(scenario=lesson.scenario))
    return None


def _render_results(results: list[xr.Dataset], baseline: xr.Dataset | None) -> list[mo.Html]:
    """Render a description of the primary result, and a figure of all of them.

    The order of precedence is an exact theory, an approximate theory, then a simulation.
    """
    results = sorted(
        results, key=lambda result: (get_kind(result) == "simulation", _is_approximation(result))
    )
    summary = summarize(results[0], trials="mean")
    svg = draw_learning_figure(results, summary, baseline)
    return [
        mo.Html(f'<p id="description">{_render_badge(results[0])} {describe_summary(summary)}</p>'),
        page.render_figure(svg, "The error and the overlaps over time"),
    ]


def _is_approximation(result: xr.Dataset) -> bool:
    return get_kind(result) == "prediction" and not METHODS[result.attrs["method"]].exact


def _render_badge(result: xr.Dataset) -> str:
    """Render the HTML label that says whether `result` is exact, approximate or simulated."""
    if _is_approximation(result):
        return '<span class="badge approximate">Approximate theory</span>'
    if get_kind(result) == "simulation":
        label = "Simulation"
    else:
        label = "Exact theory for " + (
            "fresh examples" if read_scenario(result).fresh_examples else "a fixed set"
        )
    return f'<span class="badge exact">{label}</span>'


def describe_summary(summary: xr.Dataset) -> str:
    """Describe the plateau, the minimum and the final value of the generalization error, in HTML."""
    height, start, end = (float(summary[f"plateau_{name}"]) for name in ("height", "start", "end"))
    best_error, final_error = float(summary.best_error), float(summary.final_generalization_error)
    if np.isfinite(height) and np.isnan(end):
        return (
            f"The error reaches a plateau of {height:.2g} at time {start:.0f}, and is still on it at the end."
        )
    sentences = []
    if np.isfinite(height):
        sentences.append(f"The plateau lasts from time {start:.0f} to <b>{end:.0f}</b>, at {height:.2g}.")
    if final_error > _MIN_OVERFITTING_RATIO * best_error > MIN_DISPLAYED_ERROR:
        sentences.append(
            f"The error is lowest, {best_error:.2g}, at time <b>{float(summary.best_time):.0f}</b>."
        )
    final_text = (
        f"below {MIN_DISPLAYED_ERROR:.5f}" if final_error < MIN_DISPLAYED_ERROR else f"at {final_error:.2g}"
    )
    return " ".join([*sentences, f"The error ends {final_text}."])
