"""The explorer without a browser. Each lesson's claims are checked against the theory."""

import base64
import itertools
import math
import re
import socket
import sys
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import event

import softcommittee as sc
from softcommittee.dynamics.methods import METHODS
from softcommittee.interface import cli
from softcommittee.interface.explorer import controls, learning, page, phases, timeout
from softcommittee.interface.explorer.computations import RunSettings, predict_fast_curve, simulate_curves
from softcommittee.interface.explorer.figures import draw_learning_figure
from softcommittee.interface.explorer.lessons import LESSONS, build_user_lesson

PLATEAU, SYMMETRIC_START, LEARNING_RATE, OVERFITTING = LESSONS.values()
EXECUTION_CLOCK = timeout._CLOCK


@pytest.fixture(autouse=True)
def _stop_clock(monkeypatch):
    monkeypatch.setattr(timeout, "_CLOCK", SimpleNamespace(get_seconds=lambda: 0.0))


def advance_clock_on_each_reading(monkeypatch):
    readings = itertools.count(0, 2 * timeout.TIMEOUT_SECONDS)
    monkeypatch.setattr(timeout, "_CLOCK", SimpleNamespace(get_seconds=readings.__next__))


def summarize_lesson(lesson, **values):
    return sc.summarize(predict_fast_curve(controls.build_run_settings(lesson, values)))


def test_plateau_end_is_linear_in_log_R0():
    delays = np.diff([summarize_lesson(PLATEAU, R0=10.0**-power).plateau_end for power in range(2, 7)])
    assert delays.min() > 30
    assert np.ptp(delays) < 0.1 * delays.mean()


def test_at_zero_R0_only_finite_networks_leave_the_plateau():
    assert "still on it" in learning.describe_summary(summarize_lesson(SYMMETRIC_START))
    small, large = (
        simulate_curves(controls.build_run_settings(SYMMETRIC_START, {"dimension": N}), None)
        for N in (100, 5000)
    )
    assert sc.summarize(small, "mean").plateau_end < sc.summarize(large, "mean").plateau_end


def test_plateau_end_has_a_minimum_in_the_learning_rate():
    small, optimal, large, unstable = (
        summarize_lesson(LEARNING_RATE, learning_rate=rate) for rate in (0.5, 1.75, 2.25, 3)
    )
    assert small.plateau_end > optimal.plateau_end < large.plateau_end
    assert large.plateau_height > 2 * small.plateau_height
    assert unstable.final_generalization_error > 0.05 > 1e-5 > optimal.final_generalization_error


def test_decay_and_more_examples_reduce_overfitting():
    baseline = summarize_lesson(OVERFITTING)
    assert "lowest" in learning.describe_summary(baseline)
    for overrides in ({"weight_decay": 0.1}, {"alpha": 20}):
        assert (
            summarize_lesson(OVERFITTING, **overrides).final_generalization_error
            < 0.5 * baseline.final_generalization_error
        )


USER_SCENARIOS = [
    sc.Scenario(),
    sc.Scenario(students=1, noise=0.123, alpha=7),
    sc.Scenario(teachers=3, R0=[[0.1, 0, 0], [0, 0, 0]], learning_rate=[(0, 1), (5, 0.1)]),
    sc.Scenario(inputs={"power_law": 1.5}, rule="hebbian", labels="sign"),
    sc.Scenario(inputs={"spectrum": [4, 1]}),
]


@pytest.mark.parametrize(
    "lesson",
    [*LESSONS.values(), *(build_user_lesson(scenario, {"time": 12.5}) for scenario in USER_SCENARIOS)],
)
def test_initial_controls_and_toml_export_reproduce_the_lesson(lesson):
    panel = controls.build_learning_panel(lesson)
    settings = controls.build_run_settings(lesson, panel.get_values(panel.elements))
    assert settings.scenario.replace(teachers=lesson.scenario.teachers) == lesson.scenario
    fields = tomllib.loads(settings.format_toml())
    assert fields.pop("run")["time"] == lesson.options["time"]
    assert sc.Scenario(**fields) == settings.scenario


@pytest.mark.parametrize(("students", "teachers"), [(1, 1), (5, 1), (1, 5)])
def test_figure_is_drawn_for_extreme_unit_counts(students, teachers):
    theory = predict_fast_curve(RunSettings(sc.Scenario(students=students, teachers=teachers), 20))
    assert "exact theory" in draw_learning_figure([theory], sc.summarize(theory), None)


