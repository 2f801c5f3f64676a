"""From a density to objects: the user's method finds its dense cores, and they spread outwards."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_density.images.block import Block
from napari_density.images.filters import blur, box_maximum, thin
from napari_density.images.learned.grid import Grid
from napari_density.images.pieces import find_pieces, join_over_saddles, look_up, spread
from napari_density.methods.base import Method
from napari_density.methods.lattice import WeightedPixels
from napari_density.methods.scale import Scale
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import stage
from napari_density.neighbours.lattice import lattice_count

# A neighbourhood's radius in diameters, and the mean weight in one at the rim of an object's core.
_RADIUS, _FULLNESS = 0.125, 0.5
_POINTS_ACROSS = 14
_PROMINENCE = (1.0, 0.22, 0.02)  # of a peak that is an object, at a splitting of 0, 0.5 and 1
_LEAST_PEAK = (0.8, 0.5, 0.1)  # the least peak of an object, at a sensitivity of 0, 0.5 and 1
_LOG_ODDS = 5.0  # by which the whole range of the sensitivity shifts the foreground


class PixelDensity(NamedTuple):
    foreground: np.ndarray
    depth: np.ndarray
    """Rises from 0 at an object's outline to about 1 in its middle."""
    usual_peak: float = 1.0
    """Where objects' peaks are lower or higher than that, so is the least that one must have."""

    @classmethod
    def learned(
        cls, grid: Grid, maps: Sequence[np.ndarray], sensitivity: float, usual_peak: float = 1.0
    ) -> "PixelDensity":
        """On a block's pixels, from the log odds of both on working pixels."""
        (foreground, depth, *_), least = maps, _LOG_ODDS * (0.5 - sensitivity)
        inside = grid.restored(foreground.clip(-_LOG_ODDS, _LOG_ODDS)) > least
        return cls(inside, grid.restored(expit(depth)), usual_peak)

    def within(self, block: Block) -> "PixelDensity":
        if block.inside is None:
            return self
        return self._replace(foreground=self.foreground & block.inside)


def suit_method(
    method: Method, diameter: float, splitting: float, spacing: tuple[float, ...]
) -> Method:
    """The method with its unset parameters suited to objects. `spacing` is of the long axes."""
    radius = max(_RADIUS * 2 ** (0.5 - splitting) * diameter, min(spacing))
    if method.count_parameter:
        radius = method.own_radius or radius
    count, smallest = (_FULLNESS * lattice_count(r, spacing) for r in (radius, _RADIUS * diameter))
    return method.at_object_scale(Scale(radius, count, smallest))


def weigh_pixels(
    density: PixelDensity, diameter: float, spacing: tuple[float, ...], method: Method
) -> WeightedPixels:
    """Each foreground pixel is a point that weighs its depth.

    A method that has to search for neighbours gets only the cores, and of wide objects only every
    n-th pixel, n times as heavy.
    """
    weights = density.depth * density.foreground
    if method.has_lattice_path:
        return WeightedPixels(weights, spacing, method)
    steps = _choose_thinning(weights.shape, diameter, spacing)
    weights = thin(weights * (weights >= _FULLNESS), steps) * np.float32(np.prod(steps))
    spacing = tuple(size * step for size, step in zip(spacing, steps, strict=True))
    if method.takes_n_clusters:  # a gap in its scores would count clumps, not objects
        smooth = blur(weights, _RADIUS / 2 * diameter, spacing)
        peaks = (smooth >= box_maximum(smooth, _RADIUS * diameter, spacing)) & (weights > 0)
        method = method.filled(n_clusters=max(1, find_pieces(peaks)[0].max().item()))
    return WeightedPixels(weights, spacing, method)


def _choose_thinning(
    shape: tuple[int, ...], diameter: float, spacing: tuple[float, ...]
) -> list[int]:
    """Every how many pixels a method that searches for neighbours gets one, along each axis."""
    return [
        int(np.clip(round(diameter / size / _POINTS_ACROSS), 1, max(1, length // _POINTS_ACROSS)))
        for size, length in zip(spacing, shape, strict=True)
    ]


def grow_objects(
    clusters: np.ndarray, density: PixelDensity, block: Block, options: ImageOptions, method: Method
) -> np.ndarray:
    """The objects that grow from the clusters of the `weigh_pixels` pixels, which are used up."""
    labels = np.ascontiguousarray(clusters, np.int32)
    if labels.shape != block.shape:
        labels = np.zeros(block.shape, np.int32)
        thin(labels, _choose_thinning(block.shape, options.width, block.spacing))[:] = clusters
    spread(labels, density.foreground, density.depth)  # into what the method left as noise
    if method.given_n_clusters:
        return labels
    pieces, sizes = find_pieces(labels)
    prominence = float(np.interp(options.splitting, [0, 0.5, 1], _PROMINENCE))
    roots, peaks = join_over_saddles(pieces, density.depth, prominence)
    least = density.usual_peak * np.interp(options.sensitivity, [0, 0.5, 1], _LEAST_PEAK)
    kept = peaks >= min(least, _LEAST_PEAK[0])
    smallest = max(1, pixels_in_ball(options.min_diameter or 0, block))
    kept &= np.bincount(roots, sizes, len(roots)) >= smallest
    return look_up((np.cumsum(kept) * kept)[roots], pieces)


def pixels_in_ball(diameter: float, block: Block) -> float:
    """Of a disc in 2-D. A stack thinner than the ball holds only a slab of it."""
    across = [diameter / size for size in block.spacing]
    if block.shape[0] > 1:
        return np.pi / 6 * min(across[0], 1.5 * block.shape[0]) * across[1] * across[2]
    return np.pi / 4 * across[1] * across[2] if block.shape[1] > 1 else across[2]


def find_from_three_sides(
    block: Block, thickness: float, find: Callable[[Block], PixelDensity]
) -> PixelDensity:
    """A stack of this thickness or more is cut along each axis, and the answers averaged.

    Planes alone would never show where one object ends and the next begins above it.
    """
    if block.corner[0] == 0 and (block.shape[0] - 1) * block.spacing[0] < thickness:
        return find(block)
    votes, depth = np.zeros(block.shape, np.uint8), np.zeros(block.shape, np.float32)
    for side, order in enumerate(([0, 1, 2], [1, 0, 2], [2, 1, 0])):
        spacing = tuple(block.spacing[axis] for axis in order)
        corner = tuple(block.corner[axis] for axis in order)
        values = np.swapaxes(block.values, 1, 1 + side)
        with stage("Finding the density", side / 3, (side + 1) / 3):
            found = find(replace(block, values=values, spacing=spacing, corner=corner, inside=None))
        votes += found.foreground.transpose(order)
        depth += found.depth.transpose(order)
    return found._replace(foreground=votes >= 2, depth=depth / 3)
