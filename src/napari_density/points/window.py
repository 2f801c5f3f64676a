"""Where points could have lain: the areas of the user's region, or else their convex hull."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import ConvexHull

from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.model.region import Region
from napari_density.model.units import round_digits
from napari_density.points.sampling import draw_sample, drop_strays

_AREA_PROBES = 160  # along each axis of a polygon's bounding box

_HULL_POINTS = 10_000
_PROBES_AT_ONCE = 2048
_MOST_HULL_AXES = 3
_FLAT = 1e-7  # an extent below this share of the largest is rounding
# No field of view is this narrow, so such a hull is a filament, with room around it.
_THREAD, _AROUND_THREAD = 1 / 20, 1 / 4
_THINNEST_REGION = 1 / 100  # of its length, however thin the points in it lie
_STRAY_SHARE = 0.01

_FIRST_DRAW, _MOST_DRAWN = 4096, 2_000_000


def region_ids(region: Region, points: np.ndarray) -> np.ndarray:
    """The id of the area that each point lies in, or 0."""
    from matplotlib.path import Path

    if points.shape[1] < region.ndim:
        raise InputError(
            f"The region is {region.ndim}-D, and the points are {points.shape[1]}-D. "
            "Draw the region in the points' own axes."
        )
    own = np.ascontiguousarray(points[:, -region.ndim :])
    ids = np.zeros(len(own), np.int64)
    if region.mask is None or region.affine is None:
        y, x = own.T.copy()
        for number, corners in enumerate(region.polygons, 1):
            report()
            (top, left), (bottom, right) = corners.min(axis=0), corners.max(axis=0)
            rows = np.flatnonzero((top <= y) & (y <= bottom) & (left <= x) & (x <= right))
            rows = rows[ids[rows] == 0]
            ids[rows] = number * Path(corners).contains_points(own[rows])
        return ids
    inverse = np.linalg.inv(region.affine)
    with np.errstate(invalid="ignore"):  # a point at infinity lies nowhere
        pixels = np.floor(own @ inverse[:-1, :-1].T + inverse[:-1, -1] + 0.5)
    within = ((pixels >= 0) & (pixels < region.mask.shape)).all(axis=1)
    ids[within] = region.mask[tuple(pixels[within].astype(np.intp).T)]
    return ids


def in_region(region: Region, points: np.ndarray) -> np.ndarray:
    """Which of the points lie in any area of a region."""
    return region_ids(region, points) > 0


def region_sizes(region: Region) -> np.ndarray:
    """The area or volume for each of `region.ids`. An overlap counts for the first polygon."""
    if region.mask is not None and region.affine is not None:
        pixels = np.unique(region.mask[region.mask > 0], return_counts=True)[1]
        return pixels * round_digits(abs(np.linalg.det(region.affine)), 14)
    steps = (np.indices((_AREA_PROBES,) * 2).reshape(2, -1).T + 0.5) / _AREA_PROBES
    lower, upper = (np.array([end(p, axis=0) for p in region.polygons]) for end in (np.min, np.max))
    sizes = np.zeros(len(lower))
    for place, corners in enumerate(region.polygons):
        extent = upper[place] - lower[place]
        probes = lower[place] + steps * extent
        probes = probes[in_region(Region(polygons=(corners,)), probes)]
        probed = len(probes) / len(steps) * extent.prod()
        y, x = (corners - lower[place]).T
        exact = abs(y @ np.roll(x, 1) - x @ np.roll(y, 1)) / 2  # unless the outline crosses itself
        near = ((lower[:place] < upper[place]) & (upper[:place] > lower[place])).all(axis=1)
        earlier = Region(polygons=tuple(region.polygons[i] for i in np.flatnonzero(near)))
        taken = in_region(earlier, probes).sum() / max(len(probes), 1)
        simple = abs(exact - probed) <= 2 * extent.prod() / _AREA_PROBES
        sizes[place] = (exact if simple else probed) * (1 - taken)
    return sizes


@dataclass(frozen=True, eq=False)
class StudyWindow:
    """A part of space, and a box of its size and proportions that stands in for it."""

    sides: np.ndarray
    """The box, longest side first. A direction in which the points don't vary has none."""
    contains: Callable[[np.ndarray], np.ndarray]
    is_drawn: bool = False
    """Whether it is the user's region, and not just the hull."""

    @property
    def area(self) -> float:
        """That of the box's largest face."""
        return float(self.sides[:2].prod())

    def log_share_within(self, radii: np.ndarray) -> np.ndarray:
        """The log of the largest share of the window that a ball of each radius can cover.

        A ball lies within the cylinder over its shadow on the j longest sides, for every j, so
        this holds for thin slabs and in many dimensions too.
        """
        share = np.zeros(np.shape(radii))
        with np.errstate(divide="ignore"):
            log_radii = np.log(radii)
        for axes, log_base in enumerate(np.cumsum(np.log(self.sides)), 1):
            unit_ball = axes / 2 * math.log(math.pi) - math.lgamma(axes / 2 + 1)
            share = np.minimum(share, unit_ball + axes * log_radii - log_base)
        return share


