"""The past coefficients of θ or χ, and the two matrix products that each step takes with them.

A history is a block lower triangular matrix that grows by K rows at each step. It is packed: row p has the
entries from `ends[p]` to `ends[p + 1]`.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import inlined


class History(NamedTuple):
    entries: Array
    ends: Array


def allocate_history(widths: Array, K: int) -> History:
    """Allocate one block of K rows for each of `widths`."""
    ends = np.append(0, np.cumsum(np.repeat(widths, K)))
    return History(np.empty(ends[-1]), ends)


@inlined
def get_row(history: History, p: int) -> Array:
    """Return a view of row `p`."""
    return history.entries[history.ends[p] : history.ends[p + 1]]


@inlined
def add_combination(totals: Array, first: int, weights: Array, history: History) -> None:
    """Add `weights` times the history to `totals`, from its column `first` on."""
    for p in range(weights.shape[1]):
        row = get_row(history, p)
        for i in range(len(weights)):
            weight, total = weights[i, p], totals[i, first:]
            for column in range(len(row)):
                total[column] += weight * row[column]


@inlined
def compute_latest_overlaps(history: History, K: int, rows: int) -> Array:
    """The last K of the history's first `rows` rows, times the transpose of them all."""
    products = np.empty((K, rows))
    for p in range(rows):
        row = get_row(history, p)
        for i in range(K):
            latest, total = get_row(history, rows - K + i), 0.0
            for column in range(len(row)):
                total += latest[column] * row[column]
            products[i, p] = total
    return products
