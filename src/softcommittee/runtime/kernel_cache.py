"""The disk cache of compiled kernels.

numba's own cache checks only the file that defines a kernel, so it misses an edit to a function that the
kernel calls, and concurrent writers race on its index file. Here an entry is one immutable file whose name
is a digest of everything that determines its machine code.
"""

import hashlib
import pickle
import shutil
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_COMPILER_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_CHECKSUM_SIZE = hashlib.sha256().digest_size


@cache
def compute_source_digest(layer: str) -> str:
    """Hash all the source that a kernel in the subpackage `layer` may import: its own, `model`, `runtime`."""
    digest = hashlib.sha256(repr(_COMPILER_VERSIONS).encode())
    for name in sorted({"runtime", "model", layer}):
        for path in sorted((_PACKAGE_DIRECTORY / name).rglob("*.py")):
            digest.update(path.relative_to(_PACKAGE_DIRECTORY).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:16]


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache protocol for one kernel. A missing or corrupt entry is a miss, and is recompiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        layer = function.__module__.split(".")[1]
        # Entries do not depend on the installation's path, so installations can share NUMBA_CACHE_DIR.
        self._is_shared = bool(numba.config.CACHE_DIR)
        parent = Path(numba.config.CACHE_DIR, "softcommittee") if self._is_shared else Path(self.cache_path)
        self._directory = parent / f"kernels-{compute_source_digest(layer)}"
        self._kernel_name = f"{function.__module__}.{function.__qualname__}"

    def _load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            content = self._get_entry_path(signature, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        if checksum != hashlib.sha256(payload).digest():
            return None
        return self._impl.rebuild(target_context, pickle.loads(payload))

    def _save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        payload = dumps(self._impl.reduce(compiled))
        temporary_path = self._directory / f"{uuid.uuid4().hex}.tmp"
        # The kernel is already compiled, so a full disk only costs another compilation in the next process.
        with suppress(OSError):
            self._delete_obsolete_entries()
            self._directory.mkdir(parents=True, exist_ok=True)
            try:
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(self._get_entry_path(signature, compiled.codegen))
            finally:
                temporary_path.unlink(missing_ok=True)

    def _get_entry_path(self, signature: Any, codegen: Any) -> Path:
        """The file for one signature, processor and set of closure values."""
        key = repr((self._kernel_name, self._index_key(signature, codegen)))
        return self._directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"

    def _delete_obsolete_entries(self) -> None:
        """Delete what earlier versions of this installation compiled."""
        if not self._is_shared:
            for directory in set(self._directory.parent.glob("kernels-*")) - {self._directory}:
                shutil.rmtree(directory, ignore_errors=True)
