from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import softcommittee as sc
from softcommittee.interface.cli import reproduce_runs, run_command
from softcommittee.studies.reproduction.catalogue import FIGURES, Reproduction
from softcommittee.studies.reproduction.claims import evaluate_numeric_claim
from softcommittee.studies.reproduction.experiments import Experiment
from softcommittee.studies.reproduction.xiong_saad import DECAY_WINDOW, STATED_R0


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stub_figures(monkeypatch):
    """Two figures of two points each, with the computed alphas and the exceptions to raise by alpha."""
    computed_alphas, exceptions = [], {}

    def double_alpha(scenario, quick):
        computed_alphas.append(scenario.alpha)
        if scenario.alpha in exceptions:
            raise exceptions[scenario.alpha]
        return {"value": 2 * scenario.alpha}

    # A store identifies a user's function by its closure, which changes here, but a library function by name.
    double_alpha.__module__, double_alpha.__qualname__ = "softcommittee", "double_alpha"

    def build_figure(*alphas):
        return Reproduction(
            f"From {alphas[0]}",
            lambda quick: {
                "doubled": Experiment(double_alpha, sc.Scenario(), {"alpha": alphas}, {"quick": quick})
            },
            (lambda results: [evaluate_numeric_claim("The last value", 4, results["doubled"].value[-1])],),
        )

    monkeypatch.setattr(reproduce_runs, "FIGURES", {"fig1": build_figure(1, 2), "fig2": build_figure(3, 4)})
    monkeypatch.setattr(
        reproduce_runs, "draw_reproduction_figure", lambda name, results: pyplot.figure(figsize=(1, 1))
    )
    return SimpleNamespace(computed_alphas=computed_alphas, exceptions=exceptions)


def test_an_interrupted_run_computes_only_what_is_missing(stub_figures):
    stub_figures.exceptions[4] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        reproduce_runs.run_reproduction([], False, "reproduction")
    stub_figures.exceptions.clear()
    stub_figures.computed_alphas.clear()
    assert run_command("reproduce") == 0
    assert stub_figures.computed_alphas == [4]
    assert pd.read_csv("reproduction/claims.csv").agrees.tolist() == [True, False]


def test_quick_points_are_not_reused_at_the_full_size(stub_figures):
    assert run_command("reproduce fig1 --quick --out shared") == 0
    assert run_command("reproduce fig1 --out shared") == 0
    assert stub_figures.computed_alphas == [1, 2, 1, 2]


def test_one_figure_does_not_overwrite_the_full_table(stub_figures, tmp_path):
    assert run_command("reproduce") == 0
    assert run_command("reproduce FIG2") == 0
    assert "From 1" in (tmp_path / "reproduction/claims.md").read_text("utf-8")
    assert pd.read_csv("reproduction/claims-fig2.csv").figure.tolist() == ["fig2"]


def test_a_figure_that_fails_does_not_stop_the_next(stub_figures, tmp_path, capsys):
    stub_figures.exceptions[2] = sc.ComputationError("It diverged.")
    assert run_command("reproduce") == 1
    assert "fig1 is left out. At alpha = 2: It diverged." in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("reproduction/*.png")] == ["fig2.png"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("fig9", "fig9"), ("--out taken", "`--out` must be a directory"), ("--out .", "is a directory")],
)
def test_invalid_input_is_refused_before_computing(stub_figures, arguments, message, tmp_path, capsys):
    (tmp_path / "taken").touch()
    (tmp_path / "fig2.png").mkdir()
    assert run_command(f"reproduce {arguments}") == 2
    assert message in capsys.readouterr().err
    assert not stub_figures.computed_alphas


