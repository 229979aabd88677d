"""Hashing the graph of objects that a function can read.

The traversal may include more than the function reads, which costs only a recomputation. It reports any input
that it cannot hash, such as a file or the clock, and the digest is then still the same from call to call.
"""

import builtins
import hashlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.dufunc import DUFunc

from ...runtime.validation import Record
from . import libraries
from .bytecode import CodeAnalysis, Import, Reference, analyze_code
from .libraries import get_qualified_name, is_deterministic, is_library

_SCALAR_TYPES = frozenset(
    {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes}
)
# Whether equal values of these types are one object depends on the compiler and on pickling.
_VALUE_TYPES = (tuple, frozenset, CodeType, MethodType, np.dtype, np.generic, np.ndarray)
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
# Class attributes that hold annotations or interpreter state, and `__hash__`, which calls `hash`.
_CLASS_METADATA = frozenset({"__annotate__", "__annotate_func__", "__hash__", "_abc_impl"})
# A function that reaches more code than this calls a large third-party package.
_MAX_FUNCTION_COUNT = 1000
# Py_TPFLAGS_IMMUTABLETYPE, which no class that is defined in Python has.
_IMMUTABLE_TYPE_FLAG = 1 << 8
_UNDEFINED = "<undefined>"
_MUTATED = "<mutated>"


@dataclass(frozen=True)
class Fingerprint:
    """A digest of a value, and the reasons why it might not determine what the value computes."""

    digest: str
    """Equal in every process for equal code and data."""
    untracked_input: str | None
    """An input that `digest` does not cover, or None."""
    stale_function: str | None
    """A compiled or memoized function that may hold earlier values of its inputs when Python calls it."""
    opaque_objects: tuple[object, ...]
    """The objects whose contents `digest` does not cover."""
    creates_generator: bool
    """Whether a random generator is created from a seed, which must not be None."""


def compute_fingerprint(value: object) -> Fingerprint:
    """Hash `value`, and all the code and data that it can read."""
    traversal = _Traversal(set())
    fingerprint = traversal.hash_graph(value)
    # State that the code itself modifies is known only after one pass. A second pass excludes it.
    mutated_names = traversal.find_mutated_names()
    return _Traversal(mutated_names).hash_graph(value) if mutated_names else fingerprint


def get_variable(function: FunctionType, reference: Reference) -> Any:
    """The value of a global, built-in or closure variable of `function`."""
    if reference.scope == "global":
        return function.__globals__.get(reference.name, getattr(builtins, reference.name, _UNDEFINED))
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    with suppress(KeyError, ValueError):
        return cells[reference.name].cell_contents
    return _UNDEFINED


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_extension_type(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE_TYPE_FLAG)


def _is_library_object(value: Any) -> bool:
    """Whether `value` is a library's module, or a function or class that a library exports by name."""
    if isinstance(value, ModuleType):
        return is_library(value.__name__)
    module = getattr(value, "__module__", None)
    if isinstance(value, np.ufunc):
        # SciPy's ufuncs have no `__module__`, and neither have those that wrap a user's function.
        module = module or "scipy.special._ufuncs"
    if not isinstance(module, str) or not is_library(module):
        return False
    if isinstance(value, type):
        # Dynamic classes, such as those of `make_dataclass`, can have the module `types` or `abc`.
        return module not in ("types", "abc") or hasattr(sys.modules[module], value.__name__)
    exported: Any = sys.modules.get(module)
    for name in str(getattr(value, "__qualname__", getattr(value, "__name__", ""))).split("."):
        exported = getattr(exported, name, None)
    return exported is value


