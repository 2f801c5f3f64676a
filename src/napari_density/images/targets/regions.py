"""Regions of like colour: cluster pixels by place and colour, then merge similar neighbours."""

from math import prod

import numpy as np

from napari_density.images.block import Block
from napari_density.images.filters import blurred, despeckled
from napari_density.images.noise import pixel_noise
from napari_density.images.pieces import connected_pieces
from napari_density.images.pixels import WeightedPixels
from napari_density.images.region_merging import merged
from napari_density.images.resampling import enlarged, thinned
from napari_density.images.sample import Sample
from napari_density.images.signal import appearance_of, normalised, with_range
from napari_density.images.targets.base import OBJECT_OPTIONS, Estimate, Target
from napari_density.methods.base import Method
from napari_density.methods.hdbscan import HDBSCAN
from napari_density.methods.mean_shift import MeanShift
from napari_density.methods.mean_shift.on_colours import joint_mean_shift
from napari_density.methods.scale import Scale
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import report
from napari_density.neighbours.lattice import lattice_count, nearest_sites

_REGIONS_ACROSS = 4
_WORKING_DIAMETER = {2: 100, 3: 30}  # pixels, by dimension; wider regions are found on fewer
_RADIUS = 0.08  # of a neighbourhood, in diameters
_STEPS_PER_RADIUS = {2: 3.2, 3: 2.0}
_COLOUR_RADIUS, _ABOVE_NOISE = 0.08, 3.0
_LINK = 1.6  # steps
_POINTS_PER_PIECE = 40
_FULLNESS = 0.1
_SMALLEST = 0.2
_LAB_RANGE = 100


class Regions(Target["_Colours"]):
    noun = "region"
    own_options = OBJECT_OPTIONS | {"threshold"}
    finds_objects = False

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        """The sizes follow the image's own."""
        block = sample.blocks[0]
        options = with_range(sample.blocks, options) or options.filled(black=0.0, white=1.0)
        pixels, spacing = prod(sample.image.shape_zyx), sample.image.long_spacing
        side = (pixels * prod(spacing)) ** (1 / len(spacing))
        diameter = options.diameter or side / _REGIONS_ACROSS
        channels = normalised(block, appearance_of(block, options))
        noise = max(pixel_noise([despeckled(channel)], [None]) for channel in channels)
        threshold = max(_COLOUR_RADIUS, _ABOVE_NOISE * noise)
        return Estimate(
            options.filled(
                diameter=diameter, min_diameter=_SMALLEST * diameter, threshold=threshold
            )
        )

    def is_ready(self, options: ImageOptions) -> bool:
        return True

    def why_whole(self, options: ImageOptions, method: Method) -> str:
        return "Regions cannot be found tile by tile, since each is merged as a whole."

    def choose(
        self, sample: Sample, options: ImageOptions, method: Method
    ) -> tuple[ImageOptions, Method]:
        spacing = sample.image.long_spacing
        radius = _radius(options, spacing)
        count = max(1.0, _FULLNESS * lattice_count(radius, spacing))
        scale = Scale(radius, count, count)
        if method.count_parameter and not method.takes_n_clusters:
            # Links leak through the least gap in an edge, so these must cut far finer.
            scale = Scale(radius * _LINK / _STEPS_PER_RADIUS[max(2, len(spacing))], 1, count / 2)
        if isinstance(method, HDBSCAN):
            method = method.filled(selection="leaf")
        return options, method.without_density_floor().at_scale(scale)

    def density(self, block: Block, options: ImageOptions) -> "_Colours":
        """Every pixel weighs the same, and what is dense is a colour at a place."""
        return _Colours(block, options)

    def points(
        self, density: "_Colours", block: Block, options: ImageOptions, method: Method
    ) -> WeightedPixels:
        return density.points(method)

    def cluster(self, pixels: WeightedPixels) -> np.ndarray:
        method = pixels.method
        if not (isinstance(method, MeanShift) and method.has_lattice_path):
            return pixels.clusters()
        return joint_mean_shift(method.peak_rules, pixels.lattice, pixels.colours, pixels.spacing)

    def objects(
        self,
        clusters: np.ndarray,
        density: "_Colours",
        block: Block,
        options: ImageOptions,
        method: Method,
    ) -> np.ndarray:
        """The regions cover every usable pixel."""
        if not clusters.any():
            return np.zeros(block.shape, np.int32)
        labels = _filled(clusters, density.point_spacing)
        labels = enlarged(labels, density.colours, density.point_steps)
        if not method.given_n_clusters:
            pieces = connected_pieces(labels * density.usable)[0]
            labels = merged(pieces, density.colours, density.is_lab, density.spacing, options)
            labels = _filled(labels, density.spacing) if labels.any() else labels
        labels = enlarged(labels, density.channels, density.steps)
        usable = block.usable()
        return labels if usable is None else labels * usable


def _filled(labels: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Each pixel with the nearest label."""
    return labels.ravel()[nearest_sites(labels > 0, spacing)[1]]


def _radius(options: ImageOptions, spacing: tuple[float, ...]) -> float:
    return max(_RADIUS * options.width, 2 * min(spacing))


def _steps(length: float, spacing: tuple[float, ...], shape: tuple[int, ...]) -> list[int]:
    pairs = zip(spacing, shape, strict=True)
    return [int(np.clip(round(length / size), 1, max(1, n // 2))) for size, n in pairs]


class _Colours:
    """A block's colours, in Lab or as values from 0 to 100, on as many pixels as regions need."""

    def __init__(self, block: Block, options: ImageOptions) -> None:
        dimensions = 3 if block.shape[0] > 1 else 2
        pixel = options.width / _WORKING_DIAMETER[dimensions]
        self.steps = _steps(pixel, block.spacing, block.shape)
        self.spacing = tuple(np.multiply(block.spacing, self.steps))
        self.channels = normalised(block, appearance_of(block, options))
        blur = pixel / 3 if max(self.steps) > 1 else 0.0
        colours = np.stack(
            [
                thinned(blurred(channel, blur, block.spacing), self.steps)
                for channel in self.channels
            ]
        )
        report()
        self.is_lab = block.is_rgb and len(colours) == 3
        if self.is_lab:
            from skimage.color import rgb2lab

            self.colours = rgb2lab(np.clip(colours, 0, 1), channel_axis=0)
        else:
            self.colours = colours * np.float32(_LAB_RANGE)
        usable = block.usable()
        everywhere = np.ones(colours.shape[1:], bool)
        self.usable = everywhere if usable is None else thinned(usable, self.steps)

        radius = _radius(options, block.spacing)
        step = radius / _STEPS_PER_RADIUS[dimensions]
        self.point_steps = _steps(step, self.spacing, self.usable.shape)
        self.point_spacing = tuple(np.multiply(self.spacing, self.point_steps).tolist())
        colour_radius = (
            max(options.threshold or 0, 1e-6) * _LAB_RANGE * 4 ** (0.5 - options.sensitivity)
        )
        self.length_per_colour = radius / colour_radius

    def points(self, method: Method) -> WeightedPixels:
        steps = self.point_steps
        colours = np.stack([thinned(despeckled(colour), steps) for colour in self.colours], -1)
        weights = thinned(self.usable, steps) * np.float32(prod(steps) * prod(self.steps))
        if method.takes_n_clusters:  # many, for the merging to choose from
            pieces = max(1, int(np.count_nonzero(weights)) // _POINTS_PER_PIECE)
            method = method.filled(n_clusters=pieces)
        return WeightedPixels(weights, self.point_spacing, method, colours * self.length_per_colour)
