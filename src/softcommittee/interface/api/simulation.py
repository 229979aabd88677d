"""`simulate`, with a progress bar."""

from ...simulation import run
from ..progress import add_progress_bar

simulate = add_progress_bar(run.simulate)
