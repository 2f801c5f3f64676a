"""Regions of like colour: cluster pixels by place and colour, then merge similar neighbours."""

from math import prod

import numpy as np

from napari_density.images.estimates import with_range
from napari_density.images.filters import blurred
from napari_density.images.pieces import connected_pieces, renumbered
from napari_density.images.pixels import WeightedPixels
from napari_density.images.sample import Block
from napari_density.images.signal import normalised
from napari_density.methods.base import Method
from napari_density.methods.lattice import cluster_lattice
from napari_density.methods.scale import Scale
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture
from napari_density.model.progress import stage
from napari_density.neighbours.lattice import lattice_count, nearest_sites

_REGIONS_ACROSS = 4
_RADIUS = 0.08  # of a neighbourhood, in diameters
_COLOUR_RADIUS = 8.0  # the difference in Lab that counts as much
_STEPS_PER_RADIUS = 3.2
_FULLNESS = 0.15
_SMALLEST = 0.25
_LAB_RANGE = 100


def estimate_regions(blocks: list[Block], given: ImageOptions, picture: Picture) -> ImageOptions:
    """The options with their levels set, and with sizes that follow the picture's own."""
    options = with_range(blocks, given) or given.filled(black=0.0, white=1.0)
    pixels, spacing = prod(picture.shape_zyx), picture.long_spacing
    diameter = options.diameter or (pixels * prod(spacing)) ** (1 / len(spacing)) / _REGIONS_ACROSS
    return options.filled(diameter=diameter, min_diameter=_SMALLEST * diameter)


def method_for_regions(method: Method, options: ImageOptions, spacing: tuple[float, ...]) -> Method:
    """The method with its unset parameters suited to regions. `spacing` is of the long axes."""
    radius = _radius(options, spacing)
    count = max(1.0, _FULLNESS * lattice_count(radius, spacing))
    lenient = {"min_density": 0.0} if "min_density" in dict(method) else {}
    return method.filled(**lenient).at_scale(Scale(radius, count, count))


def _radius(options: ImageOptions, spacing: tuple[float, ...]) -> float:
    assert options.diameter
    return max(_RADIUS * options.diameter, 2 * min(spacing))


def _steps(block: Block, options: ImageOptions) -> list[int]:
    radius = _radius(options, block.spacing)
    return [
        int(np.clip(round(radius / size / _STEPS_PER_RADIUS), 1, length))
        for size, length in zip(block.spacing, block.shape, strict=True)
    ]


def _colours(block: Block, options: ImageOptions) -> np.ndarray:
    channels = normalised(block, options).astype(np.float32)
    if block.is_rgb and len(channels) == 3:
        from skimage.color import rgb2lab

        return rgb2lab(np.clip(channels, 0, 1), channel_axis=0)
    return channels * _LAB_RANGE


def weigh(block: Block, options: ImageOptions, method: Method) -> WeightedPixels:
    steps = _steps(block, options)
    spacing = tuple(size * step for size, step in zip(block.spacing, steps, strict=True))
    thin = tuple(slice(step // 2, None, step) for step in steps)
    colours = np.stack(
        [blurred(c, min(spacing[1:]) / 3, block.spacing)[thin] for c in _colours(block, options)],
        -1,
    )
    usable = block.usable()
    weights = np.ones(colours.shape[:3], np.float32) * prod(steps)
    if usable is not None:
        weights *= usable[thin]
    return WeightedPixels(
        weights, spacing, method, colours * (_radius(options, block.spacing) / _COLOUR_RADIUS)
    )


def label_regions(block: Block, options: ImageOptions, method: Method) -> np.ndarray:
    pixels = weigh(block, options, method)
    with stage("Clustering pixels", 0.1, 0.7):
        clusters = cluster_lattice(method, pixels.lattice, pixels.spacing, pixels.colours)
    labels = np.zeros(block.shape, np.int32)
    labels[tuple(slice(step // 2, None, step) for step in _steps(block, options))] = clusters
    labels = labels.ravel()[nearest_sites(labels > 0, block.spacing)[1]]
    usable = block.usable()
    labels = connected_pieces(labels if usable is None else labels * usable)
    return renumbered(labels, np.ones(labels.max() + 1, bool))
