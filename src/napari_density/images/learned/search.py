"""Letting a network say how objects appear, how wide they are and how far they stand out.

It is shown a lively part of the image in each appearance and at each octave of size. The trial in
which it is sure of the most wins, and the objects that it saw there give the diameter and contrast.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_density.images.block import Block
from napari_density.images.filters import IN_PLANE, blur, box_maximum, curvatures
from napari_density.images.learned.inputs import WIDTH, Grid
from napari_density.images.learned.network import WorkingImage, view_of
from napari_density.images.pieces import find_pieces, largest_of
from napari_density.images.signal import Appearance, signal_of
from napari_density.model.picture import Window
from napari_density.model.units import round_digits
from napari_density.neighbours.threads import map_threads

_SMALLEST_TRIAL = 8  # pixels
_WINDOW = 12, 8  # the side of a trial in diameters, in a plane and in a stack
_THICKNESS = 1.5  # of a trial in a stack, in diameters
_BLOB_PIXELS = 4  # across a blob, where lively parts are sought
_WIDEST = 0.85  # of the image; what is wider is the field of view
_ALIKE = 0.7  # octaves of contrast
_CONTRAST_ROUNDS = 2
_CHANCE = 0.06  # the clarity of noise, where a few of very many peaks look like objects
_SPARSE = 4.0
_SURE = 0.5  # the evidence of half a clear object

Viewer = Callable[[Block, Appearance, float], WorkingImage]


class Sighting(NamedTuple):
    """The objects that a network saw at one size."""

    sureness: np.ndarray
    widths: np.ndarray
    """In the image's unit."""
    contrasts: np.ndarray
    sizes: np.ndarray
    """The widths, but none below the finest trial, which has to stand for all that is smaller."""

    @property
    def clarity(self) -> float:
        """From 0 to 1: how sure it was of the average object."""
        return float(self.sureness.mean()) if len(self.sureness) else 0.0

    def fit(self, diameter: float) -> np.ndarray:
        """How far each counts as a clear object of about this diameter."""
        return self.sureness * np.exp(-2 * np.log(self.sizes / diameter) ** 2)

    def evidence(self, diameter: float) -> float:
        return float(self.fit(diameter).sum())

    def contrast(self) -> float:
        weights = self.sureness * self.widths
        median = np.quantile(self.contrasts, 0.5, weights=weights, method="inverted_cdf")
        return max(float(median), 1e-6)


class Attempt(NamedTuple):
    appearance: Appearance
    diameter: float
    sighting: Sighting
    score: float


def trials(
    blocks: list[Block],
    appearances: Sequence[Appearance],
    diameter: float | None,
    viewer: Viewer = view_of,
) -> list[Attempt]:
    """Each appearance at the given diameter, or at every octave that the blocks can hold."""
    pixel = min(blocks[0].spacing[1:])
    octaves = int(np.log2(max(min(blocks[0].shape[1:]) / _SMALLEST_TRIAL, 1))) + 1
    sizes = [diameter] if diameter else [_SMALLEST_TRIAL * pixel * 2.0**n for n in range(octaves)]
    signals = [signal_of(block, appearances[0]).mean(axis=0) for block in blocks]

    def attempts(size: float) -> list[Attempt]:
        parts = [_pick_liveliest(*pair, size) for pair in zip(blocks, signals, strict=True)]
        part, found = max(parts, key=lambda each: each.liveliness), []
        for appearance in appearances:
            seen = _first_sighting([(part, viewer(part.block, appearance, size))], size)[1]
            found.append(Attempt(appearance, size, seen, seen.evidence(size) * size))
        return found

    return [attempt for some in map_threads(attempts, sizes) for attempt in some]


def pick_best(found: list[Attempt], least_contrast: float = 0.0) -> Attempt | None:
    """None if the network was sure of nothing."""
    sure = [trial for trial in found if trial.sighting.evidence(trial.diameter) >= _SURE]
    sure = [trial for trial in sure if trial.sighting.contrast() > least_contrast]
    sure = [trial for trial in sure if trial.sighting.clarity > _CHANCE]
    return max(sure, key=lambda trial: trial.score, default=None)


def diameter_of(
    blocks: list[Block], winner: Attempt, found: list[Attempt], viewer: Viewer = view_of
) -> float:
    """What the network sees when it looks at about the right size.

    That size comes from the objects that stand out about as the winner's do, in its octave and the
    coarser ones. Finer ones may have seen only the speckles within them.
    """
    usual, widths, weights = winner.sighting.contrast(), [], []
    for trial in found:
        if trial.appearance == winner.appearance and trial.diameter >= winner.diameter:
            seen = trial.sighting
            is_alike = abs(np.log2(np.maximum(seen.contrasts, 1e-9) / usual)) < _ALIKE
            widths.append(seen.widths)
            weights.append(seen.fit(trial.diameter) * is_alike)
    diameter = _typical(np.concatenate(widths), np.concatenate(weights))
    seen = _sighting(_view_parts(blocks, winner.appearance, diameter, viewer), usual)
    diameter = _typical(seen.widths, seen.sureness) if seen.sureness.sum() >= _SURE else diameter
    pixel = min(blocks[0].spacing[1:])
    return round_digits(diameter / pixel, 3) * pixel  # so that rounding errors change no label


def _typical(widths: np.ndarray, weights: np.ndarray) -> float:
    """A geometric mean lies between the sizes of a mixed field, and so serves both."""
    return float(np.exp(np.average(np.log(widths), weights=weights * np.sqrt(widths))))


