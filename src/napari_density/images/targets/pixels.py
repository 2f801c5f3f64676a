"""Every pixel as a row of its position and colour, and the method's own labels of those rows."""

from collections.abc import Sequence
from math import pi, prod

import numpy as np

from napari_density.images import signal
from napari_density.images.block import Block
from napari_density.images.filters import blur
from napari_density.images.sample import Sample
from napari_density.images.targets.base import Estimate, Target, Weighed
from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.lattice import WeightedPixels
from napari_density.methods.mean_shift import MeanShift
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import aside, report
from napari_density.model.units import round_digits
from napari_density.neighbours.lattice import GAUSSIAN_REACH, lattice_count
from napari_density.neighbours.threads import map_threads
from napari_density.running.plan import counts_for_share

_NEIGHBOURS = 85  # pixels in a neighbourhood, which in a plane has a radius of 5.2
_ACROSS_PLANES = 1.2  # the least radius, in the longest side of a voxel
_CORE_SHARE = 0.4  # of a neighbourhood; under half, so that a pixel beside an edge can be core
_SMALLEST, _LARGEST_SMALLEST = 3, 0.05  # a cluster, in neighbourhoods and of all pixels
_CLASS_SHARE = 0.01  # of all pixels, in a neighbourhood by colour alone
_MOST_COUNTED = 2000, 200  # there: in up to three colours, and in more, where few rows are equal
_STEPS_PER_RADIUS = 4.5  # not whole, so that no pair lies at exactly the radius
_SMOOTHING = 0.8  # pixels
_RANGE = 100  # of a channel, as of Lab's lightness
_LEAST_RANGE = 20  # deviations of its noise, so that an empty channel has little say
_CAUTION = 0.85  # of the counts, so that a valley among drawn colours is one among all
_FOR_PEAKS = 1.5  # of that radius: peaks of colour stay apart after their flanks have met
_EXPLAINS_NOTHING = 0.1  # added, so that a blank image is one cluster and not scraps of its noise
_AS_GOOD = 0.97  # of the best score
_TRIED_PIXELS, _TRIED_COLOURS = 3 * 520**2, 20_000

Levels = list[tuple[float, float, float]]


class Pixels(Target[np.ndarray]):
    """Its density is the block's colours, with the axes Z, Y, X and a last one of coordinates."""

    noun = "cluster"
    own_options = frozenset({"colour_radius", "position", "smoothing"})
    finds_objects = False
    labels_rows = True

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        spacing = sample.image.long_spacing
        ball = (2, pi, 4 * pi / 3)[len(spacing) - 1]
        radius = (_NEIGHBOURS * prod(spacing) / ball) ** (1 / len(spacing))
        names = sample.image.channel_names if options.channel is None else ()
        levels = _order_levels(options, names) or _estimate_levels(sample, options)
        return Estimate(
            options.replace(channel_levels=levels, level_names=names).filled(
                diameter=2 * round_digits(max(radius, _ACROSS_PLANES * max(spacing))),
                smoothing=_SMOOTHING * min(spacing) * options.position,
            )
        )

    def choose(
        self, sample: Sample, options: ImageOptions, method: Method
    ) -> tuple[ImageOptions, Method]:
        """Trials of DBSCAN give the colour radius, and the number of clusters where one is due."""
        lacks_number = method.takes_n_clusters and not method.given_n_clusters
        if options.colour_radius is None or lacks_number:
            judge = method if isinstance(method, DBSCAN) else DBSCAN(border="nearest")
            wider = _FOR_PEAKS if isinstance(method, MeanShift) and not options.position else 1
            with aside():
                trials = _Trials(self, sample, options, judge)
                radius = options.colour_radius or round_digits(wider * trials.find_radius())
                options = options.replace(colour_radius=radius)
                if lacks_number:
                    method = method.replace(n_clusters=trials.count_clusters(radius))
        return options, method.at_pixel_scale(_choose_scale(method, sample, options))

    def why_whole(self, options: ImageOptions, method: Method) -> str | None:
        if not options.position:
            return "Classes of colour cannot be found tile by tile, since each spans the image."
        if not isinstance(method, DBSCAN):
            return f"{method.title} cannot cluster pixels tile by tile. Only DBSCAN can."
        return None

    def link_length(self, options: ImageOptions, method: Method) -> float:
        return _choose_radius(method, options)

    def margin(self, options: ImageOptions, method: Method, spacing: tuple[float, ...]) -> float:
        """To a pixel's core neighbour, on to that one's neighbours, and on to their blur."""
        blur = GAUSSIAN_REACH * (options.smoothing or 0) + min(spacing)
        return 2 * _choose_radius(method, options) + blur

    def density(self, block: Block, options: ImageOptions) -> np.ndarray:
        channels, levels = signal.used_channels(block, options), options.channel_levels or ()
        if len(levels) != len(channels):
            raise InputError(
                f"The settings hold the levels of {len(levels)} channels, and this image has "
                f"{len(channels)}. Reuse only their sizes, or choose the same channels."
            )
        planes = [
            signal.normalise(block, signal.Appearance((channel,), black, white))[0]
            for channel, (black, white, _) in zip(channels, levels, strict=True)
        ]
        is_rgb = _is_rgb(block, options)
        colours = _convert_to_lab(planes) if is_rgb else [plane * _RANGE for plane in planes]
        smooth = [blur(plane, options.smoothing or 0, block.spacing) for plane in colours]
        return np.moveaxis(np.array(smooth), 0, -1)

    def points(self, weighed: Weighed[np.ndarray]) -> WeightedPixels:
        density, block, options, method = weighed
        weights = block.mark_usable().astype(np.float32)
        radius = np.float64(_choose_radius(method, options))
        colours = density * (radius / (options.colour_radius or 1))
        if options.position:
            return WeightedPixels(weights, block.spacing, method, colours)
        step = radius / _STEPS_PER_RADIUS  # equal rows are one point, so rounding saves much work
        return WeightedPixels(weights, (), method, np.round(colours / step) * step)

    def cluster(self, pixels: WeightedPixels) -> np.ndarray:
        """The labels of DBSCAN's core pixels are negative, since only those join two tiles."""
        if not (isinstance(pixels.method, DBSCAN) and pixels.spacing):
            return pixels.clusters()
        labels, core = pixels.method.label_colours(pixels.lattice, pixels.spacing, pixels.colours)
        return np.where(core, -labels, labels)


