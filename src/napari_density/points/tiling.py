"""Dividing space into tiles that hold about equally many points, each with a margin around it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_CUTS_TRIED = 0.5, 0.25, 0.75  # quantiles; the median may lie in a bead
_LEAST_GAIN = 0.9  # of a tile's points, which the fuller half must get below


class Box(NamedTuple):
    """Holds the points above `lower` and up to `upper`. Outer sides are infinite."""

    lower: np.ndarray
    upper: np.ndarray

    def holds(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Which points lie in the box, once it is widened by `margin`."""
        inside = np.ones(len(points), bool)
        for values, lower, upper in zip(points.T, self.lower, self.upper, strict=True):
            inside &= (values > lower - margin) & (values <= upper + margin)
        return inside


class PointTiling(NamedTuple):
    """A box, and unless it is a tile the cut that halves it."""

    box: Box
    axis: int = 0
    halves: tuple["PointTiling", ...] = ()

    def tiles(self) -> list[Box]:
        return [box for half in self.halves for box in half.tiles()] or [self.box]

    def members(self, columns: np.ndarray, rows: np.ndarray, margin: float) -> Iterator[np.ndarray]:
        """For each tile, those `rows` of the (d, n) `columns` that lie in it or its margin."""
        if not self.halves:
            yield rows
            return
        low, high = self.halves
        values, cut = columns[self.axis].take(rows), low.box.upper[self.axis]
        yield from low.members(columns, rows.compress(values <= cut + margin), margin)
        yield from high.members(columns, rows.compress(values > cut - margin), margin)


def plan_tiling(
    sample: np.ndarray, most: float, margin: float, box: Box | None = None
) -> PointTiling:
    """Halve space until each tile with its margin holds at `most` so many points of `sample`.

    A tile stays fuller where its points lie so close that both halves would need nearly all.
    """
    dims = sample.shape[1]
    box = box or Box(np.full(dims, -np.inf), np.full(dims, np.inf))
    own = sample[box.holds(sample)]
    if len(sample) <= most or not len(own):
        return PointTiling(box)

    def fuller_half(axis: int, cut: float) -> np.intp:
        values = sample[:, axis]
        return max(
            np.count_nonzero(values <= cut + margin), np.count_nonzero(values > cut - margin)
        )

    # The longest axis has the least margin, so it goes first and wins a tie.
    longest_first = np.argsort(-np.subtract(*np.quantile(own, [0.9, 0.1], axis=0)))
    cuts = [(a, float(cut)) for a in longest_first for cut in np.quantile(own[:, a], _CUTS_TRIED)]
    axis, cut = min(cuts, key=lambda each: fuller_half(*each))
    if fuller_half(axis, cut) > _LEAST_GAIN * len(sample):
        return PointTiling(box)
    at_cut = np.arange(dims) == axis
    halves = (
        box._replace(upper=np.where(at_cut, cut, box.upper)),
        box._replace(lower=np.where(at_cut, cut, box.lower)),
    )
    parts = (plan_tiling(sample[half.holds(sample, margin)], most, margin, half) for half in halves)
    return PointTiling(box, int(axis), tuple(parts))
