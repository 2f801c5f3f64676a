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
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks

_NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
_ON_A_FACE = 1e-9
_NOWHERE = np.iinfo(np.int64).min
_STEPS = np.repeat(np.eye(3, dtype=np.int64), 2, axis=0) * np.tile([-1, 1], 3)[:, None]


def shape_columns(
    numbers: np.ndarray, objects: PixelGroups, spacing: tuple[float, ...], solid: bool
) -> dict[str, np.ndarray]:
    """The columns for the `objects`, which `numbers` holds from 1. A flat image is one plane."""
    count = len(objects.sizes)
    covariances = _covariances(numbers, objects.sizes)
    variances = np.linalg.eigvalsh(covariances * np.outer(spacing, spacing)).clip(0)
    shortest, middle, longest = np.sqrt((20 if solid else 16) * variances.T)
    minor = shortest if solid else middle
    hulls = np.zeros(count, np.int64)
    if solid:
        padded = np.pad(numbers, 1)
        corners = PixelGroups.of(_possible_corners(padded), count)
        run_chunks(_convex_pixels, count, padded, corners, hulls, first=8)
        surface, volume = _surfaces(padded, count, spacing), objects.sizes * prod(spacing)
        sphericity = np.cbrt(36 * np.pi * volume**2) / surface
        columns = {"surface_area": surface, "sphericity": np.minimum(sphericity, 1)}
    else:
        on_rim = _rims(numbers[0])
        by_object = PixelGroups.of(on_rim, count)
        run_chunks(_flat_convex_pixels, count, on_rim, by_object, hulls, first=8)
        columns = {"perimeter": _perimeters(on_rim, float(spacing[1]), float(spacing[2]))}
    roundness = np.divide(minor, longest, out=np.ones(count), where=longest > 0)
    return columns | {
        "eccentricity": np.sqrt(1 - roundness**2),
        "solidity": objects.sizes / hulls,
        "axis_major_length": longest,
        **({"axis_middle_length": middle} if solid else {}),
        "axis_minor_length": minor,
    }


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


def _rims(plane: np.ndarray) -> np.ndarray:
    """The objects less their insides: the pixels with a side on anything else."""
    padded = np.pad(plane, 1)
    beside = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    return plane * np.any([plane != other for other in beside], axis=0)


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


def _offsets(volume: np.ndarray) -> np.ndarray:
    """From a pixel to each of its neighbours, in the flattened volume."""
    return _NEIGHBOURS @ (volume[0].size, volume.shape[2], 1)


def _surfaces(padded: np.ndarray, count: int, spacing: tuple[float, ...]) -> np.ndarray:
    """By the Crofton formula, a surface is proportional to the number of lines that cross it.

    Each of the 26 directions counts for the part of the sphere that is nearest to it.
    """
    lengths = np.linalg.norm(steps := _NEIGHBOURS * spacing, axis=1)
    solid_angles = SphericalVoronoi(steps / lengths[:, None], threshold=1e-12).calculate_areas()
    areas = solid_angles / np.pi * prod(spacing) / lengths
    flat, surfaces = padded.ravel(), np.zeros(count)
    for offset, area in zip(_offsets(padded), areas, strict=True):
        if offset > 0:  # a line enters an object as often as it leaves it
            leaving = flat[:-offset][flat[:-offset] != flat[offset:]]
            surfaces += 2 * area * np.bincount(leaving, minlength=count + 1)[1:]
    return surfaces


@kernel
def _flat_convex_pixels(
    start: int, stop: int, numbers: np.ndarray, rims: PixelGroups, counts: np.ndarray
) -> None:
    """The hull's right side, and its left side mirrored, each by Andrew's monotone chain."""
    height, width = numbers.shape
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


def _possible_corners(padded: np.ndarray) -> np.ndarray:
    """The objects less the pixels that lie between two of their own, as no hull's corner does."""
    flat, offsets = padded.ravel(), _offsets(padded)
    pixels, corners = np.flatnonzero(flat), np.zeros_like(padded)
    for offset in offsets[offsets > 0]:
        own = flat[pixels]
        pixels = pixels[(flat[pixels - offset] != own) | (flat[pixels + offset] != own)]
    corners.flat[pixels] = flat[pixels]
    return corners


def _convex_pixels(
    start: int, stop: int, numbers: np.ndarray, corners: PixelGroups, counts: np.ndarray
) -> None:
    for group in range(start, stop):
        if len(pixels := corners.pixels[corners.starts[group] : corners.starts[group + 1]]):
            centres = 2 * np.column_stack(np.unravel_index(pixels, numbers.shape))
            points = (centres[:, None] - centres[0] + _STEPS).reshape(-1, 3)
            counts[group] = _pixels_within(points, ConvexHull(points).equations)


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
