"""Transition lines and phase diagrams."""

import itertools

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..model.ensemble import Ensemble
from ..model.equilibria import (
    LOAD,
    PHASES,
    build_equilibrium_result,
    compute_phase_boundaries,
    parse_axis,
    parse_loads,
)
from ..model.results import build_attributes
from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.memory import require_memory
from ..runtime.progress import Progress, ignore_progress
from ..runtime.validation import NonNegative, validate_argument
from .ansatz import choose_theory
from .theory import Variables, solve_in_chunks

_ENSEMBLES_PER_JOB = 8
_BYTES_PER_ENSEMBLE, _BYTES_PER_PHASE = 3000, 30


def transitions(
    ensemble: Ensemble,
    ansatz: str | None = None,
    noise: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    examples_per_weight: ArrayLike | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Find the loads P/(NK) at which an ensemble changes its phase.

    Parameters
    ----------
    ensemble
        The problem.
    ansatz
        "1rsb" (the default) or "rs" for infinite `units`; "high-temperature" for any. Classification has no
        default, since its lines are those of an unstable solution.
    noise, temperature
        A list of values that replace the ensemble's own, for a phase diagram.
    examples_per_weight
        Loads at which to return the equilibrium `phase`, as an index into that variable's attribute `names`.
    progress
        Called with the fraction done.

    Returns
    -------
    xarray.Dataset
        `capacity`, above which the training error is not zero; `dynamic_glass` and `glass`, where the
        unspecialized branch splits into clusters and breaks replica symmetry; `spinodal`, where the
        specialized branch appears; `transition`, where it becomes the equilibrium; and `replica_symmetric`,
        where it regains that symmetry. The last three come with their Δ as `<name>_specialization`. The
        high-temperature theory adds `instability`, where the unspecialized branch stops being a minimum. A
        line that does not exist is NaN.
    """
    ensemble = validate_argument("ensemble", ensemble, Ensemble)
    if ansatz is None and ensemble.classifies and ensemble.infinite:
        raise InputError(
            'The lines are not known for `task` = "classification": trained networks break the symmetry '
            'between units that the theory assumes. Give `ansatz` = "1rsb" for the lines of the symmetric '
            "solution, which is unstable, or use `sample` with finite `units`."
        )
    overrides = {"noise": noise, "temperature": temperature}
    axes = {
        name: parse_axis(name, values, NonNegative)
        for name, values in overrides.items()
        if values is not None
    }
    loads = None if examples_per_weight is None else parse_loads(examples_per_weight)
    ensemble_count = np.prod([points.size for points in axes.values()], dtype=float)
    byte_count = ensemble_count * (
        _BYTES_PER_ENSEMBLE + _BYTES_PER_PHASE * np.size(0 if loads is None else loads)
    )
    require_memory(byte_count, f"A diagram of {ensemble_count:.0f} ensembles", "Ask for fewer points.")
    grid = itertools.product(*(points.ravel().tolist() for points in axes.values()))
    theories = [
        choose_theory(ensemble.replace(**dict(zip(axes, point, strict=True))), ansatz) for point in grid
    ]

    def solve_chunk(indices: Array, _progress: Progress) -> Variables:
        rows = [theories[index].find_lines() for index in indices]
        return {name: np.array([lines[name] for lines in rows]) for name in rows[0]}

    values = solve_in_chunks(
        solve_chunk, _ENSEMBLES_PER_JOB, progress or ignore_progress, np.arange(len(theories))
    )
    result = build_equilibrium_result(
        axes, values, build_attributes("transitions", ensemble, theories[0].ansatz)
    )
    if loads is None:
        return result
    indices = np.sum(loads.ravel() >= compute_phase_boundaries(values)[..., None], axis=0, dtype=np.int8)
    phase = build_equilibrium_result(axes | {LOAD: loads}, {"phase": indices.ravel()}, {}).phase
    return result.assign(phase=phase.assign_attrs(names=list(PHASES)))
