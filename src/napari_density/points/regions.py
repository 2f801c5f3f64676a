"""Which area of a region each point lies in, and how large the areas are."""

import numpy as np

from napari_density.model.errors import InputError
from napari_density.model.region import Region
from napari_density.model.units import round_digits
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks

_AREA_PROBES = 160  # along each axis of a polygon's bounding box


def region_ids(region: Region, points: np.ndarray) -> np.ndarray:
    """The id of the area that each point lies in, or 0."""
    if points.shape[1] < region.ndim:
        raise InputError(
            f"The region is {region.ndim}-D, and the points are {points.shape[1]}-D. "
            "Draw the region in the points' own axes."
        )
    own = np.ascontiguousarray(points[:, -region.ndim :])
    ids = np.zeros(len(own), np.int64)
    if region.mask is None or region.affine is None:
        for number, corners in enumerate(region.polygons, 1):
            box = corners.min(axis=0), corners.max(axis=0)
            run_chunks(_mark_inside, len(own), own, corners, *box, number, ids, first=4096)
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


@kernel
def _mark_inside(
    start: int,
    stop: int,
    points: np.ndarray,
    corners: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    number: int,
    ids: np.ndarray,
) -> None:
    """A point is inside if a ray from it crosses the outline an odd number of times."""
    for row in range(start, stop):
        y, x = points[row, 0], points[row, 1]
        if ids[row] or not (lower[0] <= y <= upper[0] and lower[1] <= x <= upper[1]):
            continue
        y0, x0 = corners[-1, 0], corners[-1, 1]
        for corner in range(len(corners)):
            y1, x1 = corners[corner, 0], corners[corner, 1]
            if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
                ids[row] = number - ids[row]
            y0, x0 = y1, x1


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