def settle_contrast(
    blocks: list[Block], appearance: Appearance, diameter: float, viewer: Viewer = view_of
) -> tuple[float, Sighting]:
    """The usual contrast of objects of this diameter, and what was seen at it."""
    viewed = _view_parts(blocks, appearance, diameter, viewer)
    contrast, seen = _first_sighting(viewed, diameter)
    for done in range(_CONTRAST_ROUNDS):
        seen = _sighting(viewed, contrast) if done else seen
        if seen.sureness.sum() < _SURE:
            break
        contrast = seen.contrast()
    return round_digits(contrast, 3), seen


class _LivelyPart(NamedTuple):
    block: Block
    liveliness: float
    usual: float
    highest: float
    """The heights of its blobs."""


_Viewed = tuple[_LivelyPart, WorkingImage]


def _first_sighting(viewed: list[_Viewed], diameter: float) -> tuple[float, Sighting]:
    """A guess of the contrast, and what is seen at it.

    The usual blob is an object in a full field. In a sparse one it is noise, and the highest is.
    """
    usual = max(part.usual for part, _ in viewed)
    highest = max(part.highest for part, _ in viewed)
    guesses = [usual, highest] if highest > _SPARSE * usual else [usual]
    seen = [(guess, _sighting(viewed, guess)) for guess in guesses]
    return max(seen, key=lambda pair: pair[1].evidence(diameter))


def _view_parts(
    blocks: list[Block], appearance: Appearance, diameter: float, viewer: Viewer
) -> list[_Viewed]:
    def view(block: Block) -> _Viewed:
        part = _pick_liveliest(block, signal_of(block, appearance).mean(axis=0), diameter)
        return part, viewer(part.block, appearance, diameter)

    return map_threads(view, blocks)


def _pick_liveliest(block: Block, signal: np.ndarray, diameter: float) -> _LivelyPart:
    """The part with the most blobs of about this size, however bright one of them may be."""
    coarse = Grid(block.cut((slice(None),) * 3), diameter / _BLOB_PIXELS)
    heights = _blob_heights(coarse.working(signal)) * _mark_usable(block, coarse)
    heights *= heights >= box_maximum(heights, _BLOB_PIXELS / 2, IN_PLANE)
    beyond_noise = np.maximum(heights - _quantile(heights, 0.25), 0) ** 2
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
    highest = max(float(heights.max()), 1e-6)
    usual = max(_quantile(heights, 0.85), highest / 100)
    return _LivelyPart(block.cut(window), float(beyond_noise.sum()), usual, highest)


def _blob_heights(planes: np.ndarray) -> np.ndarray:
    """About the height or depth of a blob at its middle, and 0 along edges and slopes."""
    least, most = curvatures(blur(planes, _BLOB_PIXELS / 4, IN_PLANE))
    return 4 * np.maximum(np.maximum(least, -most), 0)


def _quantile(heights: np.ndarray, share: float) -> float:
    """Of those that are more than rounding errors."""
    real = heights[heights > 1e-5]
    return float(np.quantile(real, share)) if len(real) else 0.0


def _mark_usable(block: Block, grid: Grid) -> np.ndarray:
    """The working pixels that lie on usable pixels of the block."""
    on_image = np.zeros(grid.shape, bool)
    on_image[*(slice(sources.max() + 1) for sources, _ in grid.to_image)] = True
    usable = block.usable()
    return on_image if usable is None else on_image & (grid.working(usable) > 0.5)


def _sighting(viewed: list[_Viewed], contrast: float) -> Sighting:
    found = map_threads(lambda pair: _objects_in(*pair, contrast), viewed)
    return Sighting(*map(np.concatenate, zip(*found, strict=True)))


def _objects_in(part: _LivelyPart, view: WorkingImage, contrast: float) -> Sighting:
    """An object is a core of the depth, and is as sure as its peak and its foreground."""
    block, maps, signal = part.block, view.maps(contrast), view.signal.mean(axis=0)
    on_image = _mark_usable(block, view.grid)
    depth = expit(maps.depth) * on_image
    cores, sizes = find_pieces(depth > 0.45)
    own, inside = cores[cores > 0], cores > 0

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(own, values[inside], len(sizes))[1:] / sizes[1:]

    peaks = largest_of(own, depth[inside])[1:]
    sureness = np.clip((peaks - 0.55) / 0.3, 0, 1) ** 2 * mean(expit(maps.foreground)) ** 8
    tops = mean(box_maximum(signal, WIDTH / 2, IN_PLANE))
    contrasts = np.maximum(mean(signal) * 0.9, 0.25 * tops)
    widths = WIDTH * view.grid.pixel * np.exp(mean(maps.width))
    # One wide object that reaches nearly from edge to edge is the field of view.
    is_seen = (maps.foreground > 0) & on_image
    spans = min(
        is_seen.any(axis=(0, a)).sum() / max(on_image.any(axis=(0, a)).sum(), 1) for a in (1, 2)
    )
    widest = 0.5 if spans > _WIDEST and len(widths) <= 2 else _WIDEST
    sureness *= widths < widest * min(np.multiply(block.shape, block.spacing)[1:])
    finest = _SMALLEST_TRIAL * min(block.spacing[1:])
    return Sighting(sureness, widths, contrasts, np.maximum(widths, 0.75 * finest))
