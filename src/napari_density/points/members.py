"""The points of each cluster, side by side."""

from typing import NamedTuple

import numpy as np

from napari_density.neighbours.arrays import gather
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks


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

    def commonest(self, values: np.ndarray) -> np.ndarray:
        """The value that most members of each cluster have, from whole numbers for all rows."""
        own = values[self.rows]
        found = self.reduce(np.minimum, own)
        for mixed in np.flatnonzero(found != self.reduce(np.maximum, own)):
            start, stop = self.starts[mixed : mixed + 2]
            distinct, counts = np.unique(own[start:stop], return_counts=True)
            found[mixed] = distinct[counts.argmax()]
        return found

    def spread_out(self, values: np.ndarray) -> np.ndarray:
        """Each cluster's value, once for each of its members."""
        return np.repeat(values, self.counts, axis=0)


class Centred(NamedTuple):
    """Clusters with their centres, and each member's offset in the order of `members.rows`."""

    members: Members
    centres: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray) -> "Centred":
        members = group_members(labels)
        offsets = gather(points, members.rows)
        centres = np.empty((len(members.counts), points.shape[1]))
        run_chunks(_centre, len(centres), members.starts, centres, offsets)
        return cls(members, centres, offsets)

    @property
    def covariances(self) -> np.ndarray:
        (members, centres, offsets), dims = self, self.offsets.shape[1]
        covariances = np.empty((len(centres), dims, dims))
        for a, b in zip(*np.triu_indices(dims), strict=True):
            covariances[:, a, b] = members.mean(offsets[:, a] * offsets[:, b])
            covariances[:, b, a] = covariances[:, a, b]
        return covariances

    @property
    def widths_and_lengths(self) -> np.ndarray:
        """The deviations along the second principal axis and the first, which in 1-D are one."""
        variances = np.linalg.eigvalsh(self.covariances).clip(np.finfo(float).tiny)
        return np.sqrt(variances[:, -2:][:, [0, -1]].T)


def group_members(labels: np.ndarray) -> Members:
    """Group the rows by labels that count from 1 without gaps. Label 0 is left out."""
    starts = np.r_[0, np.cumsum(np.bincount(labels, minlength=1)[1:])].astype(np.int64)
    rows = np.empty(starts[-1], dtype=np.int64)
    _deal(labels.astype(np.int32, copy=False), starts.copy(), rows)
    return Members(rows, starts)


@kernel
def _deal(labels: np.ndarray, free: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(labels)):
        if labels[row]:
            rows[free[labels[row] - 1]] = row
            free[labels[row] - 1] += 1


@kernel
def _centre(
    start: int, stop: int, starts: np.ndarray, centres: np.ndarray, offsets: np.ndarray
) -> None:
    for cluster in range(start, stop):
        first, end = starts[cluster], starts[cluster + 1]
        for axis in range(offsets.shape[1]):
            origin, total = offsets[first, axis], 0.0  # so that far clusters lose no digits
            for place in range(first, end):
                total += offsets[place, axis] - origin
            shift = total / (end - first)
            centres[cluster, axis] = origin + shift
            for place in range(first, end):
                offsets[place, axis] = offsets[place, axis] - origin - shift
