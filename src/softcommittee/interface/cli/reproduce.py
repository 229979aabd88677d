"""The flags of `reproduce`. `reproduce_runs`, which is slow to import, runs it."""


def reproduce(*figures: str, quick: bool = False, out: str | None = None) -> None:
    """Compute the figures of both papers afresh, and set each of their claims beside our value.

    Each finished point is kept, so a run that was stopped carries on when it is started again.

    Parameters
    ----------
    figures
        Any of fig1 to fig8, from Xiong and Saad, and ahr, from Ahr, Biehl and Urbanczik. The default is all.
    quick
        Use small networks, few trials and coarse theories, in place of the papers' sizes.
    out
        The directory for the figures, results and claims. The default is reproduction, or reproduction-quick.
    """
    from .reproduce_runs import run_reproduction

    run_reproduction(figures, quick, "reproduction" + "-quick" * quick if out is None else out)
