"""The threads and memory that one of several concurrent calls may use."""

import math
from contextvars import ContextVar
from typing import NamedTuple


class ResourceLimits(NamedTuple):
    """Upper limits on the number of threads and on the bytes of memory."""

    threads: float = math.inf
    memory: float = math.inf


UNLIMITED = ResourceLimits()
RESOURCE_LIMITS = ContextVar("resource_limits", default=UNLIMITED)
