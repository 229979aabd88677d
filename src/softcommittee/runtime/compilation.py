"""The decorators by which this package compiles functions with numba."""

from collections.abc import Callable
from typing import Any

import numba

from .errors import InputError
from .interrupts import InterruptSafeCompiler, defer_interrupt
from .kernel_cache import KernelCache

# All of fast math except "no NaN" and "no infinity", which would hide a divergence.
# NumPy's error model drops the zero check that keeps divisions from vectorising.
JIT_OPTIONS = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "pipeline_class": InterruptSafeCompiler,
}
INLINE_JIT_OPTIONS = JIT_OPTIONS | {"forceinline": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    dispatcher = numba.njit(nogil=True, **JIT_OPTIONS)(function)
    # Loading from the cache bypasses the pipeline.
    dispatcher.compile = defer_interrupt()(dispatcher.compile)
    try:
        dispatcher._cache = KernelCache(function)
    except RuntimeError as error:
        raise InputError(
            "The kernel cache needs a directory, and neither the installed package nor your cache directory "
            "is writable. Set the environment variable NUMBA_CACHE_DIR to a writable directory."
        ) from error
    return dispatcher


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that loops around it can vectorise."""
    return numba.njit(**INLINE_JIT_OPTIONS)(function)
