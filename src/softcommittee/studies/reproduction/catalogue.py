"""The table of reproducible figures."""

from collections.abc import Callable
from typing import NamedTuple

from . import ahr, curve_claims, final_claims, xiong_saad
from .claims import Claim
from .experiments import ExperimentResults, Experiments


class Reproduction(NamedTuple):
    """One figure of a paper. `build_experiments(quick)` chooses the quick or the full sizes."""

    title: str
    build_experiments: Callable[[bool], Experiments]
    claim_evaluators: tuple[Callable[[ExperimentResults], list[Claim]], ...]

    def evaluate_claims(self, results: ExperimentResults) -> list[Claim]:
        """Evaluate the figure's claims on the results of all its experiments."""
        return [claim for evaluate_claims in self.claim_evaluators for claim in evaluate_claims(results)]


FIGURES = {
    "fig1": Reproduction(
        "Fig. 1: few examples", xiong_saad.build_fig1_experiments, (curve_claims.evaluate_fig1_claims,)
    ),
    "fig2": Reproduction(
        "Fig. 2: specialization", xiong_saad.build_fig2_experiments, (curve_claims.evaluate_fig2_claims,)
    ),
    "fig3": Reproduction(
        "Fig. 3: an unrealizable rule",
        xiong_saad.build_fig3_experiments,
        (curve_claims.evaluate_fig3a_claims, final_claims.evaluate_fig3b_claims),
    ),
    "fig4": Reproduction(
        "Fig. 4: noisy labels", xiong_saad.build_fig4_experiments, (curve_claims.evaluate_fig4_claims,)
    ),
    "fig5": Reproduction(
        "Fig. 5: noise and the plateau",
        xiong_saad.build_fig5_experiments,
        (curve_claims.evaluate_fig5_claims,),
    ),
    "fig6": Reproduction(
        "Fig. 6: final errors against α",
        xiong_saad.build_fig6_experiments,
        (final_claims.evaluate_fig6_claims,),
    ),
    "fig7": Reproduction(
        "Fig. 7: final errors against noise",
        xiong_saad.build_fig7_experiments,
        (final_claims.evaluate_fig7_claims,),
    ),
    "fig8": Reproduction(
        "Fig. 8: weight decay",
        xiong_saad.build_fig8_experiments,
        (curve_claims.evaluate_fig8a_claims, final_claims.evaluate_fig8b_claims),
    ),
    "ahr": Reproduction(
        "Ahr, Biehl and Urbanczik, Fig. 1: equilibrium", ahr.build_experiments, (ahr.evaluate_claims,)
    ),
}
