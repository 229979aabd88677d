"""The queue of calls that remain to be computed."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from .calls import Call

type IndexedCall = tuple[int, Call]

_LOOKAHEAD_COUNT = 256


class CallQueue:
    """A FIFO queue that reads `source` on demand, so a large sweep starts before all its calls are built.

    Parameters
    ----------
    source
        Each call with its index, in ascending order.
    index_limit
        An exclusive upper bound on the indices.
    """

    def __init__(self, source: Iterable[IndexedCall], index_limit: int) -> None:
        self._source = iter(source)
        self._buffer: deque[IndexedCall] = deque()
        self._index_limit = index_limit

    def __len__(self) -> int:
        """Count the remaining calls. Beyond the lookahead, the count is an upper bound."""
        self._buffer.extend(islice(self._source, _LOOKAHEAD_COUNT - len(self._buffer)))
        if len(self._buffer) < _LOOKAHEAD_COUNT:
            return len(self._buffer)
        return len(self._buffer) + self._index_limit - self._buffer[-1][0] - 1

    def pop_call(self) -> IndexedCall:
        """Remove and return the next call."""
        return self._buffer.popleft() if self._buffer else next(self._source)