def find_window(points: np.ndarray, region: Region | None) -> StudyWindow:
    """The window of finite points that all lie in `region`, if there is one."""
    sample = drop_strays(draw_sample(points, _HULL_POINTS), _STRAY_SHARE)
    if region is None or not len(sample):
        return _hull_window(sample)
    lateral = sample[:, -region.ndim :]
    extents = _principal_frame(lateral, every_axis=True)[1]
    extents = np.maximum(extents, _THINNEST_REGION * extents[0] or 1.0)
    sides = np.r_[_with_measure(extents, region_sizes(region).sum()), _depths(sample, region.ndim)]
    return StudyWindow(-np.sort(-sides[sides > 0]), partial(in_region, region), is_drawn=True)


def _depths(points: np.ndarray, lateral: int) -> np.ndarray:
    """The extent along each axis that the region leaves open, less any tilt, as of a membrane."""
    centred = points - points.mean(axis=0)
    across, deep = centred[:, -lateral:], centred[:, :-lateral]
    level, untilted = (
        np.ptp(each, axis=0) for each in (deep, deep - across @ np.linalg.lstsq(across, deep)[0])
    )
    return np.minimum(level, untilted) * (untilted > _FLAT * level)


def _principal_frame(points: np.ndarray, every_axis: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which points vary, and the sides of a box that varies as much."""
    centred = points - points[0]
    centred -= centred.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(points))
    sides = np.sqrt(12 * np.maximum(variances[::-1], 0))
    varying = every_axis | (sides > _FLAT * sides[0])
    return directions[:, ::-1][:, varying], sides[varying]


def spanned(points: np.ndarray, axes: int) -> np.ndarray:
    """Points that vary in only so many directions, in those. Distances stay as they are."""
    if axes == points.shape[1]:
        return points
    return (points - points[0]) @ _principal_frame(points, every_axis=True)[0][:, :axes]


def _with_measure(sides: np.ndarray, measure: float) -> np.ndarray:
    return sides * (measure / sides.prod()) ** (1 / len(sides))


def _hull_window(points: np.ndarray) -> StudyWindow:
    if not len(points):
        return StudyWindow(np.empty(0), lambda probes: np.zeros(len(probes), dtype=bool))
    directions, sides = _principal_frame(points)
    local = (points - points[0]) @ directions
    if 1 < len(sides) <= _MOST_HULL_AXES:
        hull = ConvexHull(local, qhull_options="QJ")
        faces = hull.equations
        # A hull falls short of the window by about the share of the points that are its corners.
        shortfall = min(len(hull.vertices) / len(points), 0.5)
        sides = _with_measure(sides, hull.volume / (1 - shortfall))
        if sides[1] < _THREAD * sides[0]:
            sides = np.maximum(sides, _AROUND_THREAD * sides[0])
    else:
        axes = np.eye(len(sides))
        faces = np.r_[np.c_[axes, -local.max(axis=0)], np.c_[-axes, local.min(axis=0)]]
        sides = np.ptp(local, axis=0) if len(sides) == 1 else sides

    normals, limits = faces[:, :-1] @ directions.T, -faces[:, -1:]

    def contains(probes: np.ndarray) -> np.ndarray:
        inside = np.empty(len(probes), bool)
        for start in range(0, len(probes), _PROBES_AT_ONCE):
            part = slice(start, start + _PROBES_AT_ONCE)
            inside[part] = (normals @ (probes[part] - points[0]).T <= limits).all(axis=0)
        return inside

    return StudyWindow(sides, contains)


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
        places = self.lower + _spread_evenly(count, len(self.lower)) * (self.upper - self.lower)
        areas = self.areas_at(places)
        return places[areas >= 0], areas[areas >= 0]


def _spread_evenly(count: int, dims: int) -> np.ndarray:
    """Places in the unit cube that leave no gaps: multiples of a generalised golden ratio."""
    ratio = np.roots([1, *[0] * (dims - 1), -1, -1]).real.max()
    return (0.5 + np.arange(1, count + 1)[:, None] * ratio ** -np.arange(1.0, dims + 1)) % 1


def _corners(region: Region) -> np.ndarray:
    if region.mask is None or region.affine is None:
        return np.vstack(region.polygons)
    box = np.indices((2,) * region.ndim).reshape(region.ndim, -1).T * region.mask.shape - 0.5
    return box @ region.affine[:-1, :-1].T + region.affine[:-1, -1]
