"""The shape of each object, by the definitions of scikit-image's `regionprops`."""

from functools import cache
from itertools import product
from math import prod

import numpy as np

from napari_density.images.measuring.groups import PixelGroups
from napari_density.images.measuring.hull import convex_pixels, holds, position
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks

_NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])


def shape_columns(
    numbers: np.ndarray, objects: PixelGroups, spacing: tuple[float, ...], solid: bool
) -> dict[str, np.ndarray]:
    """The columns for the `objects`, which `numbers` holds from 1. A flat image is one plane."""
    count = len(objects.sizes)
    on_rim, sums, products = np.zeros_like(numbers), np.zeros((count, 3)), np.zeros((count, 3, 3))
    run_chunks(_rims_and_moments, count, numbers, *objects, solid, on_rim, sums, products, first=8)
    sizes = objects.sizes[:, None, None]
    covariance = (products - sums[:, :, None] * sums[:, None] / sizes) / sizes
    rims = PixelGroups.of(on_rim, count)
    variances = np.linalg.eigvalsh(covariance * np.outer(spacing, spacing)).clip(0)
    shortest, middle, longest = np.sqrt((20 if solid else 16) * variances.T)
    minor = shortest if solid else middle
    outline = np.zeros(count)
    if solid:
        run_chunks(_surfaces, count, numbers, *objects, _crofton_areas(spacing), outline, first=8)
        volume = objects.sizes * prod(spacing)
        sphericity = np.cbrt(36 * np.pi * volume**2) / outline
        columns = {"surface_area": outline, "sphericity": np.minimum(sphericity, 1)}
    else:
        run_chunks(_perimeters, count, on_rim, *rims, float(spacing[1]), float(spacing[2]), outline)
        columns = {"perimeter": outline}
    roundness = np.divide(minor, longest, out=np.ones(count), where=longest > 0)
    return columns | {
        "eccentricity": np.sqrt(1 - roundness**2),
        "solidity": objects.sizes / convex_pixels(numbers, rims),
        "axis_major_length": longest,
        **({"axis_middle_length": middle} if solid else {}),
        "axis_minor_length": minor,
    }


@cache
def _crofton_areas(spacing: tuple[float, ...]) -> np.ndarray:
    """The surface that a step out of the object stands for, for each of the 26 neighbours.

    By the Crofton formula, a surface is proportional to the number of lines that cross it. Each
    direction counts for the part of the sphere that is nearest to it.
    """
    from scipy.spatial import SphericalVoronoi

    steps = _NEIGHBOURS * spacing
    lengths = np.linalg.norm(steps, axis=1)
    solid_angles = SphericalVoronoi(steps / lengths[:, None], threshold=1e-12).calculate_areas()
    return solid_angles / np.pi * prod(spacing) / lengths


@kernel
def _rims_and_moments(
    start: int,
    stop: int,
    numbers: np.ndarray,
    pixels: np.ndarray,
    starts: np.ndarray,
    solid: bool,
    on_rim: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Run by run. The sums are taken from the object's first pixel, so they are exact anywhere."""
    depth, height, width = numbers.shape
    for group in range(start, stop):
        at, number = starts[group], group + 1
        origin, own = position(numbers, pixels[at]), products[group]
        while at < starts[group + 1]:
            z, y, x = position(numbers, pixels[at])
            length = 1
            while x + length < width and numbers[z, y, x + length] == number:
                length += 1
            at += length
            is_edge = y == 0 or y == height - 1 or (solid and (z == 0 or z == depth - 1))
            for i in range(x, x + length):
                if (
                    is_edge
                    or not x < i < x + length - 1
                    or numbers[z, y - 1, i] != number
                    or numbers[z, y + 1, i] != number
                    or numbers[z - solid, y, i] != number
                    or numbers[z + solid, y, i] != number
                ):
                    on_rim[z, y, i] = number
            middle = float(z - origin[0]), float(y - origin[1]), x - origin[2] + (length - 1) / 2
            own[2, 2] += length * (length * length - 1.0) / 12
            for i in range(3):
                sums[group, i] += length * middle[i]
                for j in range(3):
                    own[i, j] += length * middle[i] * middle[j]


@kernel
def _perimeters(
    start: int,
    stop: int,
    on_rim: np.ndarray,
    pixels: np.ndarray,
    starts: np.ndarray,
    height: float,
    width: float,
    perimeters: np.ndarray,
) -> None:
    """A line through the centres of the rim's pixels. Each adds a length by its neighbours."""
    slant = np.hypot(height, width)
    for group in range(start, stop):
        for pixel in pixels[starts[group] : starts[group + 1]]:
            z, y, x = position(on_rim, pixel)
            upright = level = diagonal = 0
            for step in (-1, 1):
                upright += holds(on_rim, z, y + step, x, group + 1)
                level += holds(on_rim, z, y, x + step, group + 1)
                diagonal += holds(on_rim, z, y + step, x - 1, group + 1)
                diagonal += holds(on_rim, z, y + step, x + 1, group + 1)
            straight, length = upright + level, upright * height + level * width
            if 2 <= straight <= 3 and diagonal <= 2:
                perimeters[group] += length / straight
            elif straight == 1 and 1 <= diagonal <= 2:
                perimeters[group] += (length + slant) / 2
            elif straight <= 1 and diagonal == straight + 2:
                perimeters[group] += slant


@kernel
def _surfaces(
    start: int,
    stop: int,
    numbers: np.ndarray,
    pixels: np.ndarray,
    starts: np.ndarray,
    areas: np.ndarray,
    surfaces: np.ndarray,
) -> None:
    for group in range(start, stop):
        for pixel in pixels[starts[group] : starts[group + 1]]:
            z, y, x = position(numbers, pixel)
            for index in range(len(areas)):
                step = _NEIGHBOURS[index]
                if not holds(numbers, z + step[0], y + step[1], x + step[2], group + 1):
                    surfaces[group] += areas[index]
