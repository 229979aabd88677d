"""The implementation of the command `equilibrium`."""

import math
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...model.ensemble import Ensemble
from ...model.equilibria import LOAD, TRANSITION_LINES, parse_loads
from ...model.results import get_kind
from ...model.statistics import average_over_trials
from ...runtime.arrays import Array
from ...runtime.errors import InputError
from ...statics.ansatz import choose_theory
from ...statics.equilibrium import equilibrium
from ...statics.transitions import transitions
from ...storage.tables import build_table
from ..progress import call_with_progress
from .outputs import OutputFiles, print_table
from .ranges import expand_ranges

# The options that request a phase diagram, and the field on each diagram's axis.
_DIAGRAM_FIELDS = {"against_noise": "noise", "against_temperature": "temperature"}
_SAMPLING_OPTIONS = ("dimension", "trials", "start")
_DEFAULT_SAMPLE_UNITS = 5
# The points of a range without a COUNT. A point of the finite-K theory takes about a second.
_FINE_POINT_COUNT, _COARSE_POINT_COUNT = 201, 9
_OBSERVABLES = ("generalization_error", "training_error", "classification_error", "specialization")
_MAX_PRINTED_POINT_COUNT, _SUBSAMPLED_POINT_COUNT = 30, 11


def run_equilibrium(
    ensemble: Ensemble, options: dict[str, Any], result_path: str | None, figure_path: str | None
) -> None:
    """Compute phase diagrams or learning curves, then save, print and draw them."""
    outputs = OutputFiles(result_path, figure_path)
    if "sample" not in options:
        reason = "applies only to finite networks. Add `--sample` with their loads"
        _reject_options(options, ("sample_units", *_SAMPLING_OPTIONS), reason)
    compute_results = _compute_diagrams if options.keys() & _DIAGRAM_FIELDS else _compute_curves
    results = compute_results(ensemble, options)
    outputs.save_result(results if len(results) > 1 else next(iter(results.values())))
    for result in results.values():
        _print_result(result)
    outputs.save_plot(results)


def _compute_diagrams(ensemble: Ensemble, options: dict[str, Any]) -> dict[str, xr.Dataset]:
    """Compute the transition lines against noise, temperature or both, keyed by option name."""
    reason = "does not apply to a phase diagram. Remove it"
    _reject_options(options, ("branch", "specialization", "sample"), reason)
    loads = _expand_loads(LOAD, options[LOAD], _FINE_POINT_COUNT) if LOAD in options else None
    axes = {
        name: {field: expand_ranges(name, options[name], np.linspace, _FINE_POINT_COUNT)}
        for name, field in _DIAGRAM_FIELDS.items()
        if name in options
    }
    arguments = {"ansatz": options.get("ansatz"), LOAD: loads}
    return {
        name: call_with_progress("transitions", transitions, ensemble, **arguments, **axis)
        for name, axis in axes.items()
    }


def _compute_curves(ensemble: Ensemble, options: dict[str, Any]) -> dict[str, xr.Dataset]:
    """Compute those of the results "theory", "transitions" and "sample" that apply to `options`."""
    results = {}
    run_sampling = _prepare_sampling_call(ensemble, options) if "sample" in options else None
    try:
        theory = choose_theory(ensemble, options.get("ansatz"))
    except InputError as error:
        if run_sampling is None or options.keys() & {LOAD, "ansatz", "branch", "specialization"}:
            raise
        print(f"note: the networks are sampled without a theory. {error}", file=sys.stderr)
    else:
        is_constrained = "specialization" in options
        point_count = _FINE_POINT_COUNT if theory.has_lines else _COARSE_POINT_COUNT
        arguments: dict[str, Any] = {
            name: options[name] for name in ("ansatz", "branch", "seed") if name in options
        }
        if is_constrained:
            arguments["specialization"] = expand_ranges(
                "specialization", options["specialization"], np.linspace, point_count
            )
        else:
            arguments.setdefault("branch", "all" if theory.has_lines else "specialized")
        if LOAD in options:
            loads = _expand_loads(LOAD, options[LOAD], point_count)
        else:
            ansatz = theory.ansatz if theory.has_lines else None
            loads = _choose_default_loads(ensemble, ansatz, is_constrained, point_count)
        results["theory"] = call_with_progress("equilibrium", equilibrium, ensemble, loads, **arguments)
        if theory.has_lines and not is_constrained:
            results["transitions"] = transitions(ensemble, theory.ansatz)
    if run_sampling is not None:
        results["sample"] = run_sampling()
    return results


def _prepare_sampling_call(ensemble: Ensemble, options: dict[str, Any]) -> Callable[[], xr.Dataset]:
    """Validate the arguments of `sample`, and return a function that calls it with them."""
    from ...simulation.equilibrium.sampling import prepare_sampling, sample

    units = options.get("sample_units", _DEFAULT_SAMPLE_UNITS if ensemble.infinite else ensemble.units)
    finite_ensemble = ensemble.replace(units=units)
    loads = _expand_loads("sample", options["sample"], _COARSE_POINT_COUNT)
    arguments = {name: options[name] for name in (*_SAMPLING_OPTIONS, "seed") if name in options}
    prepare_sampling(finite_ensemble, loads, **arguments)
    return partial(call_with_progress, "sample", sample, finite_ensemble, loads, **arguments)


def _choose_default_loads(
    ensemble: Ensemble, ansatz: str | None, is_constrained: bool, point_count: int
) -> Array:
    """Choose `point_count` loads around the transition, or three if the specialization is constrained.

    `ansatz` is None for a theory without transition lines. Its loads start above the transition at K = ∞.
    """
    lines = transitions(ensemble if ansatz else ensemble.replace(units=math.inf), ansatz or "1rsb")
    transition_load = lines.transition.item()
    if is_constrained:
        return np.array([lines.spinodal.item(), transition_load, 1.2 * transition_load])
    min_load = transition_load / 10 if ansatz else 1.2 * transition_load
    return np.geomspace(min_load, 10 * transition_load, point_count)


def _expand_loads(name: str, values: Any, default_count: int) -> Array:
    """Expand the ranges of the option `name` on a logarithmic scale, and validate the loads."""
    return parse_loads(expand_ranges(name, values, np.geomspace, default_count), name)


def _reject_options(options: dict[str, Any], names: Iterable[str], reason: str) -> None:
    """Raise `InputError` with `reason` if any of `names` is in `options`."""
    for name in names:
        if name in options:
            raise InputError(f"`{name}` = {options[name]!r} {reason}.")


def _print_result(result: xr.Dataset) -> None:
    """Print the main variables. Long axes are subsampled, since `--out` saves every point."""
    title = result.attrs["method"]
    if get_kind(result) == "transitions":
        title += f": the lines, in {LOAD}"
        columns = result[
            [name for name in TRANSITION_LINES if name in result and result[name].notnull().any()]
        ]
    elif get_kind(result) == "sample":
        title = f"sample: mean of {result.sizes['trial']} trials"
        columns = average_over_trials(result)[
            [name + suffix for name in _OBSERVABLES for suffix in ("", "_sem")]
        ]
    else:
        names = (*_OBSERVABLES, "free_energy", "stable", "best")
        columns = result[[name for name in names if name in result.data_vars]]
    indices = {
        axis: np.linspace(0, size - 1, _SUBSAMPLED_POINT_COUNT).astype(int)
        for axis, size in columns.sizes.items()
        if size > _MAX_PRINTED_POINT_COUNT
    }
    print_table(build_table(columns.isel(indices)), title)
    print()
