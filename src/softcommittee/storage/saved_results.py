"""Results on disk: netCDF keeps everything, and CSV is for other programs."""

import reprlib
from collections.abc import Mapping
from pathlib import Path

import xarray as xr

from ..model.results import FORMAT_VERSION
from ..runtime.errors import InputError
from .atomic_writes import write_atomically
from .destinations import PathLike, validate_output_path
from .migrations import migrate_result
from .tables import format_csv

RESULT_SUFFIXES = (".nc", ".csv")


def save(result: xr.Dataset | Mapping[str, xr.Dataset], path: PathLike) -> None:
    """Save a result, atomically: if writing fails, an existing file stays intact.

    Parameters
    ----------
    result
        A Dataset, or a dictionary of named Datasets.
    path
        A `.nc` file (netCDF), which keeps everything and opens with `load`, or a `.csv` file, which is a
        table of the numbers alone.
    """
    target = validate_output_path("path", path, RESULT_SUFFIXES)
    named = {"result": result} if isinstance(result, xr.Dataset) else result
    if not (named and isinstance(named, Mapping) and all(isinstance(r, xr.Dataset) for r in named.values())):
        raise InputError(f"`result` must be a Dataset or a dictionary of them; got {reprlib.repr(result)}.")
    if not all(isinstance(name, str) and name.strip(".") and "/" not in name for name in named):
        raise InputError(f"The names in `result` must be text without a slash; got {list(named)}.")
    if target.suffix.lower() == ".csv":
        write_atomically(target, format_csv(result))
        return
    tree = xr.DataTree(result) if isinstance(result, xr.Dataset) else xr.DataTree.from_dict(result)
    tree.attrs = {**tree.attrs, "format_version": FORMAT_VERSION}
    write_atomically(target, tree.to_netcdf(engine="h5netcdf"))


def load(path: PathLike) -> xr.Dataset | dict[str, xr.Dataset]:
    """Load a result that this or an earlier release saved. No code in the file is run.

    Parameters
    ----------
    path
        A `.nc` file from `save` or `--out`.

    Returns
    -------
    The Dataset, or the dictionary of Datasets, that was saved, in the current format.
    """
    source = Path(path).expanduser()
    if not source.is_file():
        raise InputError(f"There is no result file '{path}'. Check its name and directory.")
    try:
        tree = xr.load_datatree(source, engine="h5netcdf", phony_dims="sort")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"'{path}' is not a complete netCDF file ({error}). Only results saved as .nc can be loaded; "
            "if this was one, it is damaged, so copy or compute it again."
        ) from None
    if "format_version" not in tree.attrs:
        raise InputError(f"'{path}' is not a softcommittee result. Open it with `xarray.open_dataset`.")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"'{path}' has format version {tree.attrs['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade softcommittee."
        )
    version = tree.attrs["format_version"]
    results = {name: migrate_result(child.to_dataset(), version) for name, child in tree.children.items()}
    return results or migrate_result(tree.to_dataset(), version)
