"""Where points could have lain: the user's region, or else their convex hull."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_density.model.errors import InputError
from napari_density.model.region import Region
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks
from napari_density.points.sampling import spread_sample

_HULL_POINTS = 20_000
_MOST_HULL_AXES = 3
_FLAT = 1e-7  # an extent below this share of the largest is rounding
_AREA_PROBES = 160  # along each axis of a polygon's bounding box
# No field of view is this narrow, so such a hull is a filament, with room around it.
_THREAD, _AROUND_THREAD = 1 / 20, 1 / 4
_THINNEST_REGION = 1 / 100  # of its length, however thin the points in it lie
_STRAY_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Window:
    """A part of space, and a box of its size and proportions that stands in for it."""

    sides: np.ndarray
    """The box, longest side first. A direction in which the points don't vary has none."""
    contains: Callable[[np.ndarray], np.ndarray]
    is_drawn: bool = False
    """Whether it is the user's region, and not just the hull."""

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


def in_region(region: Region, points: np.ndarray) -> np.ndarray:
    """Which of the finite points lie in a region."""
    if points.shape[1] < region.ndim:
        raise InputError(
            f"The region is {region.ndim}-D, and the points are {points.shape[1]}-D. "
            "Draw the region in the points' own axes."
        )
    own = np.ascontiguousarray(points[:, -region.ndim :])
    inside = np.zeros(len(own), dtype=bool)
    if region.mask is None or region.affine is None:
        for corners in region.polygons:
            run_chunks(_mark_inside, len(own), own, corners, corners.min(0), corners.max(0), inside)
        return inside
    inverse = np.linalg.inv(region.affine)
    pixels = np.floor(own @ inverse[:-1, :-1].T + inverse[:-1, -1] + 0.5)
    within = ((pixels >= 0) & (pixels < region.mask.shape)).all(axis=1)
    inside[within] = region.mask[tuple(pixels[within].astype(np.intp).T)] > 0
    return inside


@kernel
def _mark_inside(
    start: int,
    stop: int,
    points: np.ndarray,
    corners: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    inside: np.ndarray,
) -> None:
    """A point is inside if a ray from it crosses the outline an odd number of times."""
    for row in range(start, stop):
        y, x = points[row, 0], points[row, 1]
        if inside[row] or not (lower[0] <= y <= upper[0] and lower[1] <= x <= upper[1]):
            continue
        y0, x0 = corners[-1, 0], corners[-1, 1]
        for corner in range(len(corners)):
            y1, x1 = corners[corner, 0], corners[corner, 1]
            if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
                inside[row] = not inside[row]
            y0, x0 = y1, x1


def window_of(points: np.ndarray, region: Region | None) -> Window:
    """The window of finite points that all lie in `region`, if there is one."""
    sample = _without_strays(spread_sample(points, _HULL_POINTS))
    if region is None or not len(sample):
        return _hull_window(sample)
    lateral = sample[:, -region.ndim :]
    extents = _principal_frame(lateral, every_axis=True)[1]
    extents = np.maximum(extents, _THINNEST_REGION * extents[0] or 1.0)
    sides = np.r_[_with_measure(extents, _measure(region)), _depths(sample, region.ndim)]
    return Window(-np.sort(-sides[sides > 0]), partial(in_region, region), is_drawn=True)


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


def _hull_window(points: np.ndarray) -> Window:
    from scipy.spatial import ConvexHull

    if not len(points):
        return Window(np.empty(0), lambda probes: np.zeros(len(probes), dtype=bool))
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
        normals = np.eye(len(sides))
        faces = np.r_[np.c_[normals, -local.max(axis=0)], np.c_[-normals, local.min(axis=0)]]
        sides = np.ptp(local, axis=0) if len(sides) == 1 else sides

    def contains(probes: np.ndarray) -> np.ndarray:
        along = (probes - points[0]) @ directions
        inside = np.ones(len(probes), dtype=bool)
        for face in faces:
            inside &= along @ face[:-1] <= -face[-1]
        return inside

    return Window(sides, contains)


def _measure(region: Region) -> float:
    """The area or volume of a region. Overlaps of polygons count once."""
    if region.mask is not None and region.affine is not None:
        return float(np.count_nonzero(region.mask) * abs(np.linalg.det(region.affine)))
    area = 0.0
    steps = (np.indices((_AREA_PROBES,) * 2).reshape(2, -1).T + 0.5) / _AREA_PROBES
    for place, corners in enumerate(region.polygons):
        extent = np.ptp(corners, axis=0)
        probes = corners.min(axis=0) + steps * extent
        probes = probes[in_region(Region(polygons=(corners,)), probes)]
        lower, upper = corners.min(axis=0), corners.max(axis=0)
        earlier = tuple(
            other
            for other in region.polygons[:place]
            if (other.min(axis=0) < upper).all() and (other.max(axis=0) > lower).all()
        )
        area += (~in_region(Region(polygons=earlier), probes)).sum() / len(steps) * extent.prod()
    return area
