"""Samples of points that do not depend on the order of the rows."""

import numpy as np

from napari_density.neighbours.jit import kernel

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def in_fixed_order(points: np.ndarray) -> np.ndarray:
    """The rows sorted by their coordinates, so that sums round alike however they came."""
    return points[np.lexsort(points.T[::-1])]


def spread_sample(points: np.ndarray, size: int) -> np.ndarray:
    """About `size` of the points, picked as if at random, in a fixed order."""
    if len(points) > size:
        lots = draw_lots(points)
        # Coincident points draw the same lot, so the lowest is always taken.
        points = points[lots <= max(size / len(points), lots.min())]
    return in_fixed_order(points)


def draw_lots(points: np.ndarray) -> np.ndarray:
    """For each point a number from 0 to 1 that looks random, and follows from its coordinates."""
    lots = np.empty(len(points))
    _hash_rows(np.ascontiguousarray(points).view(np.uint64), lots)
    return lots


@kernel
def _hash_rows(bits: np.ndarray, lots: np.ndarray) -> None:
    for row in range(len(bits)):
        state = _MIXER
        for axis in range(bits.shape[1]):
            state = (state ^ bits[row, axis]) * _MIXER
            state = (state ^ (state >> _HALF)) * _MIXER
        lots[row] = (state >> _HALF) / 2.0**32


def nearest_rows(points: np.ndarray, size: int) -> np.ndarray:
    """The rows of about `size` points that lie together, around one picked as if at random."""
    if len(points) <= size:
        return np.arange(len(points))
    distances = np.abs(points - points[draw_lots(points).argmin()]).max(axis=1)
    return np.flatnonzero(distances <= np.partition(distances, size)[size])
