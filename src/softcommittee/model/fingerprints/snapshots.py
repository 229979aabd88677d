"""Copies of a user's functions for numba to compile.

numba freezes the globals of a function when it first compiles it. A kernel therefore calls uncompiled copies
of the user's helpers, which read the same values as the fingerprint that selects the kernel.
"""

from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry
from numba.extending import register_jitable
from numba.np.ufunc.dufunc import DUFunc

from .bytecode import analyze_code
from .libraries import is_library
from .traversal import get_variable


def snapshot_function(function: Any) -> FunctionType:
    """Copy `function`, with copies of the arrays, modules and numba functions that it reads."""
    copy = _create_empty_copy(function)
    _copy_variables(function, copy, {})
    return copy


def _create_empty_copy(function: FunctionType) -> FunctionType:
    cells = tuple(CellType() for _ in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, dict(function.__globals__), None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _copy_variables(function: FunctionType, copy: FunctionType, copies: dict[int, Any]) -> None:
    cells = dict(zip(copy.__code__.co_freevars, copy.__closure__ or (), strict=True))
    for reference in analyze_code(function.__code__).references:
        if reference.scope == "closure" or (
            reference.scope == "global" and reference.name in function.__globals__
        ):
            value = _copy_value(get_variable(function, reference), reference.attributes, copies)
            if reference.scope == "closure":
                cells[reference.name].cell_contents = value
            else:
                copy.__globals__[reference.name] = value


def _copy_value(value: Any, attributes: tuple[str, ...], copies: dict[int, Any]) -> Any:
    """Copy `value`, and the chain of `attributes` that is read from it. `copies` is indexed by `id`."""
    if isinstance(value, np.ndarray):
        # Machine code reads a large array by address, so it would see later writes.
        return value.copy()
    if type(value) is tuple:
        return tuple(_copy_value(entry, (), copies) for entry in value)
    if isinstance(value, ModuleType) and not is_library(value.__name__):
        if id(value) not in copies:
            copies[id(value)] = ModuleType(value.__name__)
            vars(copies[id(value)]).update(vars(value))
        if attributes and hasattr(value, attributes[0]):
            member = _copy_value(getattr(value, attributes[0]), attributes[1:], copies)
            setattr(copies[id(value)], attributes[0], member)
    elif isinstance(value, Dispatcher | DUFunc) and id(value) not in copies:
        _copy_dispatcher(value, copies)
    elif _is_registered_jitable(value) and id(value) not in copies:
        copies[id(value)] = register_jitable(_create_empty_copy(value))
        _copy_variables(value, copies[id(value)], copies)
    return copies.get(id(value), value)


def _is_registered_jitable(value: Any) -> bool:
    """Whether `value` is a user's function with the decorator `numba.extending.register_jitable`."""
    if not isinstance(value, FunctionType) or is_library(str(value.__module__)):
        return False
    kinds = [kind for function, kind in builtin_registry.globals if function is value]
    overloads = [getattr(template, "_overload_func", None) for kind in kinds for template in kind.templates]
    return any(getattr(overload, "__module__", None) == register_jitable.__module__ for overload in overloads)


def _copy_dispatcher(value: Any, copies: dict[int, Any]) -> None:
    """Add an uncompiled copy of a `numba.njit` or `numba.vectorize` function to `copies`."""
    function = value._dispatcher.py_func if isinstance(value, DUFunc) else value.py_func
    if is_library(str(function.__module__)):
        return
    copy = _create_empty_copy(function)
    # The copy is registered before its variables are copied, since it can be recursive.
    if isinstance(value, DUFunc):
        dispatcher = copies[id(value)] = numba.vectorize(copy)
    else:
        dispatcher = copies[id(value)] = numba.jit(locals=value.locals, **value.targetoptions)(copy)
    _copy_variables(function, copy, copies)
    if not getattr(value, "_can_compile", True):
        for signature in value.nopython_signatures:
            dispatcher.compile(signature)
        dispatcher.disable_compile()
