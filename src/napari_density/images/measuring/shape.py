"""The shape of each object, by the definitions of scikit-image.

The convex hull is that of the midpoints of the pixels' faces. Coordinates are doubled to make those
whole numbers, so that no test of a point against a line or a plane is left to rounding.
"""

from itertools import product
from math import prod

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import ConvexHull, SphericalVoronoi

from napari_density.images.measuring.windows import PixelGroups, object_runs
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

_NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
_ON_A_FACE = 1e-9
_NOWHERE = np.iinfo(np.int64).min
# For each axis, the steps that are at right angles to it.
_SIDEWAYS = np.array(
    [np.roll([[0, 1, 0], [0, 0, 1], [0, 1, 1], [0, 1, -1]], axis, axis=1) for axis in range(3)]
)
_STEPS = np.repeat(np.eye(3, dtype=np.int64), 2, axis=0) * np.tile([-1, 1], 3)[:, None]


def shape_columns(
    numbers: np.ndarray, objects: PixelGroups, spacing: tuple[float, ...], solid: bool
) -> dict[str, np.ndarray]:
    """The columns for the `objects`, which `numbers` holds from 1. A flat image is one plane."""
    count, on_rim = len(objects.sizes), _rims(numbers, solid)
    covariances = _covariances(numbers, objects.sizes)
    variances = np.linalg.eigvalsh(covariances * np.outer(spacing, spacing)).clip(0)
    shortest, middle, longest = np.sqrt((20 if solid else 16) * variances.T)
    minor = shortest if solid else middle
    hulls = np.zeros(count, np.int64)
    fill_hulls = _convex_pixels if len(numbers) > 1 else _flat_convex_pixels
    run_chunks(fill_hulls, count, numbers, PixelGroups.of(on_rim, count), hulls, first=8)
    if solid:
        surface, volume = _surfaces(numbers, count, spacing), objects.sizes * prod(spacing)
        sphericity = np.cbrt(36 * np.pi * volume**2) / surface
        columns = {"surface_area": surface, "sphericity": np.minimum(sphericity, 1)}
    else:
        columns = {"perimeter": _perimeters(on_rim[0], float(spacing[1]), float(spacing[2]))}
    roundness = np.divide(minor, longest, out=np.ones(count), where=longest > 0)
    return columns | {
        "eccentricity": np.sqrt(1 - roundness**2),
        "solidity": objects.sizes / hulls,
        "axis_major_length": longest,
        **({"axis_middle_length": middle} if solid else {}),
        "axis_minor_length": minor,
    }


def _rims(numbers: np.ndarray, solid: bool) -> np.ndarray:
    """The objects less their insides: the pixels with a face on anything else."""
    is_rim = np.zeros(numbers.shape, bool)
    for axis in range(0 if solid else 1, 3):
        planes, rim = np.moveaxis(numbers, axis, 0), np.moveaxis(is_rim, axis, 0)
        rim[0] = rim[-1] = True
        rim[1:-1] |= (planes[1:-1] != planes[:-2]) | (planes[1:-1] != planes[2:])
    return numbers * is_rim


def _covariances(numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Run by run. The sums are taken from a pixel of the object, so they are exact anywhere."""
    firsts, lengths, ids = object_runs(numbers)
    origins, owners, count = np.zeros((len(sizes), 3)), ids - 1, len(sizes)
    origins[owners] = firsts
    middles = firsts - origins[owners] + np.outer(lengths - 1, (0, 0, 0.5))
    add_up = csr_array((lengths, (owners, np.arange(len(ids)))), (count, len(ids)))
    sums, sizes = add_up @ middles, sizes[:, None, None]
    products = np.stack([add_up @ (middles * along[:, None]) for along in middles.T], axis=1)
    products[:, 2, 2] += add_up @ (lengths**2 - 1.0) / 12  # the spread within the runs
    return (products - sums[:, :, None] * sums[:, None] / sizes) / sizes


def _perimeters(on_rim: np.ndarray, height: float, width: float) -> np.ndarray:
    """A line through the centres of the rim's pixels. Each adds a length by its neighbours."""
    padded, slant = np.pad(on_rim, 1).ravel(), np.hypot(height, width)
    pixels, row = np.flatnonzero(padded), on_rim.shape[1] + 2
    own = padded[pixels]
    upright, level, rising, falling = (
        np.add(padded[pixels - step] == own, padded[pixels + step] == own, dtype=np.int8)
        for step in (row, 1, row - 1, row + 1)
    )
    straight, diagonal, length = upright + level, rising + falling, upright * height + level * width
    kinds = [
        (straight >= 2) & (straight <= 3) & (diagonal <= 2),
        (straight == 1) & (diagonal >= 1) & (diagonal <= 2),
        (straight <= 1) & (diagonal == straight + 2),
    ]
    lengths = np.select(kinds, [length / np.maximum(straight, 1), (length + slant) / 2, slant])
    return np.bincount(own, lengths)[1:]


def _surfaces(numbers: np.ndarray, count: int, spacing: tuple[float, ...]) -> np.ndarray:
    """By the Crofton formula, a surface is proportional to the number of lines that cross it.

    Each of the 26 directions counts for the part of the sphere that is nearest to it.
    """
    lengths = np.linalg.norm(steps := _NEIGHBOURS * spacing, axis=1)
    solid_angles = SphericalVoronoi(steps / lengths[:, None], threshold=1e-12).calculate_areas()
    areas = solid_angles / np.pi * prod(spacing) / lengths
    padded, surfaces = np.pad(numbers, 1), np.zeros(count)
    flat, offsets = padded.ravel(), _NEIGHBOURS @ (padded[0].size, padded.shape[2], 1)
    for offset, area in zip(offsets, areas, strict=True):
        if offset > 0:  # a line enters an object as often as it leaves it
            leaving = flat[:-offset][flat[:-offset] != flat[offset:]]
            surfaces += 2 * area * np.bincount(leaving, minlength=count + 1)[1:]
    return surfaces


@kernel
def _flat_convex_pixels(
    start: int, stop: int, numbers: np.ndarray, rims: PixelGroups, counts: np.ndarray
) -> None:
    """The hull's right side, and its left side mirrored, each by Andrew's monotone chain."""
    height, width = numbers.shape[1:]
    outermost, chain = np.empty(2 * height + 1, np.int64), np.empty(2 * height + 1, np.int64)
    for group in range(start, stop):
        rim = rims.pixels[rims.starts[group] : rims.starts[group + 1]]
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


def _convex_pixels(
    start: int, stop: int, numbers: np.ndarray, rims: PixelGroups, counts: np.ndarray
) -> None:
    for group in range(start, stop):
        if len(rim := rims.pixels[rims.starts[group] : rims.starts[group + 1]]):
            points = _possible_corners(numbers, rim, group + 1)
            counts[group] = _pixels_within(points, ConvexHull(points).equations)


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
                room, slope = _ON_A_FACE - face[3] - face[0] * z - face[1] * y, 2 * face[2]
                if slope > 0:
                    high = min(high, room / slope)
                elif slope < 0:
                    low = max(low, room / slope)
                elif room < 0:
                    high = -np.inf
            if low <= high:
                count += int(np.floor(high) - np.ceil(low)) + 1
    return count