class _Traversal:
    """One depth-first pass. Each `_expand` method returns the values that stand for its argument."""

    def __init__(self, mutated_names: set[tuple[str, str]]) -> None:
        self._mutated_names = mutated_names
        # The objects are kept alive, so that their ids stay unique.
        self._visited: dict[int, tuple[int, object]] = {}
        self._analyses: list[tuple[CodeType, CodeAnalysis]] = []
        self._passed_modules: list[ModuleType] = []
        self._opaque_objects: list[object] = []
        self._untracked_input: str | None = None
        self._stale_function: str | None = None
        self._creates_generator = self._reads_none = False

    def hash_graph(self, root: object) -> Fingerprint:
        hasher, stack = hashlib.sha256(), [root]
        while stack:
            value = stack.pop()
            if type(value) is bytes:
                hasher.update(b"bytes %d\0" % len(value) + value)
            elif type(value) in _SCALAR_TYPES:
                hasher.update(f"{value!r}\0".encode())
            elif id(value) in self._visited:
                hasher.update(b"reference %d\0" % self._visited[id(value)][0])
            else:
                if not isinstance(value, _VALUE_TYPES) or (
                    type(value) is np.ndarray and value.dtype.hasobject
                ):
                    self._visited[id(value)] = len(self._visited), value
                children = self._expand_value(value)
                hasher.update(b"node %d\0" % len(children))
                stack += reversed(children)
        self._check_read_attributes()
        if self._creates_generator and self._reads_none:
            self._report_untracked("a random generator whose seed may be None")
        return Fingerprint(
            hasher.hexdigest()[:16],
            self._untracked_input,
            self._stale_function,
            tuple(self._opaque_objects),
            self._creates_generator,
        )

    def find_mutated_names(self) -> set[tuple[str, str]]:
        """The variables and attributes that are modified by the visited code that can be called."""
        read_attributes = self._collect_read_attributes() | {"__call__"}
        names: set[tuple[str, str]] = set()
        for code, analysis in self._analyses:
            is_method = code.co_argcount > 0 and code.co_varnames[0] in ("self", "cls")
            if code.co_name not in _CONSTRUCTORS and (not is_method or code.co_name in read_attributes):
                names |= {("variable", name) for name in analysis.mutated_variables}
                names |= {("attribute", name) for name in analysis.mutated_attributes}
        return names

    def _collect_read_attributes(self) -> set[str]:
        return {name for _, analysis in self._analyses for name in analysis.read_attributes}

    def _check_read_attributes(self) -> None:
        """Check the attribute reads whose owner is known only at run time."""
        for name in sorted(self._collect_read_attributes()):
            if name in libraries.NONDETERMINISTIC_ATTRIBUTES:
                self._report_untracked(f"the attribute `{name}`")
            for module in self._passed_modules:
                qualified_name = f"{module.__name__}.{name}"
                if not (is_deterministic(qualified_name) and is_deterministic(f"{qualified_name}.member")):
                    self._report_untracked(f"`{qualified_name}`")

    def _report_untracked(self, description: str) -> None:
        self._untracked_input = self._untracked_input or description

    def _expand_opaque(self, value: object) -> list[Any]:
        self._opaque_objects.append(value)
        self._report_untracked(f"an object of type `{get_qualified_name(type(value))}`")
        # A seed or a path is constant, and distinguishes the functions on an axis of a sweep.
        if isinstance(value, np.random.Generator):
            return ["Generator", getattr(value.bit_generator.seed_seq, "entropy", None)]
        return [type(value).__name__, os.fspath(value) if isinstance(value, os.PathLike) else None]

    def _expand_value(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (tuple, list):
            return [kind.__name__, *value]
        if kind in (dict, MappingProxyType):
            self._reads_none |= any(entry is None for entry in value.values())
            return [kind.__name__, *value.items()]
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(value, key=lambda entry: compute_fingerprint(entry).digest)]
        if kind is np.ndarray or isinstance(value, np.generic):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [kind.__name__, repr(value.dtype), value.shape, content]
        if kind is CodeType:
            signature = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags
            names = value.co_names, value.co_varnames, value.co_freevars
            return ["code", value.co_code, value.co_exceptiontable, value.co_consts, signature, names]
        if isinstance(value, ModuleType):
            return self._expand_module(value)
        if isinstance(value, MethodType | BuiltinFunctionType) and not isinstance(
            value.__self__, ModuleType | None
        ):
            return ["method", getattr(value, "__func__", value.__name__), value.__self__]
        if callable(value) and _is_library_object(value):
            return self._expand_library_object(value)
        if isinstance(value, FunctionType):
            return self._expand_function(value)
        if isinstance(value, BuiltinFunctionType | np.ufunc):
            return [value.__name__, *self._expand_opaque(value)]
        if isinstance(value, type):
            return self._expand_class(value)
        return self._expand_wrapper(value) or self._expand_instance(value)

    def _expand_library_object(self, value: Any) -> list[Any]:
        name = value.__name__ if isinstance(value, np.ufunc) else get_qualified_name(value)
        if libraries.is_generator_constructor(name):
            self._creates_generator = True
        elif not (isinstance(value, np.ufunc) or is_deterministic(name)):
            self._report_untracked(f"`{name}`")
        elif libraries.is_unseeded_by_default(value):
            self._report_untracked(f"the random generator of `{name}`")
        return ["library", name]

    def _expand_module(self, module: ModuleType) -> list[Any]:
        """A module that is passed as a value, so that any of its attributes can be read."""
        if is_library(module.__name__):
            self._passed_modules.append(module)
            if not is_deterministic(f"{module.__name__}.member"):
                self._report_untracked(f"the module `{module.__name__}`")
            return ["library", module.__name__]
        members = {
            name: v for name, v in vars(module).items() if name == "__getattr__" or not _is_special(name)
        }
        return ["module", *self._select_members(members)]

    def _select_members(self, members: Mapping[str, Any]) -> list[Any]:
        selected = [(name, self._select_value("attribute", name, members[name])) for name in sorted(members)]
        # A mutated attribute may not exist before the first call.
        return [(name, value) for name, value in selected if value is not _MUTATED]

    def _select_value(self, kind: str, name: str, value: Any) -> Any:
        """The value of a variable or attribute, or a placeholder if the visited code modifies it."""
        if (kind, name) in self._mutated_names and not isinstance(value, ModuleType):
            self._report_untracked(f"`{name}`, which it also modifies")
            self._opaque_objects.append(value)
            return _MUTATED
        self._reads_none |= value is None
        return value

    def _expand_function(self, function: FunctionType) -> list[Any]:
        code, module = function.__code__, function.__globals__.get("__name__", "")
        defaults = function.__defaults__ or ()
        if isinstance(module, str) and is_library(module):
            if not is_deterministic(f"{module}.{code.co_qualname}"):
                self._report_untracked(f"`{module}.{code.co_qualname}`")
            cells = [get_variable(function, Reference("closure", n, (), False)) for n in code.co_freevars]
            return ["library", module, code.co_qualname, defaults, function.__kwdefaults__, *cells]
        if len(self._analyses) >= _MAX_FUNCTION_COUNT:
            return self._expand_opaque(function)
        analysis = analyze_code(code)
        self._analyses.append((code, analysis))
        self._reads_none |= analysis.loads_none or any(default is None for default in defaults)
        children = [
            "function",
            code,
            defaults,
            function.__kwdefaults__,
            *self._select_members(vars(function)),
        ]
        return children + list(self._resolve_references(function))

    def _resolve_references(self, function: FunctionType) -> Iterator[Any]:
        """The values that `function` reads from outside its arguments."""
        analysis = analyze_code(function.__code__)
        for reference in dict.fromkeys(analysis.references):
            for statement in analysis.imports.get(reference.name, ()):
                yield self._resolve_import(function, statement, reference)
            if reference.scope == "local":
                continue
            value = get_variable(function, reference)
            # A list that is only appended to is an output, such as a log.
            if not (type(value) is list and reference.attributes == ("append",)):
                value = self._select_value("variable", reference.name, value)
                yield self._resolve_attributes(value, reference.attributes, reference)

    def _resolve_import(self, function: FunctionType, statement: Import, reference: Reference) -> Any:
        try:
            module = __import__(
                statement.module, function.__globals__, None, statement.from_names or (), statement.level
            )
        except Exception:
            self._report_untracked(f"the module `{statement.module}`, which cannot be imported")
            return _UNDEFINED
        return self._resolve_attributes(module, statement.attributes + reference.attributes, reference)

    def _resolve_attributes(self, value: Any, attributes: Iterable[str], reference: Reference) -> Any:
        """Follow `attributes` through modules. Any other object is hashed with all its attributes."""
        for name in attributes:
            if not isinstance(value, ModuleType):
                return value
            module, value = value.__name__, getattr(value, name, _UNDEFINED)
            if not is_library(module):
                value = self._select_value("attribute", name, value)
            elif not (
                callable(value) or isinstance(value, ModuleType) or is_deterministic(f"{module}.{name}")
            ):
                self._report_untracked(f"`{module}.{name}`")
                return value if type(value) in _SCALAR_TYPES else name
        if (
            reference.is_called_without_arguments
            and _is_library_object(value)
            and libraries.is_generator_constructor(get_qualified_name(value))
        ):
            self._report_untracked("a random generator without a seed")
        return value

    def _expand_class(self, cls: type) -> list[Any]:
        if _is_extension_type(cls):
            return [get_qualified_name(cls), *self._expand_opaque(cls)]
        members = {
            name: member
            for name, member in vars(cls).items()
            if name not in _CLASS_METADATA
            and not isinstance(member, GetSetDescriptorType | MemberDescriptorType)
            and (not _is_special(name) or callable(member) or hasattr(member, "__get__"))
        }
        return ["class", cls.__name__, type(cls), cls.__bases__, *self._select_members(members)]

    def _expand_wrapper(self, value: Any) -> list[Any]:
        """The contents of a descriptor or decorated function, or an empty list for any other value."""
        kind = type(value)
        if kind is property:
            return ["property", value.fget]
        if kind in (staticmethod, classmethod):
            return [kind.__name__, value.__func__]
        if kind is cached_property:
            return ["cached_property", value.func]
        if kind is partial:
            return ["partial", value.func, value.args, value.keywords]
        if kind is np.vectorize:
            return ["vectorize", value.pyfunc, value.otypes, value.excluded, value.signature]
        if isinstance(value, Dispatcher | DUFunc):
            dispatcher = value._dispatcher if isinstance(value, DUFunc) else value
            if dispatcher.overloads or not isinstance(getattr(dispatcher, "_cache", None), NullCache):
                self._check_frozen_inputs(dispatcher.py_func)
            options = {
                name: option for name, option in dispatcher.targetoptions.items() if option is not None
            }
            signatures = [] if getattr(value, "_can_compile", True) else value.nopython_signatures
            return ["numba", dispatcher.py_func, options, repr(signatures), repr(dispatcher.locals)]
        if get_qualified_name(kind) == "functools._lru_cache_wrapper":
            if value.cache_info().currsize:
                self._check_frozen_inputs(value.__wrapped__)
            return ["memoized", value.__wrapped__]
        return []

    def _check_frozen_inputs(self, function: Any) -> None:
        """Record `function`, whose results or machine code are cached, if it reads the user's variables."""
        if isinstance(function, FunctionType):
            references = [r for r in analyze_code(function.__code__).references if r.scope != "local"]
            values = [get_variable(function, reference) for reference in references]
            if all(_is_library_object(v) or getattr(v, "__wrapped__", None) is function for v in values):
                return
        self._stale_function = self._stale_function or getattr(function, "__name__", type(function).__name__)

    def _expand_instance(self, value: Any) -> list[Any]:
        """An object's class and its state as `pickle` sees it, which does not depend on its `repr`."""
        kind = type(value)
        package = str(kind.__module__).partition(".")[0]
        if isinstance(value, Record):
            return [kind, *((name, getattr(value, name)) for name in type(value).model_fields)]
        if package == "softcommittee" and hasattr(value, "description"):
            return [kind, value.description]
        if package == "xarray" and hasattr(value, "to_dict"):
            return [kind, value.to_dict(data="array")]
        if get_qualified_name(kind) == "collections._tuplegetter":
            return ["tuple field", value.__reduce__()[1][0]]
        if isinstance(value, logging.Logger):
            return [kind]
        if isinstance(value, Iterator) or any(
            not is_deterministic(get_qualified_name(base))
            if is_library(base.__module__)
            else _is_extension_type(base)
            for base in kind.__mro__
        ):
            return self._expand_opaque(value)
        if all(base is object or not is_library(base.__module__) for base in kind.__mro__):
            return self._expand_user_instance(value)
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:
            return self._expand_opaque(value)
        if isinstance(reduced, str):
            return [kind, reduced] if is_library(kind.__module__) else self._expand_opaque(value)
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if len(parts) > 2 and type(parts[2]) is dict:
            # Unpickling can reorder the attributes.
            parts[2] = sorted(parts[2].items(), key=lambda item: str(item[0]))
        attributes = {} if is_library(kind.__module__) else getattr(value, "__dict__", {})
        return [kind, *parts, *self._select_members(attributes)]

    def _expand_user_instance(self, value: Any) -> list[Any]:
        """An instance's dictionary and slots. Its `__getstate__` is bypassed, since it can omit either."""
        try:
            state: Any = object.__getstate__(value)
        except TypeError:
            return self._expand_opaque(value)
        dictionary, slots = state if isinstance(state, tuple) else (state, None)
        members = (dictionary or {}) | (slots or {})
        for base in type(value).__mro__:
            for name, member in vars(base).items():
                if isinstance(member, cached_property):
                    # Evaluating it makes the digest equal before and after the first call.
                    with suppress(Exception):
                        members[name] = getattr(value, name)
        return [type(value), *self._select_members(members)]
