"""How many pixels lie within an object's convex hull, as scikit-image counts them.

The hull is that of the midpoints of the pixels' faces. Coordinates are doubled to make those whole
numbers, so that every test of a point against a line or a plane is exact.
"""

import numpy as np

from napari_density.images.measuring.groups import PixelGroups
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

# A face is a row: its corners, anticlockwise from outside; its outward normal; its plane's offset.
_NORMAL, _OFFSET, _FACE_LENGTH = 3, 6, 7
_NOWHERE = np.iinfo(np.int64).min
# For each axis, the steps that are at right angles to it.
_SIDEWAYS = np.array(
    [np.roll([[0, 1, 0], [0, 0, 1], [0, 1, 1], [0, 1, -1]], axis, axis=1) for axis in range(3)]
)
_STEPS = np.repeat(np.eye(3, dtype=np.int64), 2, axis=0) * np.tile([-1, 1], 3)[:, None]
# The hull of one pixel, with corners in the order of _STEPS.
_OCTAHEDRON = np.array(
    [(z, y, x) if (z + y + x) % 2 else (z, x, y) for z in (0, 1) for y in (2, 3) for x in (4, 5)]
)


def convex_pixels(numbers: np.ndarray, rims: PixelGroups) -> np.ndarray:
    """For each object, given the pixels on its rim. `numbers` holds the objects from 1."""
    counts = np.zeros(len(rims.sizes), np.int64)
    if len(numbers) == 1:
        run_chunks(_flat_convex_pixels, len(counts), *numbers.shape[1:], *rims, counts)
    else:
        run_chunks(_convex_pixels, len(counts), numbers, *rims, counts, first=8)
    return counts


