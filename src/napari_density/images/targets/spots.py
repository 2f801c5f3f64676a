"""Foci and FISH spots, against the noise and the texture around them."""

import numpy as np
from scipy.special import expit

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity
from napari_density.images.learned.inputs import SPOT_CONTRAST, WIDTH, Grid, divide_by_local_noise
from napari_density.images.learned.network import WorkingImage
from napari_density.images.pieces import find_pieces
from napari_density.images.sample import Sample
from napari_density.images.signal import appearance_of, fill_range, signal_of
from napari_density.images.targets.base import OBJECT_OPTIONS, DensityTarget, Estimate
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import middle_window
from napari_density.model.units import round_digits

_USUAL, _WIDEST = 4, 9  # pixels; an image of wider spots is reduced
_REDUCTION = 3  # from one scale at which spots are looked for to the next
_STRAYS = 2  # so few wide spots may be bumps on the objects' outlines
_ACROSS_OBJECT = 4  # spots, at the least
_GLANCE = 9, 256, 256  # the pixels from which the diameter is taken
_MARGIN = 80  # working pixels: those that give the local noise, and those that the network sees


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
        return Estimate(options.replace(diameter=diameter))

    def margin(self, options: ImageOptions, method: Method, spacing: tuple[float, ...]) -> float:
        pixel, between_planes = _working_pixel(options.width, spacing)
        return max(_MARGIN * pixel, 8 * between_planes)

    def density(self, block: Block, options: ImageOptions) -> PixelDensity:
        view = _view(block, options)
        maps = view.maps(SPOT_CONTRAST)
        found = PixelDensity.learned(view.grid, maps.foreground, maps.depth, options.sensitivity)
        # Noise has a million chances to pass for a spot, so a peak must be surer than an object's.
        return found._replace(depth=found.depth**2)


def _diameter(blocks: list[Block], options: ImageOptions) -> float:
    """Of the spots in the middle of each block, at the scale at which the most are seen.

    Wide ones are looked for only within objects of a known size, which would else pass for spots.
    """
    pixel = min(blocks[0].spacing[1:])
    widest = (options.nucleus_diameter or 0) / _ACROSS_OBJECT / pixel
    sides = np.multiply(_GLANCE, (1, _REDUCTION, _REDUCTION) if widest > _WIDEST else 1)
    blocks = [block.cut(middle_window(block.shape, sides)) for block in blocks]
    count, widths = _spots_seen(blocks, options, 1, 0, np.inf)
    diameter, reduction = min(np.median(widths or _USUAL), _WIDEST), 1
    while _WIDEST * reduction < widest:
        narrowest, reduction = _WIDEST * reduction, _REDUCTION * reduction
        wider, widths = _spots_seen(blocks, options, reduction, narrowest, widest)
        if wider > max(count, _STRAYS):
            count, diameter = wider, np.median(widths)
    return pixel * round_digits(float(diameter), 2)


def _spots_seen(
    blocks: list[Block], options: ImageOptions, reduction: int, narrowest: float, widest: float
) -> tuple[int, list[float]]:
    """The number of sure spots within a range of widths, and the width at each of their pixels."""
    count, widths = 0, []
    options = options.replace(diameter=_USUAL * reduction * min(blocks[0].spacing[1:]))
    for block in blocks:
        maps = _view(block, options).maps(SPOT_CONTRAST)
        width = reduction * WIDTH * np.exp(maps.width)
        is_sure = (expit(maps.depth) > 0.7) & (width > narrowest) & (width <= widest)
        count += len(find_pieces(is_sure)[1]) - 1
        widths += width[is_sure].tolist()
    return count, widths


def _working_pixel(diameter: float, spacing: tuple[float, ...]) -> tuple[float, float]:
    """Its size within a plane, and across planes, where a lens blurs most."""
    pixel = min(spacing[1:])
    pixel = pixel if diameter <= _WIDEST * pixel else diameter / _USUAL
    return pixel, max(spacing[0], pixel)


def _view(block: Block, options: ImageOptions) -> WorkingImage:
    grid = Grid(block, *_working_pixel(options.width, block.spacing))
    signal = signal_of(block, appearance_of(block, options))[0]
    detail = divide_by_local_noise(grid.working(signal))[None]
    return WorkingImage("spots", grid, detail, detail[:0])
