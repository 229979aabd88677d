"""Atomic, durable file writes: a failure or a power loss never damages the existing file."""

import errno
import os
import shutil
import sys
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Write a temporary sibling and rename it, so that `path` holds its old content or all of `content`.

    Both the data and the directory entry are on the disk when this returns.
    """
    target = path.resolve()
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        try:
            with temporary_path.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary_path)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
        sync_directory(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to the disk, where the system and the file system support it."""
    if sys.platform == "win32":
        return
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # EACCES: a write-only directory cannot be opened. The others: no fsync for directories, as on CIFS.
        if error.errno not in {errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.EBADF}:
            raise
