"""Each cluster's area or volume: that of its convex hull, and that within its outline.

The outline is what a disc cannot enter as it rolls around the points: their morphological closing.
It is found on a small image of each cluster, with 64 pixels to a word.
"""

import numpy as np

from napari_density.model.progress import report
from napari_density.neighbours.intrinsics import count_lanes
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.nearest import squared_distance
from napari_density.neighbours.threads import run_chunks

# The kernels take up to n² steps for n points, and a call of Qhull costs as much as a few hundred.
_LARGEST_FOR_KERNELS = 1500
_ROUNDING = 1e-10
_FAR = 1.6  # times the mean squared distance from the centre

_DISC = 8  # its radius in pixels
_MOST_PIXELS = 4000  # along a side; a longer cluster gets larger pixels, and so a larger disc
_HALF_WIDTHS = np.floor(np.sqrt((_DISC + 0.5) ** 2 - np.arange(_DISC + 1) ** 2)).astype(np.int64)
_ONE, _TOP = np.uint64(1), np.uint64(63)


def measure_hulls(offsets: np.ndarray, starts: np.ndarray) -> np.ndarray:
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
    dims = offsets.shape[1]
    reach = np.maximum.reduceat(np.abs(offsets).ravel(), dims * starts[:-1])
    return np.where(measures > _ROUNDING * reach**dims, measures, 0.0)


@inlined
def _outer_points(own: np.ndarray, outer: np.ndarray) -> int:
    """Copy all but the points strictly between the four extreme ones, and say how many."""
    top = left = bottom = right = 0
    for row in range(len(own)):
        top = row if own[row, 0] < own[top, 0] else top
        left = row if own[row, 1] < own[left, 1] else left
        bottom = row if own[row, 0] > own[bottom, 0] else bottom
        right = row if own[row, 1] > own[right, 1] else right
    count = 0
    for row in range(len(own)):
        y, x, inside = own[row, 0], own[row, 1], True
        a, b, c, d = top, left, bottom, right
        for _ in range(4):
            dy, dx = own[b, 0] - own[a, 0], own[b, 1] - own[a, 1]
            inside &= dy * (x - own[a, 1]) > dx * (y - own[a, 0])
            a, b, c, d = b, c, d, a
        outer[count, 0], outer[count, 1] = y, x
        count += not inside
    return count


