"""The parameters of a student or a teacher."""

from typing import NamedTuple

from ..runtime.arrays import Array


class NetworkParameters(NamedTuple):
    """One network, or a stack of networks along a leading axis."""

    hidden_weights: Array
    """J or B, of shape (..., units, coordinates)."""
    output_weights: Array
    """v or v*, of shape (..., units)."""

    def index_stack(self, index: slice | None) -> NetworkParameters:
        """Index the leading axis of every parameter. `np.newaxis` makes one network a stack of one."""
        return NetworkParameters(*(values[index] for values in self))
