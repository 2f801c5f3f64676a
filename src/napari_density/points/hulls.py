"""The area or volume of each cluster's convex hull."""

import numpy as np

from napari_density.model.progress import report
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

# The kernels take up to n² steps for n points, and a call of Qhull costs as much as a few hundred.
_LARGEST_FOR_KERNELS = 1500
_ROUNDING = 1e-10


def hull_measures(offsets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For centred 2-D or 3-D clusters `offsets[starts[k]:starts[k + 1]]`. Flat ones give 0."""
    from scipy.spatial import ConvexHull, QhullError

    measures = np.zeros(len(starts) - 1)
    small = _areas if offsets.shape[1] == 2 else _volumes
    run_chunks(small, len(measures), np.ascontiguousarray(offsets), starts, measures, first=32)
    for cluster in np.flatnonzero(np.diff(starts) > _LARGEST_FOR_KERNELS):
        report(1.0)
        try:
            measures[cluster] = ConvexHull(offsets[starts[cluster] : starts[cluster + 1]]).volume
        except QhullError:
            measures[cluster] = 0.0
    reach = np.maximum.reduceat(np.abs(offsets).ravel(), starts[:-1] * offsets.shape[1])
    return np.where(measures > _ROUNDING * reach ** offsets.shape[1], measures, 0.0)


@kernel
def _areas(start: int, stop: int, points: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Walk round each hull: from a corner, the next is the one with all others on its left."""
    for cluster in range(start, stop):
        first, end = starts[cluster], starts[cluster + 1]
        if end - first > _LARGEST_FOR_KERNELS:
            continue
        here, reach = first, 0.0
        for row in range(first, end):
            squared = points[row, 0] ** 2 + points[row, 1] ** 2
            if squared > reach:
                here, reach = row, squared  # the farthest from the centre is a corner
        y0, x0 = points[here, 0], points[here, 1]
        y, x, twice = y0, x0, 0.0
        for _ in range(end - first):
            best, dy, dx = here, 0.0, 0.0
            for row in range(first, end):
                ey, ex = points[row, 0] - y, points[row, 1] - x
                turn = dy * ex - dx * ey
                in_line = abs(turn) <= _ROUNDING * abs(dy * ey + dx * ex)
                farther = ey * ey + ex * ex > dy * dy + dx * dx
                if (in_line and farther) or (not in_line and turn < 0):
                    best, dy, dx = row, ey, ex
            twice += (y - y0) * dx - (x - x0) * dy
            here, y, x = best, points[best, 0], points[best, 1]
            if y == y0 and x == x0:
                break
        out[cluster] = abs(twice) / 2


@inlined
def _normal(points: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float]:
    u0, u1, u2 = (
        points[b, 0] - points[a, 0],
        points[b, 1] - points[a, 1],
        points[b, 2] - points[a, 2],
    )
    v0, v1, v2 = (
        points[c, 0] - points[a, 0],
        points[c, 1] - points[a, 1],
        points[c, 2] - points[a, 2],
    )
    return u1 * v2 - u2 * v1, u2 * v0 - u0 * v2, u0 * v1 - u1 * v0


@kernel
def _tetrahedron(points: np.ndarray, a: int, b: int, c: int, apex: int) -> float:
    """Six times the volume, positive if the apex is on the outer side of the face a, b, c."""
    n0, n1, n2 = _normal(points, a, b, c)
    return (
        n0 * (points[apex, 0] - points[a, 0])
        + n1 * (points[apex, 1] - points[a, 1])
        + n2 * (points[apex, 2] - points[a, 2])
    )


@kernel
def _widest_corners(points: np.ndarray) -> tuple[int, int, int, int]:
    """Four points, each as far as can be from what the ones before it span."""
    a = b = c = d = 0
    length = area = volume = 0.0
    for row in range(len(points)):
        squared = 0.0
        for axis in range(3):
            squared += (points[row, axis] - points[a, axis]) ** 2
        if squared > length:
            b, length = row, squared
    for row in range(len(points)):
        n0, n1, n2 = _normal(points, a, b, row)
        if n0 * n0 + n1 * n1 + n2 * n2 > area:
            c, area = row, n0 * n0 + n1 * n1 + n2 * n2
    for row in range(len(points)):
        size = abs(_tetrahedron(points, a, b, c, row))
        if size > volume:
            d, volume = row, size
    return a, b, c, d


@kernel
def _volumes(
    start: int, stop: int, points: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    """Grow each hull point by point, adding the tetrahedra over the faces that a point sees.

    `faces[:count]` is always a closed surface whose faces point outwards. It starts as the two
    sides of a triangle.
    """
    room = 4 * _LARGEST_FOR_KERNELS
    faces, seen = np.empty((room, 3), np.int64), np.empty((room, 3), np.int64)
    for cluster in range(start, stop):
        own = points[starts[cluster] : starts[cluster + 1]]
        if len(own) > _LARGEST_FOR_KERNELS:
            continue
        a, b, c, d = _widest_corners(own)
        tolerance = _ROUNDING * abs(_tetrahedron(own, a, b, c, d))
        faces[0, 0], faces[0, 1], faces[0, 2] = a, b, c
        faces[1, 0], faces[1, 1], faces[1, 2] = a, c, b
        count, volume = 2, 0.0
        for step in range(-1, len(own)):
            apex = d if step < 0 else step
            kept = visible = 0
            for face in range(count):
                p, q, r = faces[face, 0], faces[face, 1], faces[face, 2]
                added = _tetrahedron(own, p, q, r, apex)
                if added > tolerance:
                    volume += added
                    seen[visible, 0], seen[visible, 1], seen[visible, 2] = p, q, r
                    visible += 1
                else:
                    faces[kept, 0], faces[kept, 1], faces[kept, 2] = p, q, r
                    kept += 1
            count = kept
            for edge in range(3 * visible):
                p, q = seen[edge // 3, edge % 3], seen[edge // 3, (edge + 1) % 3]
                on_horizon = count < room
                for other in range(3 * visible):
                    if seen[other // 3, other % 3] == q and seen[other // 3, (other + 1) % 3] == p:
                        on_horizon = False
                if on_horizon:
                    faces[count, 0], faces[count, 1], faces[count, 2] = p, q, apex
                    count += 1
        out[cluster] = volume / 6