# From independent programs: the figure, statement prefix, value, relative tolerance and verdict.
REFERENCE_CLAIMS = [
    ("fig2", "Decay rate of E_g in theory", 0.02745, 0.01, True),
    ("fig2", "Decay rate of E_t in theory", 0.03100, 0.01, True),
    ("fig2", "Prefactor of E_g in theory", 58.4, 0.03, True),
    ("fig2", "Decay rate of E_g at α = ∞", 0.0439, 0.01, True),
    ("fig6", "Ratio of ΔE_g", 15.5, 0.1, False),
    ("fig7", "Power of σ in E_g in theory", 2.21, 0.01, True),
    ("fig7", "Prefactor of E_t in theory", 0.63, 0.02, True),
    ("ahr", "Capacity", 0.193080, 1e-3, False),
    ("ahr", "Δ at which", 0.795817, 1e-3, True),
    ("ahr", "Δ of the global", 0.871132, 5e-3, True),
    ("ahr", "α at which", 21.5727, 1e-3, True),
    ("ahr", "Prefactor of Eq. (14)", 0.240487, 1e-3, False),
]


def test_the_decay_on_fresh_examples_from_the_stated_R0():
    curve = sc.predict(sc.Scenario(R0=STATED_R0), 1000)
    fit = sc.fit_exponential(curve.test_error.sel(time=DECAY_WINDOW))
    assert [fit.rate.item(), fit.amplitude.item()] == pytest.approx([0.0439, 2146], rel=0.01)


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    """The output directory of `reproduce --quick`, and the figures that it saved, by name."""
    output_directory, figures = tmp_path_factory.mktemp("quick"), {}
    original_save = Figure.savefig

    def save_and_record(figure, *arguments, **options):
        figures[list(FIGURES)[len(figures)]] = figure
        original_save(figure, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(output_directory)
        patch.setattr(Figure, "savefig", save_and_record)
        assert run_command("reproduce --quick") == 0
    return output_directory / "reproduction-quick", figures


def get_line_data(axes):
    """Return the (x, y) array of each line that has no markers, in drawing order."""
    return [line.get_xydata().T for line in axes.lines if line.get_marker() == "None"]


def count_curves(axes):
    """Count the lines that have at least one finite value."""
    return sum(np.isfinite(line.get_xydata()[:, 1]).any() for line in axes.lines)


def assert_points_match_trials(container, x, trials):
    """Check an errorbar plot against the mean and standard error of `trials`, of shape (trial, point)."""
    points, _, (bars,) = container
    np.testing.assert_allclose(points.get_xydata(), np.column_stack([x, trials.mean(axis=0)]))
    half_lengths = [np.ptp(segment[:, 1]) / 2 for segment in bars.get_segments()]
    np.testing.assert_allclose(half_lengths, stats.sem(trials), atol=1e-15)


@pytest.mark.slow
def test_the_quick_run_matches_the_reference_values(quick_run):
    output_directory, _ = quick_run
    table = pd.read_csv(output_directory / "claims.csv")
    for figure, prefix, expected, tolerance, agrees in REFERENCE_CLAIMS:
        (row,) = table[(table.figure == figure) & table.statement.str.startswith(prefix)].itertuples()
        assert float(row.ours.split()[0].rstrip(";")) == pytest.approx(expected, rel=tolerance), prefix
        assert row.agrees == agrees, prefix
    assert table[table.figure == "fig3"].agrees.tolist() == [True] * 4


TIME, ALPHA, LOAD, FINAL_ERROR = "time $t$", r"$\alpha$", r"$\alpha = P/(NK)$", "error at $t = 1000$"
E_G, E_T, ERRORS, Q, R = ((TIME, label) for label in ("$E_g$", "$E_t$", "error", "$Q$", "$R$"))
FINAL_E_G, EXCESS = (ALPHA, "$E_g$ at $t = 1000$"), (r"$1/\alpha$", r"$E_g(\alpha) - E_g(\infty)$")
# For each panel: the axis labels, and the number of curves, which is methods × cases.
EXPECTED_PANELS = {
    "fig1": [(E_G, 10), (E_T, 10), (Q, 9), (R, 12)],
    # At the quick size the exact theory ends before the times of the third panel.
    "fig2": [(ERRORS, 6), (E_G, 5), (ERRORS, 5), (E_G, 2)],
    "fig3": [(ERRORS, 6), ((ALPHA, FINAL_ERROR), 5), (Q, 9), (R, 18)],
    "fig4": [(ERRORS, 6), (Q, 9), (R, 12)],
    "fig5": [(E_G, 9), (E_G, 9), (E_T, 9), (E_T, 9)],
    "fig6": [((ALPHA, FINAL_ERROR), 5), (FINAL_E_G, 4), ((ALPHA, FINAL_ERROR), 5), (EXCESS, 4)],
    "fig7": [((r"$\sigma$", FINAL_ERROR), 4)] * 2,
    "fig8": [(E_G, 9), (FINAL_E_G, 4), (E_T, 9), (EXCESS, 4)],
    "ahr": [
        ((r"specialization $\Delta$", r"$\epsilon_t$"), 2),
        ((LOAD, r"$\epsilon_t$"), 5),
        ((LOAD, r"$\epsilon_c$"), 4),
        ((LOAD, r"$\epsilon_t$"), 4),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_is_saved_with_its_panels_and_results(quick_run, name):
    output_directory, figures = quick_run
    figure = figures[name]
    panels = [((axes.get_xlabel(), axes.get_ylabel()), count_curves(axes)) for axes in figure.axes]
    assert panels == EXPECTED_PANELS[name]
    height, width, _ = pyplot.imread(output_directory / f"{name}.png").shape
    np.testing.assert_allclose([width, height], 200 * figure.get_size_inches(), atol=1)
    assert sc.load(output_directory / f"{name}.nc").keys() == FIGURES[name].build_experiments(True).keys()


@pytest.mark.slow
def test_fig4_draws_both_theories_and_the_mean_of_the_trials(quick_run):
    output_directory, figures = quick_run
    results = sc.load(output_directory / "fig4.nc")
    results = {name: result.sel(alpha=20).isel(time=slice(1, None)) for name, result in results.items()}
    axes = figures["fig4"].axes[0]
    lines, containers = iter(get_line_data(axes)), iter(axes.containers)
    assert [text.get_text() for text in axes.get_legend().texts] == ["$E_g$", "$E_t$"]
    for error in ("test_error", "training_error"):
        for theory in (results["fig4-local-gaussian"], results["fig4-dmft"]):
            np.testing.assert_array_equal(next(lines), [theory.time, theory[error]])
        simulation = results["fig4-simulation"].isel(time=slice(None, None, 4))
        assert_points_match_trials(next(containers), simulation.time, simulation[error].values)


@pytest.mark.slow
def test_fig6_draws_the_excess_error_against_the_inverse_of_alpha(quick_run):
    output_directory, figures = quick_run
    results = sc.load(output_directory / "fig6.nc")
    theory, fresh = (
        results[f"fig6-{name}"].test_error.sel(time=1000) for name in ("local-gaussian", "fresh")
    )
    for noise, line in zip((0.1, 0.3), get_line_data(figures["fig6"].axes[3]), strict=True):
        excess = theory.sel(noise=noise) - fresh.sel(noise=noise).item()
        np.testing.assert_allclose(line, [[1 / 20, 1 / 50, 1 / 100], excess])


@pytest.mark.slow
def test_fig7_draws_the_time_averaged_errors_on_both_scales(quick_run):
    output_directory, figures = quick_run
    simulation = sc.load(output_directory / "fig7.nc")["fig7-simulation"]
    for axes, scale in zip(figures["fig7"].axes, ("linear", "log"), strict=True):
        assert (axes.get_xscale(), axes.get_yscale()) == (scale, scale)
        for container, error in zip(axes.containers, ("test_error", "training_error"), strict=True):
            trials = simulation[error].mean("time").transpose("trial", "noise").values
            assert_points_match_trials(container, simulation.noise, trials)


@pytest.mark.slow
def test_the_ahr_figure_draws_the_minimum_and_the_printed_asymptote(quick_run):
    _, figures = quick_run
    left, _, classification, _ = figures["ahr"].axes
    specialization, training_error = get_line_data(left)[0]
    assert specialization[training_error.argmin()] == pytest.approx(0.871132, abs=0.005)
    load, printed_error = get_line_data(classification)[-1]
    np.testing.assert_allclose(printed_error * load**0.5, 0.5675, rtol=1e-4)
