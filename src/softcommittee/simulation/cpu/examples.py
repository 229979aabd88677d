"""Stored inputs with their labels."""

from collections.abc import Iterator

import numpy as np

from ...model.labels import LabelModel
from ...runtime.cache_lines import allocate_aligned
from ..parameters import NetworkParameters
from .kernels.draws import draw_normals
from .networks import NetworkStack
from .sources import InputSource


class ExampleBuffer:
    """Storage for `capacity` inputs, with the target, the noise and the label of each."""

    def __init__(
        self, capacity: int, source: InputSource, teacher: NetworkParameters, label_model: LabelModel
    ) -> None:
        self.source, self._label_model = source, label_model
        self.teacher = NetworkStack(teacher.index_stack(np.newaxis), label_model.activation, source)
        self.rows = allocate_aligned((capacity, source.row_width), source.dtype)
        self.targets, self.noise, self.labels = np.zeros((3, capacity), np.float32)

    def draw_blocks(
        self, first_index: int, count: int, input_rng: np.random.Generator, noise_rng: np.random.Generator
    ) -> Iterator[int]:
        """Overwrite the first `count` examples by the source's from `first_index` on, a block at a time.

        Yield the size of each block once it is written.
        """
        label_model = self._label_model
        for block in self.teacher.split_into_blocks(count):
            rows = self.rows[block]
            self.source.fill_rows(rows, first_index + block.start, input_rng)
            # Targets are computed from the stored values, so quantizing the inputs adds no label noise.
            self.targets[block] = self.teacher.compute_outputs(rows)[:, 0]
            if label_model.noise:
                self.noise[block] = label_model.noise * draw_normals(len(rows), noise_rng)
            self.labels[block] = label_model.compute_labels(self.targets[block] + self.noise[block])
            yield len(rows)