def _is_rgb(block: Block, options: ImageOptions) -> bool:
    return block.is_rgb and options.channel is None


def _convert_to_lab(planes: list[np.ndarray]) -> np.ndarray:
    """In double precision, so that the rounding is the same in any tile."""
    from skimage.color import rgb2lab

    rgb = np.stack(planes, -1).reshape(-1, 3)
    parts = np.array_split(rgb, 1 + len(rgb) // 2**14)  # each stays in the cache
    lab = map_threads(lambda part: rgb2lab(part.astype(float)).T.astype(np.float32), parts)
    return np.hstack(lab).reshape(3, *planes[0].shape)


def _order_levels(options: ImageOptions, names: Sequence[str]) -> Levels:
    """Saved levels follow their channels' names, and their order where the names are others."""
    levels, saved = list(options.channel_levels or ()), list(options.level_names or ())
    if levels and names and sorted(saved) == sorted(names):
        return [levels[saved.index(name)] for name in names]
    if any(name in saved and saved.index(name) != at for at, name in enumerate(names)):
        raise InputError(
            f"The settings hold the levels of {', '.join(saved)}, and this image has "
            f"{', '.join(names)}. Reuse only their sizes, or choose the same channels."
        )
    return levels


def _estimate_levels(sample: Sample, options: ImageOptions) -> Levels:
    """The values that count as black and as white in each channel. RGB shares them."""
    blocks = sample.blocks
    channels, kind = signal.used_channels(blocks[0], options), blocks[0].values.dtype
    if _is_rgb(blocks[0], options):
        white = 255.0 if kind == np.uint8 else (signal.value_range(blocks, channels) or (0, 1))[1]
        ranges = [(0.0, max(white, 1.0))] * 3
    else:
        ranges = [_estimate_range(blocks, channel) for channel in channels]
    return [(*signal.override_range(found, options), 1.0) for found in ranges]


def _estimate_range(blocks: list[Block], channel: int) -> tuple[float, float]:
    if (ends := signal.value_range(blocks, [channel])) is None:
        return 0.0, 1.0
    planes = [signal.normalise(block, signal.Appearance((channel,), *ends))[0] for block in blocks]
    noise = signal.pixel_noise(planes, [block.usable() for block in blocks])
    return ends[0], ends[0] + (ends[1] - ends[0]) * max(1.0, _LEAST_RANGE * noise)


def _choose_radius(method: Method, options: ImageOptions) -> float:
    """The length that one colour radius stands for."""
    own = method.own_radius
    return own / method.radius_share if own else options.width / 2


def _count_usable(sample: Sample) -> float:
    """In one frame."""
    shares = [block.mark_usable().mean() for block in sample.blocks]
    return float(np.mean(shares)) * prod(sample.image.shape_zyx)


def _choose_scale(method: Method, sample: Sample, options: ImageOptions) -> Scale:
    pixels, radius = _count_usable(sample), _choose_radius(method, options)
    if not options.position:
        smallest = max(2.0, _CLASS_SHARE * pixels)
        most = _MOST_COUNTED[len(options.channel_levels or ()) > 3]
        return Scale(radius, min(smallest, most), smallest, on_background=True)
    spacing = sample.image.long_spacing
    if not method.own_radius:
        radius = round_digits(radius * method.pixel_breadth ** (1 / len(spacing)))
    held = min(lattice_count(radius, spacing) / method.pixel_breadth, pixels)
    smallest = min(_SMALLEST * held, _LARGEST_SMALLEST * pixels)
    return Scale(radius, max(1.0, _CORE_SHARE * held), smallest, on_background=True)


class _Trials:
    """A method on a sample of the image, at one colour radius after another."""

    def __init__(
        self, target: Pixels, sample: Sample, options: ImageOptions, method: Method
    ) -> None:
        self.target, self.options = target, options
        self.scale = _choose_scale(method, sample, options)
        blocks = [_cut_middle(b, _TRIED_PIXELS / len(sample.blocks)) for b in sample.blocks]
        self.parts = [(target.density(block, options), block) for block in blocks]
        self.step = _estimate_step(self.parts)
        self.colours = np.concatenate([own[block.mark_usable()] for own, block in self.parts])
        if not options.position:  # a line of colours drawn at random will do
            drawn = np.random.default_rng(0).permutation(len(self.colours))[:_TRIED_COLOURS]
            self.colours = self.colours[drawn]
            line = Block(np.zeros((1, 1, 1, len(drawn))), blocks[0].spacing, None, False)
            self.parts = [(self.colours[None, None], line)]
        self.variance = self.colours.var(axis=0, dtype=float).sum() if len(self.colours) else 0.0
        self.share = len(self.colours) / max(_count_usable(sample), 1)
        """Of the pixels of one frame."""
        self.method = method.at_pixel_scale(self.scale)
        if not options.position:
            thinned = counts_for_share(self.method, _CAUTION * self.share)
            self.method = self.method.replace(**thinned)

    def label(self, colour_radius: float) -> np.ndarray:
        """Of each of `colours`. No two parts share a cluster."""
        report()
        options, found, count = self.options.replace(colour_radius=colour_radius), [], 0
        for colours, block in self.parts:
            labels = self.target.points(Weighed(colours, block, options, self.method)).clusters()
            found.append(np.where(labels > 0, labels + count, 0)[block.mark_usable()])
            count += labels.max(initial=0)
        return np.concatenate(found)

    def score(self, colour_radius: float) -> float:
        """The clustered share of the pixels, times the share of colour variance explained.

        Both grow with the radius, until a cluster swallows neighbours of another colour.
        """
        labels = self.label(colour_radius)
        sizes = np.bincount(labels)
        sums = np.array([np.bincount(labels, colour) for colour in self.colours.T])
        offsets = sums / np.maximum(sizes, 1) - sums.sum(axis=1, keepdims=True) / len(labels)
        explained = np.sum(offsets[:, 1:] ** 2 * sizes[1:]) / len(labels) / self.variance
        return float((explained + _EXPLAINS_NOTHING) * np.mean(labels > 0))

    def find_radius(self) -> float:
        """The smallest that scores about as well as any, sought in half octaves and then closer."""
        if not self.variance > 0:
            return 1.0
        widest = float(np.linalg.norm(np.ptp(self.colours, axis=0)))
        least = max(self.step, min(widest / _RANGE, 1))  # a few bright pixels may widen the range
        scores = {0.0: self.score(least)}
        while scores[last := max(scores)] >= max(scores.values()) / 2 and least * 2**last < widest:
            scores[last + 0.5] = self.score(least * 2 ** (last + 0.5))
        for step in (0.25, 0.125):
            best = max(scores, key=scores.__getitem__)
            for octaves in {max(0.0, best - step), best + step} - scores.keys():
                scores[octaves] = self.score(least * 2**octaves)
        enough = _AS_GOOD * max(scores.values())
        return least * 2 ** min(at for at, score in scores.items() if score >= enough)

    def count_clusters(self, colour_radius: float) -> int:
        """Those worth reporting, in one frame."""
        sizes = np.bincount(self.label(colour_radius))[1:]
        if not self.options.position:  # each class is in the sample, only smaller
            return max(1, int(np.sum(sizes >= self.scale.smallest * self.share)))
        return max(1, round(np.sum(sizes >= self.scale.smallest) / (self.share or 1)))


def _cut_middle(block: Block, pixels: float) -> Block:
    long = sum(length > 1 for length in block.shape) or 1
    share = min(1.0, pixels / prod(block.shape)) ** (1 / long)
    margins = [int(length * (1 - share) / 2) for length in block.shape]
    return block.cut(tuple(slice(m, n - m) for m, n in zip(margins, block.shape, strict=True)))


def _estimate_step(parts: list[tuple[np.ndarray, Block]]) -> float:
    """The median difference between pixels side by side, in the colour where that is largest.

    A smaller radius would part pixels by their noise, or by their whole-number values.
    """
    steps = []
    for colours, block in parts:
        usable = block.mark_usable()[:, ::3]
        steps.append(abs(np.diff(colours[:, ::3], axis=2))[usable[..., 1:] & usable[..., :-1]])
    pooled = np.concatenate(steps)
    return 1.1 * float(np.median(pooled, axis=0).max()) if len(pooled) else 0.0
