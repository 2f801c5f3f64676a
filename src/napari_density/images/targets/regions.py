"""Regions of like colour: cluster pixels by place and colour, then merge similar neighbours.

The cost of a merger is the product of three things: how much the two histograms of colour and
texture differ, how strong the edge between them is, and how large the smaller one is.
"""

from math import prod

import numpy as np
from scipy import sparse

from napari_density.images.block import Block
from napari_density.images.filters import blur, despeckle, enlarge, thin
from napari_density.images.pieces import contacts, find_pieces
from napari_density.images.sample import Sample
from napari_density.images.signal import appearance_of, fill_range, normalise, pixel_noise
from napari_density.images.targets.base import OBJECT_OPTIONS, Estimate, Target, Weighed
from napari_density.methods.base import Method
from napari_density.methods.hdbscan import HDBSCAN
from napari_density.methods.lattice import WeightedPixels
from napari_density.methods.mean_shift import MeanShift
from napari_density.methods.mean_shift.on_lattice import joint_mean_shift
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

# Blurs, in diameters.
_DETAIL_BLUR, _TEXTURE_BLUR, _EDGE_BLUR, _TEXTURE_EDGE_BLUR = 0.008, 0.02, 0.02, 0.05
_BINS, _TEXTURE_BINS = 16, 8
_LIGHTNESS, _CHROMA, _ROUGHNESS = (0, 100), (-45, 50), (-1.2, 3)  # the ranges of the histograms
_SMOOTH = 0.3  # less roughness than this is all alike
_CHROMA_WEIGHT = 1.4
_TEXTURE_EDGE_WEIGHT = 20.0
_CLUTTER_POWER = 0.4
_EDGE_POWER, _SIZE_POWER, _CONTACT_POWER = 1.6, 0.4, 0.35
_COST = 5.4
_SLIVER = 1.5  # pixels thick


