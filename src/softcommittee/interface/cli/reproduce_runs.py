"""The implementation of the command `reproduce`."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import pyplot

from ...runtime.errors import ComputationError, InputError
from ...runtime.validation import format_unknown_name
from ...storage.atomic_writes import write_atomically
from ...storage.destinations import require_distinct_outputs, validate_output_path
from ...storage.problem_files import PRESETS
from ...storage.saved_results import save
from ...studies.reproduction.catalogue import FIGURES
from ...studies.reproduction.claims import Claim, build_claims_table, format_markdown
from ..plots.figures import save_figure
from ..plots.reproduction import draw_reproduction_figure
from ..progress import show_progress

_STORE_NAME = "points"
_QUICK_NOTICE = "Computed at the quick sizes, which are too small to judge the papers by.\n\n"


def run_reproduction(requested_names: Sequence[str], quick: bool, output_path: str) -> None:
    """Compute, save and draw each figure, and tabulate its claims. Failures are raised after the last one."""
    for name in requested_names:
        if name.lower() not in FIGURES:
            raise InputError(format_unknown_name("figure", name, FIGURES))
    names = [name for name in FIGURES if not requested_names or name in map(str.lower, requested_names)]
    # The table of a subset has its own file name, so that it does not overwrite the full table.
    stem = "-".join(["claims", *(names if len(names) < len(FIGURES) else [])])
    file_names = [
        f"{stem}.md",
        f"{stem}.csv",
        *(name + suffix for name in names for suffix in (".nc", ".png")),
    ]
    output_directory = _create_output_directory(output_path, file_names)

    pyplot.switch_backend("agg")
    claims, failures = {}, []
    for name in names:
        try:
            claims[name] = _reproduce_figure(name, quick, output_directory)
        except ComputationError as error:
            failures.append(f"{name} is left out. {error}")
    if claims:
        sections = (f"## {FIGURES[name].title}\n\n{format_markdown(claims[name])}" for name in claims)
        markdown = _QUICK_NOTICE * quick + "\n".join(sections)
        write_atomically(output_directory / f"{stem}.md", markdown.encode())
        save(build_claims_table(claims), output_directory / f"{stem}.csv")
        print(f"{markdown}\nThe figures, results and claims are in {output_directory}.")
    if failures:
        raise ComputationError("\n".join(failures))


def _create_output_directory(output_path: str, file_names: Sequence[str]) -> Path:
    """Create the directory if it is missing, and validate that each of `file_names` is writable in it."""
    directory = Path(output_path).expanduser()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"`--out` must be a directory that exists or can be created; got '{output_path}' "
            f"({error.strerror}). Choose another path."
        ) from None
    for name in file_names:
        validate_output_path("--out", directory / name, [Path(name).suffix])
    outputs = [("--out", directory / name) for name in (_STORE_NAME, *file_names)]
    require_distinct_outputs(outputs, map(str, PRESETS.values()))
    return directory


def _reproduce_figure(name: str, quick: bool, output_directory: Path) -> list[Claim]:
    """Run the experiments of the figure `name`, write its .nc and .png files, and return its claims."""
    results = {}
    for label, experiment in FIGURES[name].build_experiments(quick).items():
        with show_progress(label, log=True) as progress:
            results[label] = experiment.compute(output_directory / _STORE_NAME, progress)
    save(results, output_directory / f"{name}.nc")
    figure = draw_reproduction_figure(name, results)
    save_figure(figure, output_directory / f"{name}.png")
    pyplot.close(figure)
    return FIGURES[name].evaluate_claims(results)
