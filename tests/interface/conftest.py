import pytest


@pytest.fixture
def saved_figures(monkeypatch):
    """The figures that commands pass to `save_figure`, by file name. No file is written."""
    figures = {}
    monkeypatch.setattr(
        "softcommittee.interface.plots.figures.save_figure",
        lambda figure, path: figures.update({path.name: figure}),
    )
    return figures
