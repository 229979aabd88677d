"""The figures of both papers, drawn from the results of `studies.reproduction`."""

from matplotlib.figure import Figure

from ....studies.reproduction.experiments import ExperimentResults
from ..style import use_plot_style
from . import ahr, xiong_saad

_FIGURE_FUNCTIONS = {
    "fig1": xiong_saad.draw_fig1,
    "fig2": xiong_saad.draw_fig2,
    "fig3": xiong_saad.draw_fig3,
    "fig4": xiong_saad.draw_fig4,
    "fig5": xiong_saad.draw_fig5,
    "fig6": xiong_saad.draw_fig6,
    "fig7": xiong_saad.draw_fig7,
    "fig8": xiong_saad.draw_fig8,
    "ahr": ahr.draw_figure,
}


def draw_reproduction_figure(name: str, results: ExperimentResults) -> Figure:
    """Draw the figure `name`. Each of the paper's insets is a separate panel, so that it covers no data."""
    with use_plot_style():
        return _FIGURE_FUNCTIONS[name](results)
