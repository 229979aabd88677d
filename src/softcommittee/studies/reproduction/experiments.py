"""The specification of one sweep behind a figure, and the selection of points from its result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...model.ensemble import Ensemble
from ...model.scenario import Scenario
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress
from ...storage.destinations import PathLike
from ..sweeps.calls import Run
from ..sweeps.layout import extract_point
from ..sweeps.run import sweep


class Experiment(NamedTuple):
    """The arguments of `sweep`."""

    run: Run
    problem: Scenario | Ensemble
    over: Mapping[str, Sequence[Any]]
    arguments: Mapping[str, Any]

    def compute(self, store: PathLike | None, progress: Progress) -> xr.Dataset:
        """Run the sweep. Claims need every point, so a failed point raises `ComputationError`."""
        result = sweep(self.problem, self.over, self.run, store, progress=progress, **self.arguments)
        if result.failed.any():
            index = np.argwhere(result.failed.values)[0]
            coordinates = ", ".join(
                f"{name} = {self.over[name][i]}" for name, i in zip(self.over, index, strict=True)
            )
            raise ComputationError(f"At {coordinates}: {result.failure.values[tuple(index)]}")
        return result


type Experiments = dict[str, Experiment]
type ExperimentResults = Mapping[str, xr.Dataset]


def select_point(result: xr.Dataset, **selection: Any) -> xr.Dataset:
    """Extract one point of a sweep as an ordinary result. `selection` may omit axes of length 1."""
    singleton_indices = {
        axis: 0 for axis in result.failed.dims if axis not in selection and result.sizes[axis] == 1
    }
    return extract_point(result.isel(singleton_indices).sel(selection))