class Regions(Target["_Colours"]):
    noun = "region"
    own_options = OBJECT_OPTIONS | {"threshold"}
    finds_objects = False

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        """The sizes follow the image's own."""
        block = sample.blocks[0]
        options = fill_range(sample.blocks, options) or options.filled(black=0.0, white=1.0)
        pixels, spacing = prod(sample.image.shape_zyx), sample.image.long_spacing
        side = (pixels * prod(spacing)) ** (1 / len(spacing))
        diameter = options.diameter or side / _REGIONS_ACROSS
        channels = normalise(block, appearance_of(block, options))
        noise = max(pixel_noise([despeckle(channel)], [None]) for channel in channels)
        options = options.filled(diameter=diameter, min_diameter=_SMALLEST * diameter)
        return Estimate(options.filled(threshold=max(_COLOUR_RADIUS, _ABOVE_NOISE * noise)))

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

    def points(self, weighed: Weighed["_Colours"]) -> WeightedPixels:
        density, method = weighed.density, weighed.method
        steps, scale = density.point_steps, density.length_per_colour
        colours = np.stack([thin(despeckle(colour), steps) for colour in density.colours], -1)
        weights = thin(density.usable, steps) * np.float32(prod(steps) * prod(density.steps))
        if method.takes_n_clusters:  # many, for the merging to choose from
            pieces = max(1, int(np.count_nonzero(weights)) // _POINTS_PER_PIECE)
            method = method.filled(n_clusters=pieces)
        return WeightedPixels(weights, density.point_spacing, method, colours * scale)

    def cluster(self, pixels: WeightedPixels) -> np.ndarray:
        method = pixels.method
        if not (isinstance(method, MeanShift) and method.has_lattice_path):
            return pixels.clusters()
        return joint_mean_shift(method, pixels.lattice, pixels.colours, pixels.spacing)

    def objects(self, clusters: np.ndarray, weighed: Weighed["_Colours"]) -> np.ndarray:
        """The regions cover every usable pixel."""
        density, block, options, method = weighed
        if not clusters.any():
            return np.zeros(block.shape, np.int32)
        labels = _fill(clusters, density.point_spacing)
        labels = enlarge(labels, density.colours, density.point_steps)
        if not method.given_n_clusters:
            pieces = find_pieces(labels * density.usable)[0]
            labels = _merge_pieces(pieces, density, options)
            labels = _fill(labels, density.spacing) if labels.any() else labels
        labels = enlarge(labels, density.channels, density.steps)
        usable = block.usable()
        return labels if usable is None else labels * usable


def _fill(labels: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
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
        self.channels = normalise(block, appearance_of(block, options))
        sigma = pixel / 3 if max(self.steps) > 1 else 0.0
        smooth = (blur(channel, sigma, block.spacing) for channel in self.channels)
        colours = np.stack([thin(channel, self.steps) for channel in smooth])
        report()
        self.is_lab = block.is_rgb and len(colours) == 3
        if self.is_lab:
            from skimage.color import rgb2lab

            self.colours = rgb2lab(np.clip(colours, 0, 1), channel_axis=0)
        else:
            self.colours = colours * np.float32(_LAB_RANGE)
        self.usable = thin(block.mark_usable(), self.steps)

        radius = _radius(options, block.spacing)
        step = radius / _STEPS_PER_RADIUS[dimensions]
        self.point_steps = _steps(step, self.spacing, self.usable.shape)
        self.point_spacing = tuple(np.multiply(self.spacing, self.point_steps).tolist())
        tolerance = 4 ** (0.5 - options.sensitivity)
        colour_radius = max(options.threshold or 0, 1e-6) * _LAB_RANGE * tolerance
        self.length_per_colour = radius / colour_radius


def _merge_pieces(pieces: np.ndarray, density: _Colours, options: ImageOptions) -> np.ndarray:
    """The regions that `pieces` merge into, from 1. The colours have a first axis of channels."""
    colours, is_lab, spacing = density.colours, density.is_lab, density.spacing
    diameter = max(options.width, 30 * min(spacing))  # blurs below a pixel would see no edge
    long = [size for size, length in zip(spacing, pieces.shape, strict=True) if length > 1]
    ranges = [_LIGHTNESS, _CHROMA, _CHROMA] if is_lab else [_LIGHTNESS] * len(colours)
    weighted = [c * _CHROMA_WEIGHT if is_lab and k else c for k, c in enumerate(colours)]
    detail = _slope(weighted, _DETAIL_BLUR * diameter, spacing)
    texture = np.log(blur(detail, _TEXTURE_BLUR * diameter, spacing) + np.float32(_SMOOTH))

    flat, count = pieces.ravel(), pieces.max() + 1
    features = zip([*colours, texture], [*ranges, _ROUGHNESS], strict=True)
    histograms = [_histograms(flat, _place_in_bins(*feature, _BINS), count) for feature in features]
    regions = np.column_stack([np.bincount(flat), *histograms])

    before, after = contacts(pieces)
    slope = _slope(weighted, _EDGE_BLUR * diameter, spacing).ravel()
    texture_step = _texture_step(texture, before, after, _TEXTURE_EDGE_BLUR * diameter, spacing)
    strength = (slope[before] + slope[after]) / 2 + _TEXTURE_EDGE_WEIGHT * texture_step
    strength /= (slope.mean() + 0.05) ** _CLUTTER_POWER  # an edge tells more in a calm image
    edges = np.column_stack([np.ones(len(before)), strength])

    usual = prod(options.width / size for size in long)
    ball = np.pi / (6 if len(long) == 3 else 4)
    smallest = ball * prod((options.min_diameter or 0) / size for size in long)
    limit = _COST * 30 ** (1 - 2 * options.splitting)
    region_of = _agglomerate(
        regions, flat[before], flat[after], edges, usual, max(1, len(long)), limit, smallest
    )
    return region_of[pieces]


def _slope(channels: list[np.ndarray], sigma: float, spacing: tuple[float, ...]) -> np.ndarray:
    """The change in colour over one `sigma`, after a blur of that size."""
    squared = np.zeros(channels[0].shape, np.float32)
    for channel in channels:
        smooth = blur(channel, sigma, spacing)
        for axis in np.flatnonzero(np.greater(smooth.shape, 1)):
            squared += np.gradient(smooth, float(spacing[axis] / sigma), axis=axis) ** 2
    return np.sqrt(squared)


def _place_in_bins(values: np.ndarray, limits: tuple[float, float], bins: int) -> np.ndarray:
    low, high = limits
    return np.clip((values - low) / (high - low), 0, 1) * np.float32(bins - 1.001)


def _histograms(labels: np.ndarray, position: np.ndarray, count: int) -> np.ndarray:
    """A row for each label. A value is shared between its two bins, so near ones overlap."""
    upper, lower = np.modf(position.ravel())
    cell, cells = labels.astype(np.intp) * _BINS + lower.astype(np.intp), count * _BINS
    shared = np.bincount(cell, 1 - upper, cells) + np.bincount(cell + 1, upper, cells)
    return shared.reshape(count, _BINS)


def _texture_step(
    texture: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    sigma: float,
    spacing: tuple[float, ...],
) -> np.ndarray:
    """How fast the local histogram of roughness changes across each contact."""
    position, squared = _place_in_bins(texture, _ROUGHNESS, _TEXTURE_BINS), np.zeros(len(before))
    for centre in range(_TEXTURE_BINS):
        share = blur(np.maximum(1 - abs(position - centre), 0), sigma, spacing).ravel()
        squared += (np.sqrt(share[before] + 0.01) - np.sqrt(share[after] + 0.01)) ** 2
    return np.sqrt(squared) * sigma / min(spacing)


def _agglomerate(
    regions: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    edges: np.ndarray,
    usual: float,
    dimensions: int,
    limit: float,
    smallest: float,
) -> np.ndarray:
    """Each region's final number. In each round, those that are each other's best choice merge.

    A region's row is its size and histograms, an edge's its length and summed strength, so the row
    of a union is the sum of rows. Region 0 has no edges, and keeps its number.
    """
    region_of: np.ndarray = np.arange(len(regions), dtype=np.int32)
    while True:
        report()
        apart, count = a != b, len(regions)
        keys = np.minimum(a, b)[apart].astype(np.int64) * count + np.maximum(a, b)[apart]
        keys, same = np.unique(keys, return_inverse=True)
        (a, b), edges = np.divmod(keys, count), _sum_rows(edges[apart], same, len(keys))

        sizes = regions[:, 0]
        shares = (regions[:, 1:] / np.maximum(sizes, 1)[:, None]).astype(np.float32)
        one, other = shares[a], shares[b]
        unlike = ((one - other) ** 2 / (one + other + 1e-9)).sum(axis=1) / (one.shape[1] / _BINS)
        size = sizes[a] * sizes[b] / (sizes[a] + sizes[b])
        cost = (
            (unlike + 1e-3)
            * (edges[:, 1] / edges[:, 0] + 1e-3) ** _EDGE_POWER
            * (size / usual) ** (_SIZE_POWER * 2 / dimensions)
            * (size ** (1 - 1 / dimensions) / edges[:, 0]) ** _CONTACT_POWER
        )
        allowed = np.flatnonzero(cost < limit)
        if not len(allowed):
            # A sliver along an edge has that edge on both sides, so no merger of it is cheap.
            sliver = _SLIVER * edges[:, 0] * (smallest > 0)
            allowed = np.flatnonzero(np.minimum(sizes[a], sizes[b]) < np.maximum(smallest, sliver))
        if not len(allowed):
            return region_of
        allowed = allowed[np.argsort(cost[allowed], kind="stable")]
        rank, best = np.arange(len(allowed)), np.full(count, len(allowed))
        np.minimum.at(best, a[allowed], rank)
        np.minimum.at(best, b[allowed], rank)
        mutual = allowed[(best[a[allowed]] == rank) & (best[b[allowed]] == rank)]
        root = np.arange(count)
        root[b[mutual]] = a[mutual]
        target = (np.cumsum(root == np.arange(count), dtype=np.int32) - 1)[root]
        regions = _sum_rows(regions, target, count - len(mutual))
        region_of, a, b = target[region_of], target[a], target[b]


def _sum_rows(rows: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    members = (np.ones(len(rows)), group, np.arange(len(rows) + 1))
    return sparse.csc_array(members, shape=(groups, len(rows))) @ rows
