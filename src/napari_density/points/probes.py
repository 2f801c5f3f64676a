"""Places spread evenly over where points could have lain."""

from dataclasses import dataclass

import numpy as np

from napari_density.model.region import Region
from napari_density.points.regions import region_ids, region_sizes
from napari_density.points.window import StudyWindow

_FIRST_DRAW, _MOST_DRAWN = 4096, 2_000_000


@dataclass(frozen=True, eq=False)
class Domain:
    """The areas of a region, or else the points' convex hull as one area."""

    region: Region | None
    window: StudyWindow
    lower: np.ndarray
    upper: np.ndarray
    """The corners of a box around all areas. Along z that is the range of the points."""

    @classmethod
    def of(cls, positions: np.ndarray, region: Region | None, window: StudyWindow) -> "Domain":
        lower, upper = positions.min(axis=0), positions.max(axis=0)
        if region is not None:
            corners = _corners(region)
            lower[-region.ndim :], upper[-region.ndim :] = corners.min(axis=0), corners.max(axis=0)
        elif (inside := window.contains(positions)).any():  # leave out far strays
            lower, upper = positions[inside].min(axis=0), positions[inside].max(axis=0)
        return cls(region, window, lower, upper)

    def areas_at(self, places: np.ndarray) -> np.ndarray:
        """The area that each place lies in, numbered from 0, or -1."""
        if self.region is None:
            return self.window.contains(places) - 1
        ids, deep = region_ids(self.region, places), slice(0, -self.region.ndim)
        level = (places[:, deep] >= self.lower[deep]) & (places[:, deep] <= self.upper[deep])
        return np.where((ids > 0) & level.all(axis=1), np.searchsorted(self.region.ids, ids), -1)

    def sizes(self) -> np.ndarray:
        """The measure of each area, in all dimensions of the points."""
        if self.region is None:
            return np.array([self.window.sides.prod()])
        depths = (self.upper - self.lower)[: -self.region.ndim]
        return region_sizes(self.region) * depths.prod()

    def probes(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """About `count` places, and the area of each."""
        areas = self._drawn(_FIRST_DRAW)[1]
        return self._drawn(min(_MOST_DRAWN, count * _FIRST_DRAW // max(len(areas), 1)))

    def _drawn(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        places = self.lower + _evenly_spread(count, len(self.lower)) * (self.upper - self.lower)
        areas = self.areas_at(places)
        return places[areas >= 0], areas[areas >= 0]


def _evenly_spread(count: int, dims: int) -> np.ndarray:
    """Places in the unit cube that leave no gaps: multiples of a generalised golden ratio."""
    ratio = np.roots([1, *[0] * (dims - 1), -1, -1]).real.max()
    return (0.5 + np.arange(1, count + 1)[:, None] * ratio ** -np.arange(1.0, dims + 1)) % 1


def _corners(region: Region) -> np.ndarray:
    if region.mask is None or region.affine is None:
        return np.vstack(region.polygons)
    box = np.indices((2,) * region.ndim).reshape(region.ndim, -1).T * region.mask.shape - 0.5
    return box @ region.affine[:-1, :-1].T + region.affine[:-1, -1]
