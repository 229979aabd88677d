"""Tables of scalar functions, which a kernel selects by an integer code that it closes over.

The disk cache misses when a kernel closes over a function, and hits when it closes over an integer::

    @functools.cache
    def compile_hidden_layer(activation_code: int) -> Callable[[Array], None]:
        @specialized_kernel(activation_code)
        def apply_activation(x: Array) -> None:
            for i in range(len(x)):
                x[i] = evaluate_activation(activation_code, x[i])[0]

        return apply_activation
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numba
import numpy as np
from numba.core.errors import TypingError
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from ..runtime.compilation import JIT_OPTIONS, kernel
from .field_types import Function
from .user_code import Omitted, require_not_omitted
from .user_compilation import identify_user_function

# A built-in's code is its index in its table. A user's function has its identity plus this offset.
_FIRST_USER_CODE = 1000


@dataclass(frozen=True)
class ScalarFunction:
    """An activation, a loss or a rule: one `@inlined` definition that is compiled into every kernel."""

    name: str
    definition: Any
    _: KW_ONLY
    code: int = -1
    """The integer by which kernels select it. `FunctionTable` assigns it."""

    @property
    def is_builtin(self) -> bool:
        """Whether this package defines it, rather than a user."""
        return self.code < _FIRST_USER_CODE


class FunctionTable[Entry: ScalarFunction](Mapping[str, Entry]):
    """The built-in functions of one category by name, and the user's functions that have been compiled."""

    def __init__(self, *builtins: Entry) -> None:
        self._builtins = {entry.name: replace(entry, code=code) for code, entry in enumerate(builtins)}
        self._definitions = {entry.code: entry.definition for entry in self._builtins.values()}
        self._validated_user_entries: dict[int, Entry] = {}

    def __getitem__(self, name: str) -> Entry:
        return self._builtins[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._builtins)

    def __len__(self) -> int:
        return len(self._builtins)

    def resolve_choice(
        self, field: str, choice: str | Function | Omitted, register: Callable[[str, Function, int], Entry]
    ) -> Entry:
        """Return the entry for the value `choice` of a scenario's `field`.

        `register(field, function, code)` compiles and validates a user's function, once in each process.
        """
        choice = require_not_omitted(field, choice)
        if isinstance(choice, str):
            return self[choice]
        code = _FIRST_USER_CODE + identify_user_function(choice)
        if code not in self._validated_user_entries:
            self._validated_user_entries[code] = register(field, choice, code)
        return self._validated_user_entries[code]

    def add_definition(self, entry: Entry) -> Entry:
        """Let kernels select a user's `entry` by its code, and return it."""
        self._definitions[entry.code] = entry.definition
        return entry

    def get_definition(self, code_type: Any) -> Any:
        """Return the definition for the numba type of a code, inside an overload."""
        if not isinstance(code_type, numba.types.IntegerLiteral):
            raise TypingError("`code` must be an integer that the kernel closes over")
        return self._definitions[code_type.literal_value]


def specialized_kernel[Kernel: Callable[..., Any]](*codes: int) -> Callable[[Kernel], Kernel]:
    """Like `kernel`, for a function that closes over `codes`. A user's function is never cached on disk."""

    def compile_kernel(function: Kernel) -> Kernel:
        # Variants with one name can have one symbol too, once they are loaded from different runs' caches.
        function.__qualname__ += "".join(f"_{code}" for code in codes)
        if max(codes) < _FIRST_USER_CODE:
            return kernel(function)
        return numba.njit(nogil=True, **JIT_OPTIONS)(function)

    return compile_kernel


def apply_broadcast(apply: Callable[[Array, Array], None], *arguments: ArrayLike) -> Array:
    """Broadcast `arguments`, and call the kernel `apply(rows, results)` with one float64 row for each."""
    broadcast = np.broadcast_arrays(*arguments)
    results = np.empty(broadcast[0].shape)
    apply(np.array(broadcast, dtype=float).reshape(len(arguments), -1), results.reshape(-1))
    return results
