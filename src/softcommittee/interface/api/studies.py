"""Sweeps and tuning, with progress bars."""

from ...studies.sweeps import run as sweeps
from ...studies.tuning import confirmation, threshold
from ...studies.tuning import run as tuning
from ..progress import add_progress_bar

sweep = add_progress_bar(sweeps.sweep)
tune = add_progress_bar(tuning.tune)
confirm = add_progress_bar(confirmation.confirm)
decay_threshold = add_progress_bar(threshold.decay_threshold)
