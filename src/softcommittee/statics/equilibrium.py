"""The entry point of the theories of equilibrium."""

from typing import Annotated

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from ..model.ensemble import Ensemble
from ..model.equilibria import LOAD, build_equilibrium_result, parse_axis, parse_loads
from ..model.results import build_attributes
from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.memory import require_memory
from ..runtime.progress import Progress, ignore_progress, scale_progress
from ..runtime.validation import NonNegative, Seed, format_unknown_name, validate_argument
from .ansatz import choose_theory
from .theory import EquilibriumTheory, Variables, solve_in_chunks

BRANCHES = ("best", "specialized", "unspecialized", "all")
_BYTES_PER_POINT = 1000


def equilibrium(
    ensemble: Ensemble,
    examples_per_weight: ArrayLike,
    branch: str = "best",
    ansatz: str | None = None,
    specialization: ArrayLike | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Predict the networks of an ensemble by theory, in the limit of infinite input dimension.

    Parameters
    ----------
    ensemble
        The problem.
    examples_per_weight
        The load P/(NK), or a list of loads.
    branch
        "specialized", "unspecialized", "best" for whichever has the lower free energy, or "all" for both
        along a `branch` axis, with `best` marking the lower. At finite `units` the best is NaN unless the
        lower is `stable`.
    ansatz
        "1rsb" (the default for infinite `units`), "rs" (the default otherwise) or "high-temperature".
    specialization
        A value of Δ from 0 up to but not including 1, or a list of them, to hold fixed in place of a branch.
    seed
        The seed of the averages that are sampled at finite `units`.
    progress
        Called with the fraction done.

    Returns
    -------
    xarray.Dataset
        The three errors, `classification_error`, `specialization`, `free_energy` (per weight), the theory's
        other order parameters, and `stable` (locally). A branch that does not exist is `absent`, and NaN.
    """
    ensemble = validate_argument("ensemble", ensemble, Ensemble)
    loads = parse_loads(examples_per_weight)
    if not isinstance(branch, str) or branch not in BRANCHES:
        raise InputError(format_unknown_name("`branch`", branch, BRANCHES))
    theory = choose_theory(ensemble, ansatz, validate_argument("seed", seed, Seed))
    min_load, max_load = theory.load_range
    if np.any(is_out_of_range := (loads < min_load) | (loads > max_load)):
        raise InputError(
            f"For this ensemble and the ansatz `{theory.ansatz}`, `{LOAD}` must be from {min_load:g} to "
            f"{max_load:g}; got {loads[is_out_of_range][0]}."
        )
    progress = progress or ignore_progress
    axes = {LOAD: loads}
    if specialization is not None:
        if branch != "best":
            raise InputError(f'A fixed `specialization` is on no branch; got `branch` = "{branch}". Omit it.')
        axes["specialization"] = parse_axis(
            "specialization", specialization, Annotated[NonNegative, Field(lt=1)]
        )
    elif branch == "best" and ensemble.classifies and ensemble.infinite:
        raise InputError(
            '`branch` = "best" is not known for classification with infinite `units`: trained networks break '
            'the symmetry between units that the theory assumes. Use `branch` = "specialized" for the '
            "symmetric solution, which is unstable, or `sample` with finite `units`."
        )
    elif branch == "all":
        axes = {"branch": np.array(BRANCHES[1:3]), **axes}
    point_count = np.prod([points.size for points in axes.values()], dtype=float)
    require_memory(
        _BYTES_PER_POINT * point_count, f"A grid of {point_count:.0f} points", "Ask for fewer points."
    )

    if specialization is None:
        variables = _solve_branch(theory, branch, loads.ravel(), progress)
    else:
        variables = _solve_constrained_grid(theory, loads.ravel(), axes["specialization"].ravel(), progress)
    variables["absent"] = np.isnan(variables["free_energy"])
    attributes = build_attributes(
        "equilibrium",
        ensemble,
        theory.ansatz,
        None if ensemble.infinite else theory.seed,
        branch=branch if specialization is None else "fixed",
    )
    return build_equilibrium_result(axes, variables, attributes)


def _solve_branch(theory: EquilibriumTheory, branch: str, loads: Array, progress: Progress) -> Variables:
    """Solve `branch` at `loads`. For "all", concatenate both branches and add the mask `best`."""
    chunk_size = theory.points_per_job
    if branch != "all":
        solvers = {
            "best": theory.solve_best,
            "specialized": theory.solve_specialized,
            "unspecialized": theory.solve_unspecialized,
        }
        return solve_in_chunks(solvers[branch], chunk_size, progress, loads)
    specialized = solve_in_chunks(
        theory.solve_specialized, chunk_size, scale_progress(progress, 0, 0.5), loads
    )
    unspecialized = solve_in_chunks(
        theory.solve_unspecialized, chunk_size, scale_progress(progress, 0.5, 1), loads
    )
    is_preferred = theory.is_specialized_preferred(specialized, unspecialized)
    both = {name: np.concatenate([specialized[name], unspecialized[name]]) for name in specialized}
    is_known = theory.is_equilibrium(both) & (not (theory.ensemble.classifies and theory.ensemble.infinite))
    return both | {"best": np.concatenate([is_preferred, ~is_preferred]) & is_known}


def _solve_constrained_grid(
    theory: EquilibriumTheory, loads: Array, specializations: Array, progress: Progress
) -> Variables:
    """Solve on the grid (`loads`, `specializations`), flattened in row-major order."""
    # Consecutive points have the same Δ, so that they reuse its glass onset.
    points = np.tile(loads, len(specializations)), np.repeat(specializations, len(loads))
    variables = solve_in_chunks(theory.solve_constrained, theory.points_per_job, progress, *points)
    order = np.arange(len(points[0])).reshape(-1, len(loads)).T.ravel()
    return {name: value[order] for name, value in variables.items()}
