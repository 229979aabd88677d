"""One point of a sweep: its call, and its result or failure."""

import inspect
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import xarray as xr
from threadpoolctl import ThreadpoolController

from ...model.results import PACKAGE_VERSION
from ...runtime.errors import ComputationError, InputError
from ...runtime.progress import Progress, ignore_progress
from ...runtime.resource_limits import RESOURCE_LIMITS, ResourceLimits
from ...runtime.validation import Record

type Run = Callable[..., Any]


class Failure(NamedTuple):
    """The reason why a point has no result. Only the kind "computation" is reproducible, and so stored."""

    kind: Literal["computation", "refusal", "resources", "pickling", "state", "exception"]
    reason: str


type Outcome = xr.Dataset | Failure


@cache
def _get_blas_controller() -> ThreadpoolController:
    # SciPy brings a BLAS of its own, which the controller sees only if it is loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


def limit_blas_threads() -> Any:
    """Return a context with one BLAS thread, so that the order of summation is the same in every process."""
    return _get_blas_controller().limit(limits=1)


@dataclass(frozen=True)
class Call:
    """`run(problem, **arguments)`, to be executed on any machine."""

    run: Run
    problem: Record
    arguments: Mapping[str, Any]
    version: str = PACKAGE_VERSION

    def execute(self, limits: ResourceLimits, progress: Progress = ignore_progress) -> Outcome:
        """Compute the point within the `limits` on threads and memory. An exception becomes a `Failure`."""
        if self.version != PACKAGE_VERSION:
            return Failure(
                "refusal", f"A worker has softcommittee {PACKAGE_VERSION}. Install {self.version}."
            )
        progress_argument = (
            {"progress": progress} if "progress" in inspect.signature(self.run).parameters else {}
        )
        token = RESOURCE_LIMITS.set(limits)
        try:
            with limit_blas_threads():
                return _convert_to_dataset(self.run(self.problem, **self.arguments, **progress_argument))
        except ComputationError as error:
            return Failure("computation", str(error) or "The computation failed.")
        except InputError as error:
            return Failure("refusal", str(error))
        except MemoryError:
            return Failure("resources", "Out of memory.")
        except Exception as error:
            return Failure("exception", f"{type(error).__name__}: {error}")
        finally:
            RESOURCE_LIMITS.reset(token)


def _convert_to_dataset(result: object) -> xr.Dataset:
    """Convert the value that `run` returned to a Dataset."""
    if not isinstance(result, Mapping):
        raise InputError(
            f"`run` must return a Dataset or a dictionary of numbers; got {reprlib.repr(result)}."
        )
    return result if isinstance(result, xr.Dataset) else xr.Dataset(result)
