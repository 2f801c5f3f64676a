"""Where points could have lain: the user's region, or else their convex hull."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_density.model.region import Region
from napari_density.points.regions import in_region, region_sizes
from napari_density.points.sampling import spread_sample

_HULL_POINTS = 10_000
_PROBES_AT_ONCE = 2048
_MOST_HULL_AXES = 3
_FLAT = 1e-7  # an extent below this share of the largest is rounding
# No field of view is this narrow, so such a hull is a filament, with room around it.
_THREAD, _AROUND_THREAD = 1 / 20, 1 / 4
_THINNEST_REGION = 1 / 100  # of its length, however thin the points in it lie
_STRAY_SHARE = 0.01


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


def window_of(points: np.ndarray, region: Region | None) -> StudyWindow:
    """The window of finite points that all lie in `region`, if there is one."""
    sample = _without_strays(spread_sample(points, _HULL_POINTS))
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


def _without_strays(points: np.ndarray) -> np.ndarray:
    """A failed fit far outside the field would make all the rest look like one cluster."""
    if not len(points):
        return points
    lower, upper = np.quantile(points, [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0, method="nearest")
    margin = (upper - lower).max() / 2
    near = ((points >= lower - margin) & (points <= upper + margin)).all(axis=1)
    return points[near] if margin else points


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
    from scipy.spatial import ConvexHull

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
