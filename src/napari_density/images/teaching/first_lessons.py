"""All that the lessons of release 0.3.0 need to give the labels that they gave.

They read the inner layers of that release's four networks, which are in `learned/first/`, at the
levels that it estimated. Nothing else uses this module, and no number in it may change.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_density.images import signal
from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, find_from_three_sides
from napari_density.images.filters import IN_PLANE, blur, box_maximum, box_minimum, despeckle
from napari_density.images.learned import search
from napari_density.images.learned.grid import Grid
from napari_density.images.learned.inputs import compress, is_flat
from napari_density.images.learned.network import Maps, WorkingImage, run
from napari_density.images.pieces import spread
from napari_density.images.sample import Sample
from napari_density.images.signal import Appearance, appearance_of
from napari_density.images.targets.base import Estimate
from napari_density.images.targets.cells import Cells
from napari_density.images.targets.objects import Objects
from napari_density.images.teaching.features import filter_channels, lay_channels
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Window
from napari_density.model.units import round_digits

FINGERPRINT = "461c1bc7f199"
_WIDTH, _REACH = 16, 32  # working pixels: of an object, and half the side of the opening
_SCALES = 0.7, 1.4, 2.8, 5.6, 11.0


@dataclass(frozen=True)
class _View(WorkingImage):
    hints: np.ndarray
    """Where the image is flat, and for cells the nuclei."""

    def inputs(self, z: int, contrast: float, window: Window) -> np.ndarray:
        planes = self.signal[:, z][:, *window]
        if self.network == "first/stack":
            planes = self.signal[0][:, *window].take(z + np.arange(-3, 4), axis=0, mode="clip")
        return np.concatenate([compress(planes, contrast), self.hints[:, z][:, *window]])


def _view(
    block: Block,
    appearance: Appearance,
    diameter: float,
    nuclei: np.ndarray | None = None,
    grid: Grid | None = None,
) -> _View:
    width = diameter if nuclei is None else diameter / 1.25
    pixel = max(width / _WIDTH, 0.5 * min(block.spacing[1:]))
    grid = grid or Grid(block, pixel, 3 * pixel)
    channels = signal.signal_of(block, appearance)
    flat = grid.working(np.logical_and.reduce(is_flat(channels)))
    flat *= box_maximum(box_maximum(flat, 2, IN_PLANE) < 0.9, _REACH, IN_PLANE)
    planes = [_remove_lighting(grid.working(despeckle(each)), flat) for each in channels]
    hints = [flat, *([] if nuclei is None else [grid.working(nuclei)])]
    network = "stain" if len(channels) > 1 else "stack" if block.shape[0] > 1 else "fluorescence"
    network = network if nuclei is None else "cells"
    return _View(f"first/{network}", grid, np.stack(planes), np.stack(hints))


def _remove_lighting(planes: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """By an opening that keeps within the edges, and is carried on beside dark padding."""
    smooth = blur(planes, 1.0, IN_PLANE)
    floor = box_minimum(smooth, _REACH, IN_PLANE)
    for axis, length in enumerate(floor.shape[1:], 1):
        edge = min(_REACH, (length - 1) // 2)
        floor = floor.take(np.arange(length).clip(edge, length - 1 - edge), axis)
    background = box_maximum(floor, _REACH, IN_PLANE)
    if flat.max() <= 0.99:
        return planes - background
    is_padding = box_maximum(flat, 3, IN_PLANE) > 0.99
    floor = box_minimum(np.where(is_padding, np.inf, smooth), _REACH, IN_PLANE)
    own = np.minimum(box_maximum(floor, _REACH, IN_PLANE), smooth)
    nearby = box_maximum(background, 1.5 * _REACH, IN_PLANE)
    return planes - np.maximum(background, np.minimum(own, nearby))


def _settle_contrast(
    blocks: list[Block], appearance: Appearance, diameter: float, viewer: Callable[[Block], _View]
) -> tuple[float, float]:
    """The objects' usual contrast, and the evidence that there are any."""
    signals = (signal.signal_of(block, appearance).mean(axis=0) for block in blocks)
    parts = [search.pick_busiest(*pair, diameter) for pair in zip(blocks, signals, strict=True)]
    views = [viewer(part.block) for part in parts]

    def sight(contrast: float) -> search.Sighting:
        found = []
        for part, view in zip(parts, views, strict=True):
            maps = view.maps(contrast)
            *cores, mean = search.find_cores(part.block, view.grid, maps, _WIDTH, 0.85)
            grey = view.signal.mean(axis=0)
            tops = mean(box_maximum(grey, _WIDTH / 2, IN_PLANE))
            found.append([*cores, np.maximum(0.9 * mean(grey), 0.25 * tops), tops[:0]])
        return search.Sighting(*map(np.concatenate, zip(*found, strict=True)))

    highest = max(*(float(part.heights.max()) for part in parts), 1e-6)
    usual = max(*(search.height_quantile(part.heights, 0.85) for part in parts), highest / 100)
    tried = [(guess, sight(guess)) for guess in [usual, highest][: 1 + (highest > 4 * usual)]]
    contrast, seen = max(tried, key=lambda pair: pair[1].evidence(diameter))
    evidence = seen.evidence(diameter)
    for is_again in (False, True):
        seen = sight(contrast) if is_again else seen
        if not seen.is_sure:
            break
        contrast = max(seen.quantile(seen.contrasts, 0.5), 1e-6)
    return round_digits(contrast, 3), evidence


