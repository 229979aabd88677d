"""The flags of `equilibrium`. `equilibrium_runs`, which is slow to import, runs it."""

from typing import Annotated

from cyclopts import Group, Parameter

from ...model.ensemble import Ensemble
from .arguments import merge_arguments
from .options import (
    RUN_GROUP,
    SEED,
    FigurePath,
    Flags,
    Option,
    ResultPath,
    add_flags,
    declare_option,
    parse_toml_values,
)

_DIAGRAM_GROUP = Group("Phase diagrams", sort_key=1.1)
_SAMPLE_GROUP = Group("Finite networks", sort_key=1.2)


def _declare_range_option(help_text: str, group: Group = RUN_GROUP, alias: str | None = None) -> Option:
    """Build an option that takes several numbers or ranges."""
    return declare_option(list[str], help_text, parse_toml_values, group, alias=alias, metavar="VALUES")


@add_flags(
    Ensemble,
    examples_per_weight=_declare_range_option(
        "Loads P/(NK): numbers, or LOW:HIGH[:COUNT] on a log scale. The default spans the transition.",
        alias="--load",
    ),
    branch=declare_option(str, "best, specialized, unspecialized or all (default)."),
    ansatz=declare_option(
        str, "1rsb (default for infinite units), rs (default otherwise) or high-temperature."
    ),
    specialization=_declare_range_option(
        "Hold the specialization at these values, or LOW:HIGH[:COUNT], such as 0:0.95."
    ),
    seed=SEED,
    against_noise=_declare_range_option("Find the lines at these noises, such as 0:1.", _DIAGRAM_GROUP),
    against_temperature=_declare_range_option(
        "Find the lines at these temperatures, such as 0:0.5.", _DIAGRAM_GROUP
    ),
    sample=_declare_range_option("Also measure real networks at these loads.", _SAMPLE_GROUP),
    sample_units=declare_option(
        int, "Their hidden units. The default is --units, or 5 if that is inf.", group=_SAMPLE_GROUP
    ),
    dimension=declare_option(int, "Their input dimension N. [default: 100]", group=_SAMPLE_GROUP),
    trials=declare_option(int, "Runs at each load. [default: 10]", group=_SAMPLE_GROUP),
    start=declare_option(str, "teacher or random. [default: teacher]", group=_SAMPLE_GROUP),
)
def equilibrium(
    source: Annotated[str | None, Parameter(help="A TOML file.")] = None,
    /,
    *,
    out: ResultPath = None,
    plot: FigurePath = None,
    flags: Flags,
) -> None:
    """Solve or sample learning at equilibrium."""
    arguments = merge_arguments(Ensemble, source, flags, output_paths={"--out": out, "--plot": plot})
    ensemble = Ensemble(**arguments.fields)
    from .equilibrium_runs import run_equilibrium

    run_equilibrium(ensemble, arguments.options, out, plot)
