"""The one or two things that outweigh all others: a clump, a fibre or a speck of dust."""

from typing import NamedTuple

import numpy as np

from napari_density.images.filters import blurred, box_maximum, depth_in
from napari_density.images.pieces import connected_pieces, largest_of, looked_up
from napari_density.images.resampling import thinned
from napari_density.images.sample import Block
from napari_density.images.signal import normalised, pooled
from napari_density.images.thresholds import otsu
from napari_density.model.image_options import ImageOptions

_STEPS = 1, 2, 2  # every other row and column is enough
_MOST_GIANTS, _FEWEST_OTHERS = 2, 4
_OUTWEIGHING = 0.4  # the giants' share of the weight of all that stands out
_LARGEST = 0.3  # of the sample; more is the picture's subject
_BRIGHTER, _WIDER, _MANY = 4.0, 2.5, 40  # a giant is so much of either, or outweighs so many
_ALIKE = 2.0  # times as bright, at most
_OTHERS_SIZE = 0.15  # of the giants' size; less is the debris around a true object
_BACKGROUND = 35  # the closest values that hold this percentage; more than any giant covers
_CLEAR, _VERY_CLEAR = 3.0, 6.0  # times their span
_SPECK = 4  # pixels
_GLOW, _GLOW_PIXELS = 0.25, 2  # how far a giant shines: as a share of its depth, and at least


class Giants(NamedTuple):
    blocks: list[Block]
    """The sample with them left blank."""
    width: float
    """0 unless they are as bright as the other objects, and so may be of their kind."""


class _Things(NamedTuple):
    """The pieces that stand out in a sample. Their numbers run on from block to block."""

    labels: list[np.ndarray]
    sizes: np.ndarray
    heights: np.ndarray
    clearness: np.ndarray
    """The height over the background's span; 0 for a speck."""

    def largest(self, values: list[np.ndarray]) -> np.ndarray:
        """Each piece's largest value."""
        return largest_of(np.concatenate(self.labels, None), np.concatenate(values, None))


def find_giants(blocks: list[Block], options: ImageOptions) -> Giants | None:
    """None if there are no giants, or no other objects to go by."""
    views, usable = _coarse(blocks, options)
    if not (pixels := sum(map(np.count_nonzero, usable))):
        return None
    things = _things(views, usable)
    weights = things.sizes * things.heights**2
    least = _OUTWEIGHING * weights.sum()
    giants = np.argsort(-weights, kind="stable")[:_MOST_GIANTS]
    giants = giants[weights[giants] > least / _MOST_GIANTS]
    size = things.sizes[giants].sum()
    if weights[giants].sum() <= least or size > _LARGEST * pixels:
        return None

    spacing = tuple(np.multiply(blocks[0].spacing, _STEPS).tolist())
    is_giant = np.isin(np.arange(len(weights)), giants)
    areas = [looked_up(is_giant, labels) > 0 for labels in things.labels]
    depth = max(depth_in(area, spacing).max() for area in areas)
    glow = max(_GLOW * depth, _GLOW_PIXELS * max(spacing[1:]))
    areas = [box_maximum(area, glow, spacing) > 0 for area in areas]
    rest = [allowed & ~area for allowed, area in zip(usable, areas, strict=True)]
    if not any(allowed.any() for allowed in rest):
        return None
    others = _things(views, rest)
    is_halo = others.largest([box_maximum(area, max(spacing[1:]), spacing) for area in areas]) > 0
    clear = (others.clearness > _CLEAR) & ~is_halo
    if clear.sum() < _FEWEST_OTHERS or others.sizes[clear].sum() < _OTHERS_SIZE * size:
        return None
    depths = others.largest([depth_in(labels > 0, spacing) for labels in others.labels])[clear]
    brighter = things.heights[giants].max() / np.median(others.heights[clear])
    wider = depth / np.average(depths, weights=depths)
    if brighter < _BRIGHTER and wider < _WIDER and clear.sum() < _MANY:
        return None
    if brighter > _BRIGHTER and np.median(others.clearness[clear]) < _VERY_CLEAR:
        return None  # the mottled background of one true object
    blanked = [_blanked(block, area) for block, area in zip(blocks, areas, strict=True)]
    return Giants(blanked, 2 * float(depth) if brighter < _ALIKE else 0.0)


def count_clear_things(blocks: list[Block], options: ImageOptions) -> int:
    """How many separate things stand well clear of the background's texture."""
    views, usable = _coarse(blocks, options)
    return int(np.sum(_things(views, usable).clearness > _CLEAR)) if any(map(np.any, usable)) else 0


def _coarse(blocks: list[Block], options: ImageOptions) -> tuple[list[np.ndarray], ...]:
    """The brightness of the pixels that are looked at, and which of them are usable."""
    views, usable = [], []
    for block in blocks:
        grey = normalised(block, options).mean(axis=0)
        views.append(thinned(blurred(grey, max(block.spacing[1:]), block.spacing), _STEPS))
        allowed = block.usable()
        usable.append(thinned(np.ones(block.shape, bool) if allowed is None else allowed, _STEPS))
    return views, usable


def _background(values: np.ndarray) -> np.ndarray:
    """The ends of the narrowest span that holds a good part of the values."""
    steps = np.sort(values)[np.arange(100) * len(values) // 100]
    first = np.argmin(steps[_BACKGROUND:] - steps[:-_BACKGROUND])
    return steps[[first, first + _BACKGROUND]]


def _blanked(block: Block, coarse: np.ndarray) -> Block:
    _, height, width = block.shape
    return block.without(coarse.repeat(_STEPS[1], 1).repeat(_STEPS[2], 2)[:, :height, :width])


def _things(views: list[np.ndarray], usable: list[np.ndarray]) -> _Things:
    """What is much brighter or much darker than the background."""
    background = _background(pooled(views, usable))
    heights = [abs(view - background.mean()) for view in views]
    split = otsu(pooled(heights, usable))
    labels, sizes, totals, count = [], [np.zeros(1)], [np.zeros(1)], 0
    for height, allowed in zip(heights, usable, strict=True):
        above = (height > split) & allowed
        pieces, pixels = connected_pieces(above)
        sizes.append(pixels[1:])
        totals.append(np.bincount(pieces[above], height[above])[1:].astype(float))
        labels.append(pieces + count * above)
        count += len(pixels) - 1
    size = np.concatenate(sizes)
    mean = np.concatenate(totals) / np.maximum(size, 1)
    return _Things(labels, size, mean, mean * (size >= _SPECK) / (float(np.ptp(background)) + 1e-9))
