"""Whole cells, by their cytoplasm or their membranes, and by their nuclei where those show."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, find_from_three_sides, pixels_in_ball
from napari_density.images.learned import search
from napari_density.images.learned.network import WorkingImage, view_of
from napari_density.images.pieces import spread
from napari_density.images.sample import Sample
from napari_density.images.signal import Appearance, appearance_of, fill_range
from napari_density.images.targets.base import (
    OBJECT_OPTIONS,
    SMALLEST,
    DensityTarget,
    Estimate,
    Weighed,
)
from napari_density.images.targets.objects import Objects
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions

_NUCLEI = Objects()
_CELL_PER_NUCLEUS = 1.8  # in width; only a start, which the network then corrects


class Cells(DensityTarget):
    """With nuclei, the method clusters those, and each then spreads over its cell's density.

    The pixels of a cell's nucleus hold minus the cell's label.
    """

    noun = "cell"
    nuclear_option: ClassVar[str | None] = "nuclei"
    own_options = OBJECT_OPTIONS | {
        "nuclei",
        "nucleus_diameter",
        "polarity",
        "smoothing",
        "contrast",
    }

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        is_alone = options.channel is None and sample.image.n_channels == 1
        if options.nuclei is not None and (options.channel == options.nuclei or is_alone):
            raise InputError(
                "The cells and their nuclei need a channel each. Choose the cytoplasm or the "
                "membranes as the channel, or leave the nuclei unset."
            )
        if (ranged := fill_range(sample.blocks, options)) is None:
            return Estimate(options)
        options = ranged.replace(stain="none")
        if options.nuclei is not None:
            nuclei = _NUCLEI.estimate(sample, _suit_to_nuclei(options)).options
            if not _NUCLEI.is_ready(nuclei):
                return Estimate(options, ("No nuclei were found in their channel.",))
            black, white = nuclei.black, nuclei.white
            ends = (white, black) if nuclei.polarity == "dark" else (black, white)
            options = options.filled(
                nucleus_diameter=nuclei.diameter,
                polarity=nuclei.polarity,
                channel_levels=[(*ends, nuclei.contrast)],
            )
        blocks = [_append_nuclei(block, options) for block in sample.holding(options.width)]
        given = appearance_of(sample.blocks[0], options)
        start = options.diameter or _CELL_PER_NUCLEUS * (options.nucleus_diameter or 0) or None
        if not (options.diameter and options.polarity):
            sides = [given.is_dark] if options.polarity else [False, True]
            appearances = [given._replace(is_dark=side) for side in sides]
            tried = search.trials(blocks, appearances, start, _view)
            if winner := search.pick_best(tried):
                given = winner.appearance
                start = options.diameter or search.diameter_of(blocks, winner, tried, _view)
        if not start:
            return Estimate(options)
        contrast = options.contrast or search.settle_contrast(blocks, given, start, _view)[0]
        polarity = "dark" if given.is_dark else "bright"
        options = options.filled(diameter=start, min_diameter=SMALLEST * start)
        return Estimate(options.filled(contrast=contrast, polarity=polarity))

    def density(self, block: Block, options: ImageOptions) -> PixelDensity:
        if options.nuclei is not None:
            return _NUCLEI.density(block, _suit_to_nuclei(options))
        return self.density_around(np.zeros(block.shape, bool), block, options)

    def density_around(
        self, nuclei: np.ndarray, block: Block, options: ImageOptions
    ) -> PixelDensity:
        """Of the cells, given the mask of their nuclei."""
        appearance = appearance_of(block, options)

        def find(part: Block) -> PixelDensity:
            view = _view(part, appearance, options.width)
            maps = view.maps(options.contrast or 1.0)
            return PixelDensity.learned(view.grid, maps.foreground, maps.depth, options.sensitivity)

        return find_from_three_sides(_append_nuclei(block, options, nuclei), options.width, find)

    def pick_width(self, options: ImageOptions) -> float:
        return options.width if options.nuclei is None else options.nucleus_diameter or 0.0

    def objects(self, clusters: np.ndarray, weighed: Weighed[PixelDensity]) -> np.ndarray:
        block, options = weighed.block, weighed.options
        if options.nuclei is None:
            return super().objects(clusters, weighed)
        nuclei = _NUCLEI.objects(clusters, weighed._replace(options=_suit_to_nuclei(options)))
        cells = grown(nuclei, self.density_around(nuclei > 0, block, options).within(block))
        is_large = np.bincount(cells.ravel()) >= pixels_in_ball(options.min_diameter or 0, block)
        return np.where(nuclei > 0, -cells, cells) * is_large[cells]


def nuclei_of(block: Block, options: ImageOptions, method: Method) -> np.ndarray:
    return _NUCLEI.label(block, _suit_to_nuclei(options), method)


def grown(nuclei: np.ndarray, density: PixelDensity) -> np.ndarray:
    """Each nucleus spread over its cell."""
    cells = nuclei.copy()
    spread(cells, density.foreground, density.depth)
    return cells


def _suit_to_nuclei(options: ImageOptions) -> ImageOptions:
    """The options with which `objects` finds the same nuclei."""
    diameter = options.nucleus_diameter
    levels: dict[str, Any] = {}
    if options.channel_levels:
        background, objects, contrast = options.channel_levels[0]
        black, white = sorted([background, objects])
        polarity = "bright" if objects > background else "dark"
        levels = {"black": black, "white": white, "contrast": contrast, "polarity": polarity}
    return ImageOptions(
        channel=options.nuclei,
        diameter=diameter,
        min_diameter=diameter and SMALLEST * diameter,
        sensitivity=options.sensitivity,
        splitting=options.splitting,
        stain="none",
        **levels,
    )


def _append_nuclei(block: Block, options: ImageOptions, mask: np.ndarray | None = None) -> Block:
    """With the mask of the nuclei as a last channel, so that it is cut and rotated along."""
    if mask is None and options.nuclei is not None:
        mask = _NUCLEI.density(block, _suit_to_nuclei(options)).foreground
    mask = np.zeros(block.shape, bool) if mask is None else mask
    return replace(block, values=np.concatenate([block.values, mask[None]]))


def _view(block: Block, appearance: Appearance, diameter: float) -> WorkingImage:
    return view_of(block, appearance, diameter, block.values[-1])