def test_a_simulation_is_drawn_with_or_without_a_theory():
    settings = RunSettings(sc.Scenario(), 20, dimension=100, trials=2)
    theory, runs = predict_fast_curve(settings), simulate_curves(settings, None)
    for results in ([theory, runs], [runs]):
        svg = draw_learning_figure(results, sc.summarize(results[0], trials="mean"), theory)
        assert "simulation, N = 100" in svg
        assert ("exact theory" in svg) == (len(results) == 2)


@pytest.mark.parametrize(
    "fields", [{"alpha": 2}, {"alpha": math.inf}, {"activation": "relu"}, {"rule": "hebbian"}]
)
def test_every_slider_theory_times_out(fields, monkeypatch):
    advance_clock_on_each_reading(monkeypatch)
    with pytest.raises(timeout.SliderTimeoutError, match="Shorten the duration"):
        predict_fast_curve(RunSettings(sc.Scenario(students=5, teachers=5, noise=0.5, **fields), 2000))


def test_the_phase_diagram_times_out(monkeypatch):
    advance_clock_on_each_reading(monkeypatch)
    with pytest.raises(timeout.SliderTimeoutError):
        phases.render_tab(load=8, noise=0.3, temperature=0.123)


def test_the_clock_counts_wall_time_except_during_compilation(monkeypatch):
    now, clock = 0, timeout._ExecutionClock()
    monkeypatch.setattr(timeout, "monotonic", lambda: now)
    readings = []
    for notify in (clock.on_end, clock.on_start, clock.on_start, clock.on_end, clock.on_end, clock.on_start):
        now += 1
        notify(None)
        readings.append(clock.get_seconds())
    assert readings == [1, 2, 2, 2, 2, 3]


def test_numba_pauses_the_clock():
    with event.trigger_event("numba:compiler_lock"):
        assert EXECUTION_CLOCK.get_seconds() == EXECUTION_CLOCK.get_seconds()


def test_the_page_stays_usable_after_a_timeout(monkeypatch):
    lesson, cache = build_user_lesson(sc.Scenario(noise=0.321), {"time": 30}), learning.ResultCache()

    def render_html(**values):
        settings = controls.build_run_settings(lesson, {"teachers": 2, **values})
        return learning.render_tab(lesson, settings, cache, *learning.build_buttons(settings)).text

    with monkeypatch.context() as patch:
        advance_clock_on_each_reading(patch)
        learning.warm_cache(lesson, cache)
    # The clock has stopped, so the message comes from the recorded timeout and not from a second attempt.
    html = render_html()
    assert "timed out after 10 seconds" in html
    assert "Simulate 10 networks" in html
    assert "Exact theory for fresh examples" in render_html(noise=0.1)


@pytest.mark.parametrize(
    ("exact", "badge"), [(True, "Exact theory for a fixed set"), (False, "Approximate theory")]
)
def test_badge_and_legend_follow_the_exact_attribute(exact, badge, monkeypatch):
    monkeypatch.setattr(METHODS["local-gaussian"], "exact", exact)
    settings = controls.build_run_settings(OVERFITTING, {})
    html = learning.render_tab(
        OVERFITTING, settings, learning.ResultCache(), *learning.build_buttons(settings)
    ).text
    assert badge in html
    svg = base64.b64decode(re.search(r'svg\+xml;base64,([^"]+)', html)[1]).decode()
    assert ("exact theory" in svg, "approximate theory" in svg) == (exact, not exact)


def test_error_message_is_escaped():
    assert ">&lt;b&gt;</div>" in page.render_error("<b>").text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--port", "70000"], "`--port`"), (["--time", "0"], "`time`"), (["--noise", "-1"], "`noise`")],
)
def test_bad_flags_are_refused_before_serving(arguments, message, capsys):
    assert cli.run_command(["explore", "--no-browser", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_port_in_use_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert cli.run_command(["explore", "--no-browser", "--port", str(listener.getsockname()[1])]) == 2
    assert "cannot be used" in capsys.readouterr().err


def test_missing_extra_is_named_in_the_error(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "marimo", None)
    assert cli.run_command(["explore"]) == 2
    assert ".[explore]" in capsys.readouterr().err
