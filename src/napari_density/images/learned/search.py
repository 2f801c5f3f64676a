"""Letting the network say how wide the objects are, and how far they stand out.

It is shown a busy part of the image at each octave of size. The objects that it is sure of, in the
octave with the most of them, give the diameter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_density.images.block import Block
from napari_density.images.filters import IN_PLANE, blur, box_maximum, curvatures
from napari_density.images.learned.grid import Grid
from napari_density.images.learned.inputs import WIDTH, Seek, guess_contrast, measure_contrast
from napari_density.images.learned.network import Maps, view_of
from napari_density.images.pieces import find_pieces, largest_of
from napari_density.images.signal import Appearance, signal_of
from napari_density.model.picture import Window
from napari_density.neighbours.threads import map_threads

_SMALLEST_TRIAL = 8  # pixels
_WINDOW = 12, 8  # the side of a trial in diameters, in a plane and in a stack
_THICKNESS = 1.5  # of a trial in a stack, in diameters
_BLOB_PIXELS = 4  # across a blob, where busy parts are sought
_WIDEST = 0.9  # of the image; a wider object is the field of view
_LEAST_SCORE = 0.15


class Sighting(NamedTuple):
    """The objects that the network saw at one size."""

    sureness: np.ndarray
    widths: np.ndarray
    """In the image's unit."""
    sizes: np.ndarray
    """The widths, but none below the finest trial, which has to stand for all that is smaller."""
    spans: np.ndarray
    """Of their cores, in working pixels."""
    contrasts: np.ndarray
    traits: np.ndarray
    """For each, the chance that it is a whole cell, is bright in the image, and was inverted."""

    @property
    def is_sure(self) -> bool:
        """Whether they amount to half a clear object."""
        return bool(self.sureness.sum() >= 0.5)

    def evidence(self, diameter: float) -> float:
        """How many clear objects of about this diameter they amount to."""
        return float(np.sum(self.sureness * np.exp(-2 * np.log(self.sizes / diameter) ** 2)))

    @property
    def weights(self) -> np.ndarray:
        return self.sureness * self.widths + 1e-30

    def quantile(self, values: np.ndarray, share: float) -> float:
        return float(np.quantile(values, share, weights=self.weights, method="inverted_cdf"))

    def vote(self) -> np.ndarray:
        """The mean chance of each trait, or 0 if nothing was seen."""
        return self.weights @ self.traits / (self.weights.sum() or 1.0)

    def diameter(self) -> float:
        """A geometric mean lies between the sizes of a mixed field, and so serves both."""
        weights = self.sureness * np.sqrt(self.widths)
        return float(np.exp(np.average(np.log(self.widths), weights=weights)))


def clarity_of(sureness: np.ndarray, spans: np.ndarray | None = None) -> float:
    """From 0 to 1: how sure a network was of the average object. With `spans`, dust counts less."""
    return float(np.average(sureness, weights=spans)) if len(sureness) else 0.0


class Part(NamedTuple):
    block: Block
    activity: float
    heights: np.ndarray
    """Of the blobs in the whole block, at their peaks."""


def search_octaves(blocks: list[Block], appearance: Appearance, seek: Seek) -> Sighting | None:
    """What was seen in the best one. None if the network was sure of nothing."""
    pixel = min(blocks[0].spacing[1:])
    octaves = int(np.log2(max(min(blocks[0].shape[1:]) / _SMALLEST_TRIAL, 1))) + 1
    sizes = [_SMALLEST_TRIAL * pixel * 2.0**n for n in range(octaves)]
    signals = [signal_of(block, appearance).mean(axis=0) for block in blocks]

    def attempt(size: float) -> tuple[float, Sighting]:
        parts = [pick_busiest(*pair, size) for pair in zip(blocks, signals, strict=True)]
        seen = _sight([max(parts, key=lambda part: part.activity).block], appearance, size, seek)
        score = seen.evidence(size) * clarity_of(seen.sureness)
        return (score > _LEAST_SCORE) * score * size**0.25, seen

    score, seen = max(map_threads(attempt, sizes), key=lambda pair: pair[0])
    return seen if score else None


def look_at(blocks: list[Block], appearance: Appearance, diameter: float, seek: Seek) -> Sighting:
    """What the network sees in each block's busiest part, at about the right size."""
    parts = map_threads(
        lambda block: pick_busiest(block, signal_of(block, appearance).mean(axis=0), diameter),
        blocks,
    )
    return _sight([part.block for part in parts], appearance, diameter, seek)


