"""The flags of `predict`, `simulate` and `compare`. `dynamics_runs`, which is slow to import, runs them."""

from ...model.scenario import Scenario
from .arguments import build_scenario_and_options
from .options import (
    ACCURACY,
    RECORD,
    SEED,
    SIMULATION_OPTIONS,
    TIME,
    FigurePath,
    Flags,
    ResultPath,
    Source,
    add_flags,
    declare_option,
)

_METHOD_NAMES = "one-pass, dmft, local-gaussian, large-alpha, mixture, replica-gaussian, replica"
_METHOD = declare_option(str, f"One of {_METHOD_NAMES}. The default is exact.")
_METHOD_LIST = declare_option(
    list[str], f"Any of {_METHOD_NAMES}, or all. The default is the exact theory and local-gaussian."
)


@add_flags(Scenario, time=TIME, method=_METHOD, accuracy=ACCURACY, record=RECORD, seed=SEED)
def predict(
    source: Source = None, /, *, out: ResultPath = None, plot: FigurePath = None, flags: Flags
) -> None:
    """Predict a learning curve by theory."""
    scenario, options = build_scenario_and_options(source, flags, out, plot)
    from .dynamics_runs import run_prediction

    run_prediction(scenario, options, out, plot)


@add_flags(Scenario, time=TIME, **SIMULATION_OPTIONS, record=RECORD, seed=SEED)
def simulate(
    source: Source = None, /, *, out: ResultPath = None, plot: FigurePath = None, flags: Flags
) -> None:
    """Measure a learning curve on finite networks."""
    scenario, options = build_scenario_and_options(source, flags, out, plot)
    from .dynamics_runs import run_simulation

    run_simulation(scenario, options, out, plot)


@add_flags(
    Scenario,
    time=TIME,
    method=_METHOD_LIST,
    accuracy=ACCURACY,
    **SIMULATION_OPTIONS,
    record=RECORD,
    seed=SEED,
)
def compare(
    source: Source = None, /, *, out: ResultPath = None, plot: FigurePath = None, flags: Flags
) -> None:
    """Set theory beside simulation."""
    scenario, options = build_scenario_and_options(source, flags, out, plot)
    from .dynamics_runs import run_comparison

    run_comparison(scenario, options, out, plot)
