"""The points of each cluster, side by side."""

from typing import NamedTuple

import numpy as np

from napari_density.neighbours.jit import kernel


class Members(NamedTuple):
    """Cluster k + 1 holds `rows[starts[k]:starts[k + 1]]`. No cluster is empty."""

    rows: np.ndarray
    starts: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """One value for each cluster, from `values` that are in the order of `rows`."""
        return operation.reduceat(values, self.starts[:-1], axis=0)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return (self.reduce(np.add, values).T / self.counts).T

    def spread_out(self, values: np.ndarray) -> np.ndarray:
        """Each cluster's value, once for each of its members."""
        return np.repeat(values, self.counts, axis=0)

    def centred(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's centre, and each member's offset from it."""
        offsets = np.take(points, self.rows, axis=0)
        first = offsets[self.starts[:-1]]
        offsets -= self.spread_out(first)  # first, so that far clusters lose no digits
        shift = self.mean(offsets)
        offsets -= self.spread_out(shift)
        return first + shift, offsets


def members_of(labels: np.ndarray) -> Members:
    """Group the rows by labels that count from 1 without gaps. Label 0 is left out."""
    starts = np.r_[0, np.cumsum(np.bincount(labels, minlength=1)[1:])].astype(np.int64)
    rows = np.empty(starts[-1], dtype=np.int64)
    _deal(labels.astype(np.int64, copy=False), starts.copy(), rows)
    return Members(rows, starts)


@kernel
def _deal(labels: np.ndarray, free: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(labels)):
        if labels[row]:
            rows[free[labels[row] - 1]] = row
            free[labels[row] - 1] += 1