@kernel
def _flat_convex_pixels(
    start: int,
    stop: int,
    height: int,
    width: int,
    pixels: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The hull's right side, and its left side mirrored, each by Andrew's monotone chain."""
    outermost, chain = np.empty(2 * height + 1, np.int64), np.empty(2 * height + 1, np.int64)
    for group in range(start, stop):
        rim = pixels[starts[group] : starts[group + 1]]
        if not len(rim):
            continue
        # Level 2y + 1 is the middle of row y, and the even levels lie between the rows.
        top, bottom = rim[0] // width * 2, rim[-1] // width * 2 + 2
        counts[group] = (bottom - top) // 2
        for side in (-1, 1):
            for level in range(top, bottom + 1):
                outermost[level] = _NOWHERE
            for pixel in rim:
                y, x = divmod(pixel, width)
                for step in range(3):
                    if 2 * side * x + step % 2 > outermost[2 * y + step]:
                        outermost[2 * y + step] = 2 * side * x + step % 2
            size = 0
            for c in range(top, bottom + 1):
                if outermost[c] == _NOWHERE:
                    continue
                while size > 1:
                    a, b = chain[size - 2], chain[size - 1]
                    rise = outermost[c] - outermost[a]
                    if (outermost[b] - outermost[a]) * (c - a) > rise * (b - a):
                        break
                    size -= 1
                chain[size], size = c, size + 1
            for corner in range(size - 1):
                a, b = chain[corner], chain[corner + 1]
                for level in range(a | 1, b, 2):
                    edge = outermost[a] * (b - level) + outermost[b] * (level - a)
                    counts[group] += edge // (2 * (b - a))


@inlined
def holds(numbers: np.ndarray, z: int, y: int, x: int, number: int) -> bool:
    """Whether the pixel exists and belongs to the object."""
    depth, height, width = numbers.shape
    return 0 <= z < depth and 0 <= y < height and 0 <= x < width and numbers[z, y, x] == number


@inlined
def position(numbers: np.ndarray, pixel: int) -> tuple[int, int, int]:
    row, x = divmod(pixel, numbers.shape[2])
    return row // numbers.shape[1], row % numbers.shape[1], x


@kernel
def _convex_pixels(
    start: int,
    stop: int,
    numbers: np.ndarray,
    pixels: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    for group in range(start, stop):
        rim = pixels[starts[group] : starts[group + 1]]
        if len(rim):
            points = _possible_corners(numbers, rim, group + 1)
            counts[group] = _pixels_within(points, _hull(points))


@kernel
def _possible_corners(numbers: np.ndarray, rim: np.ndarray, number: int) -> np.ndarray:
    """All six midpoints of the first pixel, and those others that lie between no two more."""
    points, count = np.empty((6 * len(rim), 3), np.int64), 0
    origin = position(numbers, rim[0])
    for pixel in rim:
        z, y, x = position(numbers, pixel)
        for side in range(6):
            dz, dy, dx = _STEPS[side, 0], _STEPS[side, 1], _STEPS[side, 2]
            between = holds(numbers, z + dz, y + dy, x + dx, number)
            for step in _SIDEWAYS[side // 2]:
                between = between or (
                    holds(numbers, z + step[0], y + step[1], x + step[2], number)
                    and holds(numbers, z - step[0], y - step[1], x - step[2], number)
                )
            if count < 6 or not between:
                points[count, 0] = 2 * (z - origin[0]) + dz
                points[count, 1] = 2 * (y - origin[1]) + dy
                points[count, 2] = 2 * (x - origin[2]) + dx
                count += 1
    return points[:count]


@kernel
def _hull(points: np.ndarray) -> np.ndarray:
    """The faces. Each point in turn replaces those that it sees by a cone on their outline."""
    faces = np.empty((2 * len(points), _FACE_LENGTH), np.int64)  # enough, by Euler's formula
    edges = np.empty((3 * len(faces), 2), np.int64)
    count = len(_OCTAHEDRON)
    for face in range(count):
        corners = _OCTAHEDRON[face]
        _set_face(faces[face], points, corners[0], corners[1], corners[2])
    for new in range(6, len(points)):
        seen = 0
        for face in range(count - 1, -1, -1):
            if _dot(faces[face, _NORMAL:], points[new]) > faces[face, _OFFSET]:
                for corner in range(3):
                    edges[seen, 0] = faces[face, corner]
                    edges[seen, 1] = faces[face, (corner + 1) % 3]
                    seen += 1
                count -= 1
                for column in range(_FACE_LENGTH):
                    faces[face, column] = faces[count, column]
        for edge in range(seen):
            shared = False
            for other in range(seen):
                shared |= edges[other, 0] == edges[edge, 1] and edges[other, 1] == edges[edge, 0]
            if not shared:
                _set_face(faces[count], points, edges[edge, 0], edges[edge, 1], new)
                count += 1
    return faces[:count]


@inlined
def _dot(a: np.ndarray, b: np.ndarray) -> int:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _set_face(face: np.ndarray, points: np.ndarray, a: int, b: int, c: int) -> None:
    face[0], face[1], face[2] = a, b, c
    for axis in range(3):
        i, j = (axis + 1) % 3, (axis + 2) % 3
        forwards = (points[b, i] - points[a, i]) * (points[c, j] - points[a, j])
        backwards = (points[b, j] - points[a, j]) * (points[c, i] - points[a, i])
        face[_NORMAL + axis] = forwards - backwards
    face[_OFFSET] = _dot(face[_NORMAL:], points[a])


@kernel
def _pixels_within(points: np.ndarray, faces: np.ndarray) -> int:
    """Row by row: each face bounds x from one side, or else rules the row in or out."""
    deepest = top = bottom = 0
    for point in points:
        deepest, top, bottom = max(deepest, point[0]), min(top, point[1]), max(bottom, point[1])
    count = 0
    for z in range(0, deepest + 1, 2):
        for y in range(top + top % 2, bottom + 1, 2):
            low, high = -np.inf, np.inf
            for face in faces:
                room = face[_OFFSET] - face[_NORMAL] * z - face[_NORMAL + 1] * y
                slope = 2 * face[_NORMAL + 2]
                if slope > 0:
                    high = min(high, room / slope)
                elif slope < 0:
                    low = max(low, room / slope)
                elif room < 0:
                    high = -np.inf
            if low <= high:
                count += int(np.floor(high) - np.ceil(low)) + 1
    return count
