"""The flags of `sweep`, `summarize` and `tune`. The `*_runs` modules, which are slow to import, run them."""

from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from ...model.ensemble import Ensemble
from ...model.scenario import Scenario
from ...runtime.errors import InputError
from ...runtime.validation import format_unknown_name
from ...storage.destinations import require_distinct_outputs
from .arguments import build_scenario_and_options, merge_arguments
from .options import (
    ACCURACY,
    DEFAULT_TIME,
    DIMENSION,
    OUTPUT_GROUP,
    SCENARIO_RUN_KEYS,
    SEED,
    SIMULATION_OPTIONS,
    TIME,
    FigurePath,
    Flags,
    ResultPath,
    Source,
    add_flags,
    declare_option,
    parse_toml_value,
)

DEFAULT_STORE = "softcommittee-points"
_STUDY_GROUP = Group("Study", sort_key=0.5)
_EXECUTION_GROUP = Group("Where to compute", sort_key=1.5)
_ENSEMBLE_FUNCTIONS = ("equilibrium", "transitions", "sample")

_THEORY_OPTIONS = {
    "method": declare_option(str, "The theory, as in predict. The default is exact."),
    "accuracy": ACCURACY,
}
_Store = Annotated[
    str,
    Parameter(
        group=_EXECUTION_GROUP, help="The directory that keeps finished points, so that a rerun skips them."
    ),
]
_Scheduler = Annotated[
    str | None,
    Parameter(
        group=_EXECUTION_GROUP, help="A dask scheduler's address. The default is this machine's cores."
    ),
]
_Workers = Annotated[
    int | None,
    Parameter(
        group=_EXECUTION_GROUP,
        help="The number of local worker processes; 1 uses only this process. The default is one per core, "
        "started only for long work.",
    ),
]
_Axes = Annotated[
    list[str] | None,
    Parameter(
        group=_STUDY_GROUP,
        help="The axes, such as noise=0:0.6:7 (seven even values), alpha=log:2:50:9 or activation=erf,relu. "
        "They join those of the file's [sweep].",
        consume_multiple=True,
    ),
]
_FunctionName = Annotated[
    Literal["predict", "simulate", "equilibrium", "transitions", "sample"],
    Parameter(group=_STUDY_GROUP, help="What to compute at each point."),
]
_Quantities = Annotated[
    list[str] | None,
    Parameter(
        group=OUTPUT_GROUP,
        help="What to print and draw: errors, or summaries such as plateau_length and best_time.",
        consume_multiple=True,
    ),
]
_FigureKind = Annotated[
    Literal["curves", "lines", "map"] | None,
    Parameter(group=OUTPUT_GROUP, help="The kind of figure. The default suits the number of points."),
]


@add_flags(
    Scenario,
    Ensemble,
    time=TIME,
    **_THEORY_OPTIONS,
    **SIMULATION_OPTIONS,
    examples_per_weight=declare_option(
        str, "At equilibrium, the load P/(NK).", parse_toml_value, alias="--load"
    ),
    branch=declare_option(str, "As in equilibrium. [default: best]"),
    ansatz=declare_option(str, "As in equilibrium."),
    seed=SEED,
)
def sweep(
    source: Source = None,
    /,
    *,
    over: _Axes = None,
    run: _FunctionName = "predict",
    store: _Store = DEFAULT_STORE,
    scheduler: _Scheduler = None,
    workers: _Workers = None,
    show: _Quantities = None,
    kind: _FigureKind = None,
    out: ResultPath = None,
    plot: FigurePath = None,
    flags: Flags,
) -> None:
    """Repeat a theory or a simulation over a grid of settings."""
    execution = _build_execution_arguments(store, scheduler, workers)
    problem_type = Ensemble if run in _ENSEMBLE_FUNCTIONS else Scenario
    # The file may also set or sweep the arguments that have no flag here.
    option_names = dict.fromkeys([*flags.options, *SCENARIO_RUN_KEYS, "specialization"])
    flags = flags._replace(options=option_names | flags.options)
    output_paths = {"--store": store, "--out": out, "--plot": plot}
    arguments = merge_arguments(problem_type, source, flags, output_paths=output_paths)
    flag_names = set(flags.list_given_names())
    axes = {name: values for name, values in arguments.axes.items() if name not in flag_names}
    axes |= _parse_assignments(over, [*problem_type.model_fields, *option_names], "noise=0,0.1,0.2")
    if not axes:
        raise InputError("There is nothing to sweep. Give an axis, as in `--over noise=0,0.1,0.2`.")
    if duplicates := flag_names & axes.keys():
        raise InputError(f"`{min(duplicates)}` is both in `--over` and a flag. Remove one.")
    if unknown_fields := arguments.fields.keys() - problem_type.model_fields.keys():
        raise InputError(
            f"`{min(unknown_fields)}` does not apply to `--run {run}`. Remove it, or choose another `--run`."
        )
    from .sweep_runs import SweepOutputs, run_sweep

    outputs = SweepOutputs(out, plot, show, kind)
    options = ({"time": DEFAULT_TIME} if problem_type is Scenario else {}) | arguments.options
    run_sweep(problem_type(**arguments.fields), axes, run, options, flag_names, execution, outputs)