@kernel
def _areas(start: int, stop: int, offsets: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Walk round each hull: from a corner, the next is the one with all others on its left."""
    points = np.empty((_LARGEST_FOR_KERNELS, 2))
    for cluster in range(start, stop):
        if starts[cluster + 1] - starts[cluster] > _LARGEST_FOR_KERNELS:
            continue
        count = _outer_points(offsets[starts[cluster] : starts[cluster + 1]], points)
        here, reach = 0, 0.0
        for row in range(count):
            squared = points[row, 0] * points[row, 0] + points[row, 1] * points[row, 1]
            if squared > reach:
                here, reach = row, squared  # the farthest from the centre is a corner
        y0, x0 = points[here, 0], points[here, 1]
        y, x, twice = y0, x0, 0.0
        for _ in range(count):
            best, dy, dx = here, 0.0, 0.0
            for row in range(count):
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
def _step(at: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    return at[b, 0] - at[a, 0], at[b, 1] - at[a, 1], at[b, 2] - at[a, 2]


@inlined
def _normal(points: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float]:
    (u0, u1, u2), (v0, v1, v2) = _step(points, a, b), _step(points, a, c)
    return u1 * v2 - u2 * v1, u2 * v0 - u0 * v2, u0 * v1 - u1 * v0


@inlined
def _tetrahedron(points: np.ndarray, a: int, b: int, c: int, apex: int) -> float:
    """Six times the volume, positive if the apex is on the outer side of the face a, b, c."""
    (n0, n1, n2), (u, v, w) = _normal(points, a, b, c), _step(points, a, apex)
    return n0 * u + n1 * v + n2 * w


@kernel
def _widest_corners(points: np.ndarray) -> tuple[int, int, int, int]:
    """Four points, each as far as can be from what the ones before it span."""
    a = b = c = d = 0
    length = area = volume = 0.0
    for row in range(len(points)):
        squared = squared_distance(points, row, points, a)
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
    faces, planes, heights = np.empty((room, 3), np.int64), np.empty((4, room)), np.empty(room)
    # An edge from p to q of a face that the present point sees is stamped at [p, q].
    edges, stamp = np.empty((3 * room, 2), np.int64), 0
    largest = 0
    for cluster in range(start, stop):
        largest = min(max(largest, starts[cluster + 1] - starts[cluster]), _LARGEST_FOR_KERNELS)
    squares = np.empty(largest)
    stamps = np.zeros((largest, largest), np.int32)
    for cluster in range(start, stop):
        own = points[starts[cluster] : starts[cluster + 1]]
        if len(own) > _LARGEST_FOR_KERNELS:
            continue
        a, b, c, d = _widest_corners(own)
        tolerance = _ROUNDING * abs(_tetrahedron(own, a, b, c, d))
        _set_face(own, a, b, c, 0, faces, planes)
        _set_face(own, a, c, b, 1, faces, planes)
        count, volume = 2, 0.0
        # Far points come first, so that most near ones see no face.
        total, size = 0.0, len(own)
        for row in range(size):
            u, v, w = own[row, 0], own[row, 1], own[row, 2]
            squares[row] = u * u + v * v + w * w
            total += squares[row]
        far = _FAR * (total / size)
        for step in range(-1, 2 * size):
            apex = d if step < 0 else step - size * (step >= size)
            if step >= 0 and (squares[apex] > far) != (step < size):
                continue
            u, v, w, visible = own[apex, 0], own[apex, 1], own[apex, 2], 0
            for face in range(count):
                along = planes[0, face] * u + planes[1, face] * v + planes[2, face] * w
                heights[face] = along - planes[3, face]
                visible += heights[face] > tolerance
            listed, stamp = 0, stamp + 1
            for face in range(count - 1 if visible else -1, -1, -1):
                if heights[face] > tolerance:
                    volume, count = volume + heights[face], count - 1
                    for corner in range(3):
                        p, q = faces[face, corner], faces[face, (corner + 1) % 3]
                        edges[listed, 0], edges[listed, 1], stamps[p, q] = p, q, stamp
                        listed += 1
                    for column in range(3):
                        faces[face, column] = faces[count, column]
                    for row in range(4):
                        planes[row, face] = planes[row, count]
            for edge in range(listed):
                p, q = edges[edge, 0], edges[edge, 1]
                if stamps[q, p] != stamp and count < room:
                    _set_face(own, p, q, apex, count, faces, planes)
                    count += 1
        out[cluster] = volume / 6


@inlined
def _set_face(
    points: np.ndarray, a: int, b: int, c: int, face: int, faces: np.ndarray, planes: np.ndarray
) -> None:
    n0, n1, n2 = _normal(points, a, b, c)
    faces[face, 0], faces[face, 1], faces[face, 2] = a, b, c
    planes[0, face], planes[1, face], planes[2, face] = n0, n1, n2
    planes[3, face] = n0 * points[a, 0] + n1 * points[a, 1] + n2 * points[a, 2]


def measure_outlines(offsets: np.ndarray, starts: np.ndarray, radius: float) -> np.ndarray:
    """For the clusters `offsets[starts[k]:starts[k + 1]]`, as seen in their last two axes."""
    areas = np.zeros(len(starts) - 1)
    y, x = offsets[:, -2], offsets[:, -1]
    low, high = (
        np.column_stack([end.reduceat(along, starts[:-1]) for along in (y, x)])
        for end in (np.minimum, np.maximum)
    )
    pixels = np.maximum(radius / _DISC, (high - low).max(axis=1) / _MOST_PIXELS)
    shapes = ((high - low) / pixels[:, None]).astype(np.int64) + 2 * _DISC + 4
    shapes[:, 1] = shapes[:, 1] // 64 + 1  # in words

    def close(start: int, stop: int) -> None:
        image, spare, grown = np.empty((3, shapes[start:stop].prod(axis=1).max()), np.uint64)
        _close(start, stop, offsets, starts, low, pixels, shapes, image, spare, grown, areas)

    run_chunks(close, len(areas), first=32)
    return areas


@inlined
def _dilate(image: np.ndarray, spare: np.ndarray, out: np.ndarray, words: int) -> None:
    """Set in `out` all pixels within the disc's radius of one in `image`, which is used up.

    The rows of `words` words lie end to end; margins keep one row's pixels from the next one's.
    """
    size, width = len(image), 0
    for i in range(size):
        out[i] = 0
    for rise in range(_DISC, -1, -1):
        while width < _HALF_WIDTHS[rise]:
            width += 1
            before, middle, after, wider = image[:-2], image[1:-1], image[2:], spare[1:-1]
            for i in range(size - 2):
                bits = middle[i]
                carried = (before[i] >> _TOP) | (after[i] << _TOP)
                wider[i] = bits | (bits << _ONE) | (bits >> _ONE) | carried
            spare[0], spare[-1] = image[0], image[-1]
            image, spare = spare, image
        shift = rise * words
        lower, out_lower = image[shift:], out[shift:]
        for i in range(size - shift):
            out[i] |= lower[i]
        for i in range(size - shift):
            out_lower[i] |= image[i]


@kernel
def _close(
    start: int,
    stop: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    pixels: np.ndarray,
    shapes: np.ndarray,
    image: np.ndarray,
    spare: np.ndarray,
    grown: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Each cluster's image has its corner `low`, its size of pixel, and its rows and words."""
    for cluster in range(start, stop):
        rows, words, pixel = shapes[cluster, 0], shapes[cluster, 1], pixels[cluster]
        size, per_pixel = rows * words, 1 / pixel
        for i in range(size):
            image[i] = 0
        for row in range(starts[cluster], starts[cluster + 1]):
            y = int((offsets[row, -2] - low[cluster, 0]) * per_pixel + 0.5) + _DISC + 1
            x = int((offsets[row, -1] - low[cluster, 1]) * per_pixel + 0.5) + _DISC + 1
            image[y * words + (x >> 6)] |= _ONE << np.uint64(x & 63)
        for _ in range(2):  # an erosion is the dilation of the complement
            _dilate(image[:size], spare[:size], grown[:size], words)
            for i in range(size):
                image[i] = ~grown[i]
        # The outline runs through the pixels' centres: count the squares and half squares between.
        halves = 0
        for i in range(_DISC * words, (rows - _DISC) * words):
            a, c = image[i], image[i + words]
            b, d = a >> _ONE | image[i + 1] << _TOP, c >> _ONE | image[i + words + 1] << _TOP
            halves += 2 * count_lanes(a & b & c & d)
            halves += count_lanes((a & b & (c ^ d)) | (c & d & (a ^ b)))
        areas[cluster] = halves * (pixel * pixel) / 2
