"""Which library code is deterministic, so that its name identifies it."""

import inspect
import re
import sys
from typing import Any

_DETERMINISTIC_PACKAGES = frozenset(
    {"numba", "numpy", "pandas", "pydantic", "scipy", "softcommittee", "xarray"}
    | {"abc", "array", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "copyreg"}
    | {"dataclasses", "datetime", "decimal", "enum", "fractions", "functools", "heapq", "itertools", "json"}
    | {"logging", "math", "numbers", "operator", "re", "reprlib", "statistics", "string", "struct", "types"}
    | {"typing", "warnings"}
)
# Exceptions to the package's classification, matched against `module.name`.
_DETERMINISTIC_NAMES = re.compile(r"time\.sleep|argparse\.(Namespace|_AttributeHolder)")
_NONDETERMINISTIC_NAMES = re.compile(
    r"builtins\.(__import__|breakpoint|eval|exec|globals|hash|id|input|open)"
    r"|(numpy\.(random|ctypeslib)|scipy\.(io|datasets|stats\._?qmc))\..*"
    r"|(?!json\.).*\.(load\w*|read_\w+|open_\w+|fromfile|fromregex|genfromtxt|memmap)"
    r"|.*\.(DataSource|ExcelFile|HDFStore)"
)
_GENERATOR_CONSTRUCTORS = re.compile(
    r"numpy\.random\..*\b(default_rng|Generator|RandomState|SeedSequence|PCG64\w*|MT19937|Philox|SFC64)"
    r"|random\.Random"
)
NONDETERMINISTIC_ATTRIBUTES = frozenset({"now", "today", "utcnow", "rvs", "f_globals", "__globals__"})
"""Attributes of otherwise deterministic objects that read the clock, a random generator or any global."""


def is_library(module: str) -> bool:
    """Whether the code of `module` is identified by name. All other code is identified by its bytecode."""
    package = module.partition(".")[0]
    return package != "__main__" and (
        package in _DETERMINISTIC_PACKAGES or package in sys.stdlib_module_names
    )


def is_deterministic(qualified_name: str) -> bool:
    """Whether the library object `module.name` depends on nothing but its arguments."""
    if _DETERMINISTIC_NAMES.fullmatch(qualified_name):
        return True
    package = qualified_name.partition(".")[0].lstrip("_")
    return package in _DETERMINISTIC_PACKAGES and not _NONDETERMINISTIC_NAMES.fullmatch(qualified_name)


def is_generator_constructor(qualified_name: str) -> bool:
    """Whether `module.name` creates a random generator, which is deterministic if it is given a seed."""
    return bool(_GENERATOR_CONSTRUCTORS.fullmatch(qualified_name))


def is_unseeded_by_default(function: Any) -> bool:
    """Whether a library function draws from the global generator by default, as SciPy's optimizers do."""
    if not inspect.isfunction(function):
        return False
    parameters = inspect.signature(function).parameters
    return any(name in parameters and parameters[name].default is None for name in ("rng", "random_state"))


def get_qualified_name(value: Any) -> str:
    """`module.name` for a function or class."""
    return f"{getattr(value, '__module__', None)}.{getattr(value, '__qualname__', value.__name__)}"