@add_flags(Scenario, time=TIME, **_THEORY_OPTIONS, seed=SEED)
def summarize(
    source: Annotated[
        str | None, Parameter(help="A saved .nc result or sweep; or a TOML file or preset to predict first.")
    ] = None,
    /,
    *,
    each_trial: Annotated[
        bool, Parameter(group=_STUDY_GROUP, help="Summarize every trial of a simulation, and not their mean.")
    ] = False,
    fixed_points: Annotated[
        bool,
        Parameter(
            group=_STUDY_GROUP, help="At alpha = inf, add the fixed points and the largest learning rate."
        ),
    ] = False,
    out: ResultPath = None,
    plot: FigurePath = None,
    flags: Flags,
) -> None:
    """Measure the plateau, the best stopping time and the final errors."""
    path_or_problem: str | tuple[Scenario, dict[str, Any]]
    if source is not None and source.lower().endswith((".nc", ".csv")):
        path_or_problem = source
        require_distinct_outputs([("--out", out), ("--plot", plot)], [source])
        if names := flags.list_given_names():
            raise InputError(f"'{source}' is already computed, so `{names[0]}` cannot change it. Remove it.")
    else:
        path_or_problem = build_scenario_and_options(source, flags, out, plot)
    from .summary_runs import run_summary

    run_summary(path_or_problem, each_trial, fixed_points, out, plot)


@add_flags(
    Scenario,
    time=declare_option(float, f"When the error is measured. [default: {DEFAULT_TIME}]"),
    **_THEORY_OPTIONS,
    dimension=DIMENSION,
    trials=declare_option(int, "Trials of --confirm. [default: 20]"),
    seed=SEED,
)
def tune(
    source: Source = None,
    /,
    *,
    over: Annotated[
        list[str] | None,
        Parameter(
            group=_STUDY_GROUP,
            help="The settings to tune with their bounds, such as weight_decay=0:0.5 or time=0:100.",
            consume_multiple=True,
        ),
    ] = None,
    knots: Annotated[
        int | None,
        Parameter(group=_STUDY_GROUP, help="Tune schedules through this many points, at alpha = inf."),
    ] = None,
    confirm: Annotated[
        bool, Parameter(group=_STUDY_GROUP, help="Then simulate the best settings beside their neighbours.")
    ] = False,
    decay_threshold: Annotated[
        str | None,
        Parameter(
            group=_STUDY_GROUP,
            help="Instead, find the alpha above which --weight-decay hurts, within bounds such as 2:50.",
            metavar="LOW:HIGH",
        ),
    ] = None,
    store: _Store = DEFAULT_STORE,
    scheduler: _Scheduler = None,
    workers: _Workers = None,
    out: ResultPath = None,
    plot: FigurePath = None,
    flags: Flags,
) -> None:
    """Find the best weight decay, learning rate or stopping time."""
    execution = _build_execution_arguments(store, scheduler, workers)
    output_paths = {"--store": store, "--out": out, "--plot": plot}
    fields, options, _ = merge_arguments(
        Scenario, source, flags, SCENARIO_RUN_KEYS, output_paths=output_paths
    )
    scenario = Scenario(**fields)
    bounds = _parse_assignments(over, [*Scenario.model_fields, "time"], "weight_decay=0:0.5")
    if not confirm and SIMULATION_OPTIONS.keys() & flags.list_given_names():
        raise InputError("`--dimension` and `--trials` apply only to a simulation. Add `--confirm`.")
    if decay_threshold is not None and (bounds or confirm or knots is not None):
        raise InputError("`--decay-threshold` excludes `--over`, `--knots` and `--confirm`. Remove them.")
    if decay_threshold is None and not bounds:
        raise InputError("There is nothing to tune. Give bounds, as in `--over weight_decay=0:0.5`.")
    simulation_options = {name: options.pop(name) for name in SIMULATION_OPTIONS if name in options}
    if "time" not in bounds:
        options.setdefault("time", DEFAULT_TIME)
    from .tuning_runs import run_threshold_search, run_tuning

    if decay_threshold is None:
        options["knots"] = knots
        run_tuning(scenario, bounds, options, simulation_options if confirm else None, execution, out, plot)
    else:
        run_threshold_search(scenario, decay_threshold, options | execution, out, plot)


def _build_execution_arguments(store: str, scheduler: str | None, workers: int | None) -> dict[str, Any]:
    """Build the arguments `store`, `executor` and `workers` of `sweep` and of the tuning functions."""
    if scheduler is not None and workers is not None:
        raise InputError(
            f"`--workers` {workers} counts local processes, and `--scheduler` has its own. Remove one."
        )
    return {"store": store, "executor": scheduler, "workers": workers}


def _parse_assignments(tokens: list[str] | None, known_names: list[str], example: str) -> dict[str, str]:
    """Parse the NAME=VALUES tokens of `--over`. A NAME matches `known_names` in any case or with hyphens."""
    canonical_names, assignments = {name.lower(): name for name in known_names}, {}
    for token in tokens or ():
        key, _, values = (part.strip() for part in token.partition("="))
        if not values:
            raise InputError(f"`--over` takes NAME=VALUES with no spaces, such as {example}; got {token!r}.")
        if (name := canonical_names.get(key.lower().replace("-", "_"))) is None:
            raise InputError(format_unknown_name("name in `--over`", key, known_names))
        if name in assignments:
            raise InputError(f"`--over` gives `{name}` twice. Remove one.")
        assignments[name] = values
    return assignments
