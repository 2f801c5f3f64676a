"""Foci and FISH spots, against the noise and the texture around them."""

from dataclasses import dataclass

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity
from napari_density.images.learned import inputs, search
from napari_density.images.learned.grid import Grid
from napari_density.images.learned.network import Maps, WorkingImage
from napari_density.images.pieces import find_pieces, largest_of
from napari_density.images.sample import Sample
from napari_density.images.signal import appearance_of, fill_range, signal_of
from napari_density.images.targets.base import OBJECT_OPTIONS, DensityTarget, Estimate
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Window, middle_window
from napari_density.model.units import round_digits

_USUAL, _WIDEST = 4, 9  # pixels; an image of wider spots is reduced
_STRAYS = 2  # so few wide spots may be bumps on the objects' outlines
_ACROSS_OBJECT, _ACROSS_IMAGE = 4, 8  # spots, at the least
_GLANCE = 9, 256, 256  # the working pixels from which the diameter is taken
_MARGIN = 64  # working pixels: those that give the local noise, and those that the network sees
_SURE, _SURE_SPOT = 0.7, 0.1  # the depth of a clear spot, and the sureness that this gives it


class Spots(DensityTarget):
    """No level is taken from the whole image, so a cell's count is free of all that is far away."""

    noun = "spot"
    may_divide = False
    own_options = OBJECT_OPTIONS | {"polarity", "smoothing"}

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        if (ranged := fill_range(sample.blocks, options)) is None:
            return Estimate(options)
        options = ranged.filled(polarity="bright", stain="none", contrast=1.0, min_diameter=0.0)
        diameter = options.diameter or _diameter(sample.blocks, options)
        pixel = _working_pixel(diameter, sample.blocks[0].spacing)
        sureness, *_, spans = _glance(sample.blocks, options, pixel, 0)
        return Estimate(options.replace(diameter=diameter), (), search.clarity_of(sureness, spans))

    def margin(self, options: ImageOptions, method: Method, spacing: tuple[float, ...]) -> float:
        pixel = 2 * _working_pixel(options.width, spacing)
        return max(_MARGIN * pixel, 8 * spacing[0])

    def density(self, block: Block, options: ImageOptions) -> PixelDensity:
        """Spots that are too wide for the network are found on pixels twice as large. A few
        narrow spots look like one wide one there, so that counts only if it holds none."""
        pixel, found = _working_pixel(options.width, block.spacing), []
        for size, narrowest in ((pixel, 0), (2 * pixel, _WIDEST / 2)):
            grid, maps = _see(block, options, size, narrowest)
            own = PixelDensity.learned(grid, maps, options.sensitivity)
            # Noise has a million chances to pass for a spot, so a peak must be very sure.
            found.append(own._replace(depth=own.depth**2))
        narrow, wide = found
        pieces = find_pieces(wide.foreground)[0]
        is_new = largest_of(pieces.ravel(), narrow.depth.ravel()) < _SURE**2
        added = wide.foreground & is_new[pieces]
        depth = np.maximum(narrow.depth, added * wide.depth)
        return PixelDensity(narrow.foreground | added, depth, usual_peak=1.06)


def _diameter(blocks: list[Block], options: ImageOptions) -> float:
    """Of the spots in the middle of each block, in the octave of size that has the most.

    Within objects of a known size they are far narrower than those.
    """
    finest = pixel = min(blocks[0].spacing[1:])
    field = min(np.multiply(blocks[0].shape, blocks[0].spacing)[1:]) / _ACROSS_IMAGE
    widest = (options.nucleus_diameter or 0) / _ACROSS_OBJECT or field
    sureness, widths, *_ = _glance(blocks, options, pixel, 0)
    best = np.minimum(widths[sureness > _SURE_SPOT], _WIDEST * pixel)
    while _WIDEST * pixel < widest:
        pixel *= 2
        sureness, widths, *_ = _glance(blocks, options, pixel, _WIDEST / 2)
        widths = widths[(sureness > _SURE_SPOT) & (widths <= min(_WIDEST * pixel, widest))]
        best = widths if len(widths) > max(len(best), _STRAYS) else best
    return finest * round_digits(float(np.median(best)) / finest if len(best) else _USUAL, 2)


def _glance(
    blocks: list[Block], options: ImageOptions, pixel: float, narrowest: float
) -> np.ndarray:
    """The rows that `find_cores` gives, for the spots in the blocks' middles."""
    found = []
    for block in blocks:
        sides = np.multiply(_GLANCE, (1, *[round(pixel / min(block.spacing[1:]))] * 2))
        middle = block.cut(middle_window(block.shape, sides))
        found.append(search.find_cores(middle, *_see(middle, options, pixel, narrowest))[:4])
    return np.hstack(found)


def _working_pixel(diameter: float, spacing: tuple[float, ...]) -> float:
    pixel = min(spacing[1:])
    return pixel if diameter <= _WIDEST * pixel else diameter / _USUAL


@dataclass(frozen=True)
class _SpotView(WorkingImage):
    def inputs(self, z: int, contrast: float, window: Window) -> np.ndarray:
        return inputs.assemble_spots(self.signal[0][:, *window], z, contrast)


def _see(block: Block, options: ImageOptions, pixel: float, narrowest: float) -> tuple[Grid, Maps]:
    """The network's answer, less the spots that are under so many working pixels wide."""
    grid = Grid(block, pixel, max(block.spacing[0], pixel))  # a lens blurs most across planes
    signal = signal_of(block, appearance_of(block, options))[0]
    detail = inputs.divide_by_local_noise(grid.working(signal))[None]
    maps = _SpotView("spots", grid, detail).maps(inputs.SPOT_CONTRAST)
    is_narrow = inputs.WIDTH * np.exp(maps.width) < narrowest
    return grid, maps._replace(depth=np.where(is_narrow, -np.inf, maps.depth))
