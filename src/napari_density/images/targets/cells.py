"""Whole cells in any light, and by their nuclei where those show."""

from typing import Any, ClassVar

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, pixels_in_ball
from napari_density.images.learned import search
from napari_density.images.learned.network import view_of
from napari_density.images.pieces import claim_cheapest
from napari_density.images.sample import Sample
from napari_density.images.signal import Appearance, appearance_of, fill_range
from napari_density.images.targets.base import (
    NETWORK_OPTIONS,
    SMALLEST,
    DensityTarget,
    Estimate,
    Weighed,
)
from napari_density.images.targets.objects import Objects, settle
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions

_CELL_PER_NUCLEUS = 1.8  # in width; only a start, which the network then corrects
_OUTLINE = 0.001  # the speed across one, over that in a cell's middle


class Cells(DensityTarget):
    """With nuclei, the method clusters those, and each then spreads over its cell's density.

    The pixels of a cell's nucleus hold minus the cell's label.
    """

    noun = "cell"
    usual_peaks = 1.33, 0.8, 1.33
    nuclear_option: ClassVar[str | None] = "nuclei"
    own_options = NETWORK_OPTIONS | {"nuclei", "nucleus_diameter"}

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
            nuclei = self.nuclei_target(options).estimate(sample, _suit_to_nuclei(options)).options
            if not self.is_ready(nuclei):
                return Estimate(options, ("No nuclei were found in their channel.",))
            black, white = nuclei.black, nuclei.white
            ends = (white, black) if nuclei.polarity == "dark" else (black, white)
            options = options.filled(
                nucleus_diameter=nuclei.diameter, channel_levels=[(*ends, nuclei.contrast)]
            )
        blocks = [b.append(self.mark_nuclei(b, options)) for b in sample.holding(options.width)]
        return self.fit(blocks, appearance_of(sample.blocks[0], options), options)

    def fit(self, blocks: list[Block], appearance: Appearance, options: ImageOptions) -> Estimate:
        """With the diameter and the contrast of the cells, once their nuclei are settled."""
        start = options.diameter or _CELL_PER_NUCLEUS * (options.nucleus_diameter or 0)
        if not start and (seen := search.search_octaves(blocks, appearance, "cells")):
            start = seen.diameter()
        return settle(blocks, appearance, options, start, "cells") if start else Estimate(options)

    def nuclei_target(self, options: ImageOptions) -> Objects:
        return Objects()

    def density(self, block: Block, options: ImageOptions) -> PixelDensity:
        if options.nuclei is not None:
            return self.nuclei_target(options).density(block, _suit_to_nuclei(options))
        return self.density_around(np.zeros(block.shape, bool), block, options)

    def density_around(
        self, nuclei: np.ndarray, block: Block, options: ImageOptions
    ) -> PixelDensity:
        """Of the cells, given the mask of their nuclei."""
        view = view_of(block.append(nuclei), appearance_of(block, options), options.width, "cells")
        maps, peak = view.maps(options.contrast or 1.0), self.usual_peak(block, options)
        return PixelDensity.learned(view.grid, maps, options.sensitivity, peak)

    def pick_width(self, options: ImageOptions) -> float:
        return options.width if options.nuclei is None else options.nucleus_diameter or 0.0

    def objects(self, clusters: np.ndarray, weighed: Weighed[PixelDensity]) -> np.ndarray:
        block, options = weighed.block, weighed.options
        if options.nuclei is None:
            return super().objects(clusters, weighed)
        nuclei = self.nuclei_target(options).objects(
            clusters, weighed._replace(options=_suit_to_nuclei(options))
        )
        around = self.density_around(nuclei > 0, block, options).within(block)
        cells = self.grow(nuclei, around, block, options)
        is_large = np.bincount(cells.ravel()) >= pixels_in_ball(options.min_diameter or 0, block)
        return np.where(nuclei > 0, -cells, cells) * is_large[cells]

    def grow(
        self, nuclei: np.ndarray, density: PixelDensity, block: Block, options: ImageOptions
    ) -> np.ndarray:
        """A path from a nucleus is cheap along a cell's middle, and dear across its outline."""
        costs = 1 / (np.square(density.depth**2) + _OUTLINE)
        return claim_cheapest(nuclei, np.where(density.foreground, costs, np.inf), block.spacing)

    def mark_nuclei(self, block: Block, options: ImageOptions) -> np.ndarray:
        if options.nuclei is None:
            return np.zeros(block.shape, bool)
        return self.density(block, options).foreground


def nuclei_of(block: Block, options: ImageOptions, method: Method) -> np.ndarray:
    return Objects().label(block, _suit_to_nuclei(options), method)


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
