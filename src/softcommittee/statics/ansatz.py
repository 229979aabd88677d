"""Selection of the theory for an ensemble and an ansatz."""

from importlib import import_module

from ..model.ensemble import Ensemble
from ..runtime.errors import InputError
from ..runtime.validation import format_unknown_name
from .theory import EquilibriumTheory

ANSATZES = ("1rsb", "rs", "high-temperature")
MAX_FINITE_UNITS = 16


def choose_theory(ensemble: Ensemble, ansatz: str | None, seed: int = 0) -> EquilibriumTheory:
    """Construct the theory named by `ansatz`, or the default; raise if it does not cover `ensemble`."""
    if ansatz is None:
        ansatz = "1rsb" if ensemble.infinite else "rs"
    if not isinstance(ansatz, str) or ansatz not in ANSATZES:
        raise InputError(format_unknown_name("`ansatz`", ansatz, ANSATZES))
    if feature := _find_uncovered_feature(ensemble, ansatz):
        covering_ansatzes = [
            f'`ansatz` = "{name}"' for name in ANSATZES if _find_uncovered_feature(ensemble, name) is None
        ]
        infinite_limit = [] if ensemble.infinite or ensemble.activation != "erf" else ["`units` = inf"]
        remedies = [
            *covering_ansatzes[:1],
            *infinite_limit,
            "`sample` with finite `units`" if ensemble.infinite else "`sample`",
        ]
        raise InputError(f"The ansatz `{ansatz}` does not cover {feature}. Use {' or '.join(remedies)}.")
    # Each theory is imported only when it is used, since two of them need much of SciPy.
    if ansatz == "high-temperature":
        module, name = ".high_temperature", "HighTemperatureTheory"
    elif ensemble.infinite:
        module, name = ".large_k.theory", "LargeKTheory"
    else:
        module, name = ".finite_k.theory", "FiniteKTheory"
    return getattr(import_module(module, __package__), name)(ensemble, ansatz, seed)


def _find_uncovered_feature(ensemble: Ensemble, ansatz: str) -> str | None:
    """Describe a field of `ensemble` that `ansatz` does not cover, or return None."""
    if ansatz == "high-temperature":
        if ensemble.temperature == 0:
            return "`temperature` = 0"
        return '`task` = "classification"' if ensemble.classifies else None
    if ensemble.activation != "erf":
        return f'`activation` = "{ensemble.activation}"'
    if ensemble.infinite:
        return None
    if ansatz == "1rsb":
        return f"finite `units` = {ensemble.units}"
    if ensemble.temperature > 0:
        return f"`temperature` = {ensemble.temperature} at finite `units`"
    if ensemble.units > MAX_FINITE_UNITS:
        return f"`units` = {ensemble.units}: it takes at most {MAX_FINITE_UNITS}, or inf"
    return None
