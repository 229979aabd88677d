"""The figure of sweeps: the choice between learning curves, lines and heat maps."""

import json
import math
from collections.abc import Sequence
from typing import Literal

import xarray as xr
from matplotlib.figure import Figure

from ...model.ensemble import Ensemble
from ...model.equilibria import LOAD
from ...model.results import get_kind
from ...runtime.errors import InputError
from ...studies.overview import list_default_quantities, list_quantities, reduce_sweep_points
from ...studies.summaries.run import SUMMARIES
from ...studies.sweeps.layout import get_swept_axes, iterate_points
from .arguments import validate_labels
from .grids import draw_lines, draw_maps, list_varying_axes
from .style import COLOURS

Kind = Literal["curves", "lines", "map"]
_MIN_MAP_AXIS_LENGTH = 5
_MAX_CURVE_COUNT = 48


def is_drawable_as_curves(results: Sequence[xr.Dataset], panels: Sequence[str] | None) -> bool:
    """Return whether each point has a learning curve and a distinct colour, and no panel is a summary."""
    for result in results:
        sizes = sorted(result.sizes[axis] for axis in get_swept_axes(result))
        if _is_ensemble_family(result):
            # Without a list of loads, the longest swept axis is the horizontal axis of the curves.
            sizes = sizes if LOAD in {*result.dims} - {*get_swept_axes(result)} else sizes[:-1]
        elif "time" not in result.dims or "generalization_error" not in result:
            return False
        if math.prod(sizes) > len(COLOURS):
            return False
    return not set(panels or ()) & set(SUMMARIES)


def _is_ensemble_family(result: xr.Dataset) -> bool:
    """Return whether `result` is of equilibrium and varies only in the load and the ensemble's fields."""
    swept_settings = json.loads(result.attrs.get("sweep", "{}")).keys() - {LOAD, *Ensemble.model_fields}
    return get_kind(result) in ("equilibrium", "transitions", "sample") and not swept_settings


def extract_curves(results: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Extract the result of each point that did not fail. Families of ensembles are drawn unsplit."""
    if all(map(_is_ensemble_family, results)):
        return list(results)
    curve_count = sum(math.prod(result.sizes[axis] for axis in get_swept_axes(result)) for result in results)
    if curve_count > max(_MAX_CURVE_COUNT, len(results)):
        raise InputError(
            f"A panel can show at most {_MAX_CURVE_COUNT} curves; got {curve_count}. Select some with `sel`."
        )
    points = [point for result in results for point in iterate_points(result) if point is not None]
    if not points:
        raise InputError("Every point of this selection failed, so there is nothing to draw. See `failure`.")
    return points


def draw_sweep_figure(
    results: Sequence[xr.Dataset],
    panels: Sequence[str] | None,
    labels: Sequence[str] | None,
    kind: Kind | None,
) -> Figure:
    """Draw lines or heat maps. The default is a map for two axes of `_MIN_MAP_AXIS_LENGTH` or more."""
    validate_labels(labels, len(results))
    names = list_default_quantities(results[0])[:4] if panels is None else panels
    keep_time = kind == "map" and len(get_swept_axes(results[0])) == 1
    overviews = [reduce_sweep_points(results[0], names, keep_time)]
    for result in results[1:]:
        available_names = [name for name in names if name in list_quantities(result)]
        overviews.append(reduce_sweep_points(result, available_names or names, keep_time))
    if not any(overview.dims for overview in overviews):
        raise InputError("Lines and maps need an axis to draw along. Plot a sweep, or print this result.")
    if kind is None:
        shapes = [[overview.sizes[axis] for axis in list_varying_axes(overview)] for overview in overviews]
        is_map = all(len(shape) == 2 and min(shape) >= _MIN_MAP_AXIS_LENGTH for shape in shapes)
        kind = "map" if is_map else "lines"
    labels = [str(label) for label in labels or [result.attrs["method"] for result in results]]
    return (draw_maps if kind == "map" else draw_lines)(overviews, names, labels)