def pick_busiest(block: Block, signal: np.ndarray, diameter: float) -> Part:
    """The part with the most blobs of about this size, however bright one of them may be."""
    pixel = diameter / _BLOB_PIXELS
    coarse = Grid(block.cut((slice(None),) * 3), pixel, 3 * pixel)
    heights = _blob_heights(coarse.working(signal)) * _mark_usable(block, coarse)
    heights *= heights >= box_maximum(heights, _BLOB_PIXELS / 2, IN_PLANE)
    beyond_noise = np.maximum(heights - height_quantile(heights, 0.25), 0) ** 2
    halfway = 4 * beyond_noise.sum() / max(np.count_nonzero(heights), 1)
    worth = beyond_noise / (beyond_noise + halfway + 1e-12)
    across = _WINDOW[block.shape[0] > 1]
    held = ndimage.uniform_filter(worth, (1, *[(across - 2) * _BLOB_PIXELS] * 2), float, "constant")
    held = np.round(held / (held.max() + 1e-30), 2) + 1e-3 * (worth > 0.5)
    middle = np.unravel_index(held.argmax(), held.shape)
    window: Window = ()
    for axis, extent in enumerate((_THICKNESS, across, across)):
        length, sources = block.shape[axis], coarse.to_working[axis][0]
        side = int(np.clip(round(extent * diameter / block.spacing[axis]), 1, length))
        start = int(np.clip(np.median(sources[middle[axis]]) - side // 2, 0, length - side))
        window += (slice(start, start + side),)
    return Part(block.cut(window), float(beyond_noise.sum()), heights)


def _blob_heights(planes: np.ndarray) -> np.ndarray:
    """About the height or depth of a blob at its middle, and 0 along edges and slopes."""
    least, most = curvatures(blur(planes, _BLOB_PIXELS / 4, IN_PLANE))
    return 4 * np.maximum(np.maximum(least, -most), 0)


def height_quantile(heights: np.ndarray, share: float) -> float:
    """Of those that are more than rounding errors."""
    real = heights[heights > 1e-5]
    return float(np.quantile(real, share)) if len(real) else 0.0


def _mark_usable(block: Block, grid: Grid) -> np.ndarray:
    """The working pixels that lie on usable pixels of the block."""
    on_image = np.zeros(grid.shape, bool)
    on_image[*(slice(sources.max() + 1) for sources, _ in grid.to_image)] = True
    usable = block.usable()
    return on_image if usable is None else on_image & (grid.working(usable) > 0.5)


def _sight(blocks: list[Block], appearance: Appearance, diameter: float, seek: Seek) -> Sighting:
    def objects(block: Block) -> Sighting:
        view = view_of(block, appearance, diameter, seek)
        contrasts = measure_contrast(view.signal)
        maps = view.maps(guess_contrast(contrasts))
        *cores, mean = find_cores(block, view.grid, maps)
        is_bright = (mean(maps.is_bright) > 0) != view.is_inverted
        traits = np.broadcast_arrays(expit(mean(maps.is_cell)), is_bright, view.is_inverted)
        return Sighting._make([*cores, mean(contrasts), np.transpose(traits)])

    return Sighting(*map(np.concatenate, zip(*map_threads(objects, blocks), strict=True)))


def find_cores(
    block: Block, grid: Grid, maps: Maps, width: int = WIDTH, widest: float = _WIDEST
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Callable[..., np.ndarray]]:
    """Each object's sureness, width, size and span, and a function for its mean of any map.

    An object is a core of the depth, and is as sure as its peak and its foreground.
    """
    on_image = _mark_usable(block, grid)
    depth = expit(maps.depth) * on_image
    cores, sizes = find_pieces(depth > 0.45)
    own, inside = cores[cores > 0], cores > 0

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(own, values[inside], len(sizes))[1:] / sizes[1:]

    peaks = largest_of(own, depth[inside])[1:]
    sureness = np.clip((peaks - 0.55) / 0.3, 0, 1) ** 2 * mean(expit(maps.foreground)) ** 8
    widths = width * grid.pixel * np.exp(mean(maps.width))
    # One wide object that reaches nearly from edge to edge is the field of view.
    seen, side = (maps.foreground > 0) & on_image, np.multiply(block.shape, block.spacing)[1:].min()
    span = min(seen.any((0, a)).sum() / max(on_image.any((0, a)).sum(), 1) for a in (1, 2))
    sureness *= widths < side * (0.5 if span > widest and sureness.sum() <= 2 else widest)
    finest = _SMALLEST_TRIAL * min(block.spacing[1:])
    return sureness, widths, np.maximum(widths, 0.6 * finest), np.sqrt(sizes[1:]), mean