class FirstObjects(Objects):
    usual_peaks = 1.0, 0.6, 1.0

    def fit(self, sample: Sample, options: ImageOptions) -> Estimate:
        blocks, tried = sample.holding(options.width), []
        for polarity in [options.polarity] if options.polarity else ["bright", "dark"]:
            look = appearance_of(blocks[0], options.replace(polarity=polarity))
            viewer = partial(_view, appearance=look, diameter=options.width)
            tried.append((*_settle_contrast(blocks, look, options.width, viewer), polarity))
        contrast, _, polarity = max(tried, key=lambda each: each[1])
        return Estimate(options.filled(contrast=contrast, polarity=polarity))

    def see(self, block: Block, options: ImageOptions) -> tuple[Grid, Maps]:
        """What is both wider and far brighter than an object is taken for glare."""
        view = _view(block, appearance_of(block, options), options.width)
        contrast = options.contrast or 1.0
        maps, is_bright = view.maps(contrast), view.signal.mean(axis=0) > 5 * contrast
        is_wide = box_maximum(~is_bright, 0.6 * _WIDTH, IN_PLANE) == 0
        is_glare = is_bright & (box_maximum(is_wide, 2 * _WIDTH, IN_PLANE) > 0)
        return view.grid, maps._replace(foreground=np.where(is_glare, -np.inf, maps.foreground))


class FirstCells(Cells):
    def nuclei_target(self, options: ImageOptions) -> Objects:
        return FirstObjects()

    def fit(self, blocks: list[Block], appearance: Appearance, options: ImageOptions) -> Estimate:
        def viewer(block: Block) -> _View:
            return _view(block, appearance, options.width, block.values[-1])

        contrast, _ = _settle_contrast(blocks, appearance, options.width, viewer)
        return Estimate(options.filled(contrast=contrast))

    def grow(self, nuclei: np.ndarray, density: PixelDensity, *_: object) -> np.ndarray:
        spread(cells := nuclei.copy(), density.foreground, density.depth)
        return cells

    def density_around(
        self, nuclei: np.ndarray, block: Block, options: ImageOptions
    ) -> PixelDensity:
        def find(part: Block) -> PixelDensity:
            view = _view(part, appearance_of(block, options), options.width, part.values[-1])
            maps = view.maps(options.contrast or 1.0)
            return PixelDensity.learned(view.grid, maps, options.sensitivity)

        return find_from_three_sides(block.append(nuclei), 2 * options.width, find)


class FirstFeatures:
    """As `Features`, but of every network in both polarities, and on all the working pixels."""

    def __init__(self, block: Block, options: ImageOptions, nuclei: np.ndarray | None) -> None:
        self.contrast, self.appearance = options.contrast or 1.0, appearance_of(block, options)
        base = _view(block, self.appearance, options.width, nuclei)
        self.views, self.grid = [base], base.grid
        for is_dark in (False, True):
            plain = self.appearance._replace(stain="none", is_dark=is_dark)
            grey = _view(block, plain, options.width, grid=self.grid)
            hints = np.concatenate([grey.hints, 0 * grey.hints])
            both = grey, replace(grey, network="first/cells", hints=hints)
            is_base = plain == self.appearance
            self.views += [view for view in both if not (is_base and view.network == base.network)]
        self.channels = lay_channels(block, options, nuclei, self.grid.working, _WIDTH)

    def of(self, z: int, window: Window, contrasts: list[float]) -> tuple[np.ndarray, np.ndarray]:
        found, usual = [], float(np.take(contrasts, self.appearance.channels).mean())
        for view in self.views:
            inputs = view.inputs(z, self.contrast if view is self.views[0] else usual, window)
            maps, fine, coarse = run(view, inputs, ["maps", "fine", "coarse"])
            found += [maps[:3].clip(-8, 8), fine, coarse.repeat(2, 1).repeat(2, 2)]
        found += filter_channels(self.channels, z, window, contrasts, _SCALES)
        return found[0][:2], np.concatenate(found)
