"""A numba pipeline under which Ctrl-C always raises a plain `KeyboardInterrupt`.

Python runs a signal handler in the next bytecode that the main thread executes. numba executes bytecode in
two situations in which it cannot propagate the handler's exception:

- To return an array or a NamedTuple, it unpickles the class, and dereferences the result unchecked.
- While it compiles or loads machine code, LLVM calls back into Python, and ctypes discards exceptions.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from numba import types
from numba.core import boxing, event
from numba.core.compiler import Compiler
from numba.core.cpu import CPUContext
from numba.core.pythonapi import PythonAPI, _BoxContext


class _BytecodeFreeApi(PythonAPI):  # type: ignore[misc]
    """Boxes return values with C calls only. Classes are constants of the kernel's environment."""

    def from_native_value(self, numba_type: Any, value: Any, env_manager: Any = None) -> Any:
        if env_manager is None or not isinstance(numba_type, types.Array | types.BaseNamedTuple):
            return super().from_native_value(numba_type, value, env_manager)

        def load_constant(constant: object) -> Any:
            return env_manager.read_const(env_manager.add_const(constant))

        if isinstance(numba_type, types.Array):
            api = PythonAPI(self.context, self.builder)
            api.serialize_object, api.unserialize = load_constant, lambda constant: constant
            return api.from_native_value(numba_type, value, env_manager)
        items = boxing.box_tuple(
            numba_type, value, _BoxContext(self.context, self.builder, self, env_manager)
        )
        # A NamedTuple's own `__new__` is a Python function.
        result = self.call_method(
            load_constant(tuple), "__new__", [load_constant(numba_type.instance_class), items]
        )
        self.decref(items)
        return result


class _BytecodeFreeContext(CPUContext):  # type: ignore[misc]
    def get_python_api(self, builder: Any) -> Any:
        return _BytecodeFreeApi(self, builder)


class _DeferredHandler(event.Listener):  # type: ignore[misc]
    """A SIGINT handler that records the signal, and calls `handler` before the next compiler pass."""

    def __init__(self, handler: Callable[[int, FrameType | None], Any]) -> None:
        self._handler, self._is_pending = handler, False

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        self._is_pending = True

    def deliver_signal(self) -> None:
        """Call the original handler if a signal is pending."""
        if self._is_pending and _is_main_thread():
            self._is_pending = False
            self._handler(signal.SIGINT, None)

    def on_start(self, _: Any) -> None:
        self.deliver_signal()

    def on_end(self, _: Any) -> None:
        pass


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Delay SIGINT until the next compiler pass begins, or the block ends."""
    handler = signal.getsignal(signal.SIGINT)
    if not _is_main_thread() or not callable(handler) or isinstance(handler, _DeferredHandler):
        yield
        return
    deferred = _DeferredHandler(handler)
    signal.signal(signal.SIGINT, deferred)
    try:
        with event.install_listener("numba:run_pass", deferred):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deferred.deliver_signal()


class InterruptSafeCompiler(Compiler):  # type: ignore[misc]
    """numba's default pipeline with both protections. Other users of numba in the process are unaffected."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.state.targetctx = self.state.targetctx.subtarget()
        self.state.targetctx.__class__ = _BytecodeFreeContext

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        with defer_interrupt():
            return super().compile_extra(function)
