"""The sidebar's controls, and the run settings that their values define."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import marimo as mo
import numpy as np

from ...model.scenario import Scenario
from ...simulation.run import DEFAULT_DIMENSION
from .computations import RunSettings
from .lessons import Lesson


class Slider(NamedTuple):
    """A slider over listed values, so that its range can span 0, several decades and infinity."""

    label: str
    values: Sequence[float]


_LEARNING_RATES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 3)
# The other activations need quadrature, which is too slow for a slider.
_ACTIVATIONS = ("erf", "relu", "linear")
_UNIT_COUNTS = (1, 2, 3, 4, 5)
_NOISE_SLIDER = Slider("Label noise", (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1))
_LEARNING_SLIDERS = {
    "R0": Slider("Head start", (0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.3)),
    "learning_rate": Slider("Learning rate", _LEARNING_RATES),
    "students": Slider("Student units", _UNIT_COUNTS),
    "teachers": Slider("Teacher units", _UNIT_COUNTS),
    "alpha": Slider("Examples per input, α", (0.5, 1, 2, 3, 5, 10, 20, 50, 100, math.inf)),
    "noise": _NOISE_SLIDER,
    "weight_decay": Slider("Weight decay", (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)),
    "time": Slider("Duration", (10, 20, 50, 100, 200, 300, 500, 1000, 2000)),
    "dimension": Slider("Inputs of a simulation, N", (100, 200, 500, 1000, 2000, 5000)),
}
_EQUILIBRIUM_SLIDERS = {
    "load": Slider("Examples per weight", [round(0.25 * 1.05**index, 2) for index in range(131)]),
    "noise": _NOISE_SLIDER,
    "temperature": Slider("Temperature", (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)),
}
# An array in one of these fields fixes the numbers of units.
_PER_UNIT_FIELDS = ("Q0", "R0", "T", "student_outputs", "teacher_outputs")


class ControlPanel:
    """A set of sliders and menus. Each slider's initial value is added to its listed values.

    marimo reruns a cell only if it references a global name bound to `elements`, so the methods take that as
    an argument.
    """

    def __init__(
        self, sliders: Mapping[str, Slider], initial_values: Mapping[str, Any], **menus: mo.ui.dropdown
    ) -> None:
        self._sliders = {
            name: slider._replace(values=sorted({initial_values[name], *slider.values}))
            for name, slider in sliders.items()
        }
        index_sliders = {
            name: mo.ui.slider(0, len(values) - 1, value=values.index(initial_values[name]), full_width=True)
            for name, (_, values) in self._sliders.items()
        }
        self.elements = mo.ui.dictionary({**index_sliders, **menus})

    def get_values(self, elements: mo.ui.dictionary) -> dict[str, Any]:
        """Return the value of each control, with each slider's index replaced by its listed value."""
        states: dict[str, Any] = elements.value
        return states | {name: slider.values[states[name]] for name, slider in self._sliders.items()}

    def render_controls(self, elements: mo.ui.dictionary) -> mo.Html:
        """Render each control, and above each slider its label and value."""
        rows = []
        for name, value in self.get_values(elements).items():
            caption = ""
            if name in self._sliders:
                text = "∞ (all fresh)" if math.isinf(value) else np.format_float_positional(value, trim="-")
                caption = f"<p><span>{self._sliders[name].label}</span><b>{text}</b></p>"
            rows.append(f'<div class="control" data-field="{name}">{caption}{elements[name]}</div>')
        return mo.Html("".join(rows))


def build_learning_panel(lesson: Lesson) -> ControlPanel:
    """Build the controls of `lesson`. A field that is a matrix or a schedule has none."""
    scenario = lesson.scenario
    initial_values = (
        dict(scenario) | {"teachers": scenario.M, "dimension": DEFAULT_DIMENSION} | lesson.options
    )
    if any(isinstance(initial_values[name], tuple) for name in _PER_UNIT_FIELDS):
        initial_values["students"] = initial_values["teachers"] = None
    sliders = {
        name: slider
        for name, slider in _LEARNING_SLIDERS.items()
        if isinstance(initial_values[name], int | float)
    }
    activations = list(dict.fromkeys([*_ACTIVATIONS, scenario.activation]))
    menu = mo.ui.dropdown(activations, scenario.activation, label="Activation")
    return ControlPanel(sliders, initial_values, activation=menu)


def build_run_settings(lesson: Lesson, values: Mapping[str, Any]) -> RunSettings:
    """Override the scenario and options of `lesson` with the controls' `values`."""
    fields = {name: value for name, value in values.items() if name in Scenario.model_fields}
    options = {name: value for name, value in values.items() if name not in fields}
    return RunSettings(lesson.scenario.replace(**fields), **lesson.options | options)


def build_equilibrium_panel() -> ControlPanel:
    """Build the controls of the phase diagram."""
    return ControlPanel(_EQUILIBRIUM_SLIDERS, {"load": 8, "noise": 0.3, "temperature": 0})
