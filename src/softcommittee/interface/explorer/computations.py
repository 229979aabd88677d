"""The predictions and simulations that the explorer computes for a scenario."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import tomlkit
import xarray as xr

from ...dynamics.methods import DMFT
from ...dynamics.prediction import predict
from ...model.scenario import Scenario
from ...runtime.arrays import Array
from ...runtime.progress import Progress
from ...simulation.run import DEFAULT_DIMENSION, simulate
from .timeout import start_timeout

# The page blocks on these solves, and a smaller error would be narrower than a plotted line.
_ACCURACY = 0.03
_DMFT_BUDGET_MINUTES = 0.5
_OUTPUT_TIME_COUNT = 201


class RunSettings(NamedTuple):
    """A scenario, with the options under its `[run]`."""

    scenario: Scenario
    time: float
    dimension: int = DEFAULT_DIMENSION
    trials: int = 10
    seed: int = 0

    @property
    def times(self) -> Array:
        """The output times, evenly spaced from 0 to `time`."""
        return np.linspace(0, self.time, _OUTPUT_TIME_COUNT)

    def format_toml(self) -> str:
        """Format the settings as a problem file for the command line."""
        options = self._asdict()
        fields = options.pop("scenario").model_dump(mode="json", exclude_defaults=True)
        return tomlkit.dumps(fields | {"run": options})


@lru_cache(maxsize=256)
def predict_fast_curve(settings: RunSettings) -> xr.Dataset:
    """Predict by `one-pass` for fresh examples and by `local-gaussian` otherwise, with a timeout."""
    timeout = start_timeout("Shorten the duration, or use fewer units.")
    if settings.scenario.fresh_examples:
        return predict(settings.scenario, settings.times, "one-pass", progress=timeout)
    return predict(settings.scenario, settings.times, "local-gaussian", _ACCURACY, progress=timeout)


def predict_dmft_curve(settings: RunSettings, progress: Progress) -> xr.Dataset:
    """Predict by `dmft`, the exact theory of a fixed training set."""
    method = DMFT(minutes=_DMFT_BUDGET_MINUTES)
    return predict(
        settings.scenario, settings.times, method, _ACCURACY, seed=settings.seed, progress=progress
    )


def simulate_curves(settings: RunSettings, progress: Progress) -> xr.Dataset:
    """Simulate `settings.trials` networks with `settings.dimension` inputs."""
    scenario, _, dimension, trials, seed = settings
    return simulate(scenario, settings.times, dimension, trials, seed=seed, progress=progress)
