# The explorer's dataflow, as a marimo notebook. A cell reruns when a name that it references changes.

import marimo

app = marimo.App(width="medium", app_title="softcommittee")


@app.cell
def _():
    import marimo as mo

    from softcommittee import ComputationError, InputError
    from softcommittee.interface.explorer import controls, learning, lessons, page, phases

    return ComputationError, InputError, controls, learning, lessons, mo, page, phases


@app.cell
def _(controls, learning, lessons, mo):
    tabs = mo.ui.tabs({"Learning over time": "", "Equilibrium": ""})
    menu = mo.ui.radio(lessons.menu_lessons, next(iter(lessons.menu_lessons)))
    phase_panel = controls.build_equilibrium_panel()
    phase_controls = phase_panel.elements
    cache = learning.ResultCache()
    tabs
    return cache, menu, phase_controls, phase_panel, tabs


@app.cell
def _(controls, menu):
    lesson = menu.value
    panel = controls.build_learning_panel(lesson)
    learning_controls = panel.elements
    return learning_controls, lesson, panel


@app.cell
def _(tabs):
    is_learning_tab = tabs.value == "Learning over time"
    return (is_learning_tab,)


@app.cell
def _(learning_controls, menu, mo, is_learning_tab, panel, phase_controls, phase_panel):
    _controls = (
        [menu, panel.render_controls(learning_controls)]
        if is_learning_tab
        else [phase_panel.render_controls(phase_controls)]
    )
    mo.sidebar([mo.md("### softcommittee"), *_controls], width="290px")
    return


@app.cell
def _(lesson, is_learning_tab, page, phases):
    _lesson_text = lesson.heading, lesson.text, lesson.exercise
    page.render_introduction(*_lesson_text) if is_learning_tab else phases.render_introduction()
    return


@app.cell
def _(cache, learning, lesson, is_learning_tab, page, phases):
    with page.show_spinner():
        learning.warm_cache(lesson, cache) if is_learning_tab else phases.warm_cache()
    return


@app.cell
def _(ComputationError, mo, is_learning_tab, page, phase_controls, phase_panel, phases):
    mo.stop(is_learning_tab)
    try:
        mo.output.replace(phases.render_tab(**phase_panel.get_values(phase_controls)))
    except ComputationError as _error:
        mo.output.replace(page.render_error(_error))
    return


@app.cell
def _(InputError, controls, learning, learning_controls, lesson, mo, is_learning_tab, page, panel):
    try:
        settings = controls.build_run_settings(lesson, panel.get_values(learning_controls))
    except InputError as _error:
        mo.stop(True, page.render_error(_error) if is_learning_tab else None)
    exact_button, simulate_button = learning.build_buttons(settings)
    return exact_button, settings, simulate_button


@app.cell
def _(cache, exact_button, learning, lesson, mo, is_learning_tab, settings, simulate_button):
    mo.stop(not is_learning_tab)
    learning.render_tab(lesson, settings, cache, exact_button, simulate_button)
    return


if __name__ == "__main__":
    app.run()
