import ast
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

import softcommittee as sc
from softcommittee.runtime.compilation import JIT_OPTIONS
from softcommittee.runtime.interrupts import defer_interrupt


class Inner(NamedTuple):
    first: float
    second: float


class Outer(NamedTuple):
    array: np.ndarray
    inner: Inner


def test_returning_from_a_kernel_executes_no_bytecode():
    """Signal handlers run only in bytecode, so no return type can then meet a `KeyboardInterrupt`."""

    @numba.njit(nogil=True, **JIT_OPTIONS)
    def build_results(array):
        return array[1:], (array, 3), Outer(array, Inner(1.0, 2.0))

    array, calls = np.arange(3.0), []
    build_results(array)
    reference_counts = [sys.getrefcount(value) for value in (array, Outer, Inner)]
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name) if event == "call" else None)
    try:
        view, pair, outer = build_results(array)
    finally:
        sys.setprofile(None)
    assert calls == []
    assert (view.tolist(), pair[1], outer.array.tolist(), outer.inner.second) == ([1, 2], 3, [0, 1, 2], 2)
    assert type(outer) is Outer
    del view, pair, outer
    assert [sys.getrefcount(value) for value in (array, Outer, Inner)] == reference_counts


def test_every_kernel_is_compiled_with_the_shared_options():
    compilers = {"jit", "njit", "cfunc", "vectorize", "guvectorize"}
    uses = []
    for path in Path(sc.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        calls = {
            node.func: ast.unparse(node)
            for node in ast.walk(tree)
            if isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in compilers
        }
        for node in ast.walk(tree):
            if (
                isinstance(node, ast.Attribute)
                and node.attr in compilers
                and ast.unparse(node.value) == "numba"
            ):
                uses.append((path.name, calls.get(node, "")))
            if isinstance(node, ast.ImportFrom) and node.module == "numba":
                assert compilers.isdisjoint(alias.name for alias in node.names), path
    assert uses
    # `snapshots.py` copies a user's compiled helpers with their own options, for kernels to call.
    assert [(name, call) for name, call in uses if "JIT_OPTIONS" not in call and name != "snapshots.py"] == []


def test_an_interrupt_is_deferred_to_the_next_compiler_pass():
    events = []

    def compile_after_interrupt():
        with defer_interrupt():
            signal.raise_signal(signal.SIGINT)
            events.append("deferred")
            numba.njit(**JIT_OPTIONS)(lambda: 1)()
            events.append("compiled")

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compile_after_interrupt()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert events == ["deferred"]


INTERRUPTED_PROGRAM = """
import signal, threading
import softcommittee as sc

signal.signal(signal.SIGINT, signal.default_int_handler)
sc.predict(sc.Scenario(noise=0.1), 1)
for rate in 0.5, [(t, 0.5 + t % 2 / 10) for t in range(40)]:
    try:
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        sc.predict(sc.Scenario(noise=0.1, learning_rate=rate), 1e9)
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_sigint_during_a_long_prediction_raises_keyboard_interrupt():
    result = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_PROGRAM], capture_output=True, text=True, timeout=300, check=False
    )
    assert (result.returncode, result.stdout.split()) == (0, ["interrupted"] * 2), result.stderr
