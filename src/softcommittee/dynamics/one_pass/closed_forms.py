"""The closed forms of the averages for least squares, selected by the expansions of the two activations.

A family of activations is one module, with an entry in `_FAMILIES` and one in `_KERNELS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from numba import types
from numba.extending import overload

from ...model.activations import Activation
from ...model.components import Components
from ...model.expansions import Expansion
from ...runtime.arrays import Array
from . import erf, polynomials, rectifiers
from .equations import Averages

type UnitParameters = erf.ErfSumUnits | rectifiers.RectifierUnits | polynomials.MonomialUnits | None


class _ActivationFamily(NamedTuple):
    """Activations for which any student and teacher have closed-form averages."""

    has_member: Callable[[Expansion], bool]
    build_units: Callable[[Sequence[Expansion]], UnitParameters]
    estimate_cost: Callable[[Sequence[Expansion]], float]


_FAMILIES = (
    _ActivationFamily(erf.is_erf_sum, erf.build_erf_units, erf.estimate_erf_cost),
    _ActivationFamily(
        rectifiers.is_rectifier, rectifiers.build_rectifier_units, rectifiers.estimate_rectifier_cost
    ),
    _ActivationFamily(polynomials.is_monomial, polynomials.build_monomial_units, len),
)
_KERNELS: dict[type, Any] = {
    type(None): erf.compute_erf_averages,
    erf.ErfSumUnits: erf.compute_erf_sum_averages,
    rectifiers.RectifierUnits: rectifiers.compute_rectifier_averages,
    polynomials.MonomialUnits: polynomials.compute_monomial_averages,
}
_ROUNDING_ERRORS: dict[Expansion | None, float] = {rectifiers.RELU: 1e-12, rectifiers.GELU: 1e-10}


@dataclass(frozen=True)
class ClosedFormAverager:
    """The `Averager` for least squares, with both activations in one family."""

    family: _ActivationFamily
    expansions: Sequence[Expansion]
    """The expansion of each unit, students first."""
    K: int
    noise_variance: float

    @cached_property
    def units(self) -> UnitParameters:
        """The parameters that the family's kernel needs. Their type selects that kernel."""
        return self.family.build_units(self.expansions)

    @property
    def cost_per_pair(self) -> float:
        """The approximate cost of one entry of E[G Gᵀ], in arcsines."""
        return self.family.estimate_cost(self.expansions)

    def __call__(self, C: Array, w: Array, pairs: Array) -> Averages:
        return compute_closed_form_averages(self.units, C, w, self.K, pairs, self.noise_variance)


def find_closed_form(components: Components) -> ClosedFormAverager | None:
    """Return the closed form of the averages, or None if this problem has none."""
    student, teacher = (g.expansion for g in components.activations)
    if student is None or teacher is None or not components.is_least_squares:
        return None
    K, M = components.scenario.K, components.scenario.M
    for family in _FAMILIES:
        if family.has_member(student) and family.has_member(teacher):
            return ClosedFormAverager(family, [student] * K + [teacher] * M, K, components.labels.noise**2)
    return None


def has_exact_averages(g: Activation) -> bool:
    """Return whether the averages for `g` are exact to rounding, as for a polynomial or a single erf.

    Several sigmoids are a fit, as for tanh, and gated terms need finite differences or a line integral.
    """
    return g.expansion is not None and not g.expansion.gated_terms and len(g.expansion.sigmoids) <= 1


def estimate_rounding_error(components: Components) -> float:
    """Estimate the rounding error of the averages near an optimum."""
    return max(_ROUNDING_ERRORS.get(g.expansion, 2e-16) for g in components.activations)


def compute_closed_form_averages(
    units: UnitParameters, C: Array, w: Array, K: int, pairs: Array, noise_variance: float
) -> Averages:
    """Compute the averages of G_i = -w_i g'(h_i) δ, with δ = Σ_a w_a g(h_a) + noise, in Python or a kernel.

    The n fields h, of which the first K are the students', have the covariance C, (n, n), and the weights
    w, (n,). `pairs`, (pair count, 2), lists the entries of E[G Gᵀ] to compute.
    """
    return _KERNELS[type(units)](units, C, w, K, pairs, noise_variance)


@overload(compute_closed_form_averages)
def _select_family_kernel(units, C, w, K, pairs, noise_variance):  # type: ignore[no-untyped-def]
    compute_averages = _KERNELS[type(None) if units == types.none else units.instance_class]
    return lambda units, C, w, K, pairs, noise_variance: compute_averages(
        units, C, w, K, pairs, noise_variance
    )
