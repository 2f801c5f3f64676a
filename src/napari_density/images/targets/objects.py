"""Nuclei and other blobs, fluorescent or stained: by a network, or by a plain threshold."""

import numpy as np

from napari_density.images import signal
from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, find_from_three_sides, pixels_in_ball
from napari_density.images.filters import blur, depth_in
from napari_density.images.learned import search
from napari_density.images.learned.grid import Grid
from napari_density.images.learned.inputs import Seek
from napari_density.images.learned.network import Maps, view_of
from napari_density.images.pieces import find_pieces, largest_of
from napari_density.images.sample import Sample
from napari_density.images.signal import Appearance
from napari_density.images.targets.base import (
    NETWORK_OPTIONS,
    SMALLEST,
    DensityTarget,
    Estimate,
    Weighed,
)
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.units import round_digits

_COLOURED = 0.05  # of the range from black to white
_FEWEST_LEVELS = 32  # in the range of an 8-bit image; in fewer, colours are those of compression


class Objects(DensityTarget):
    noun = "object"
    nuclear_option = "channel"
    own_options = NETWORK_OPTIONS | {"stain", "threshold"}

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        has_colours = sample.image.is_rgb and options.channel is None
        if options.stain not in (None, "none") and not has_colours:
            raise InputError(
                f"The stain {options.stain} is unmixed from all three colours of an RGB image. "
                "Use such an image with no channel chosen, or set the stain to none."
            )
        ranged = signal.fill_range(sample.holding(options.width), options)
        return self.fit(sample, ranged) if ranged else Estimate(options)

    def fit(self, sample: Sample, options: ImageOptions) -> Estimate:
        """With the look, the diameter and the contrast of the objects."""
        blocks = sample.holding(options.width)
        appearance, diameter, seen = _first_appearance(blocks, options), options.diameter, None
        cells = 0.0  # the chance that the objects are whole cells
        if not diameter:
            seek: Seek = "anything" if appearance.is_dark is None else "bright"
            seen = search.search_octaves(blocks, appearance, seek)
            diameter = seen.diameter() if seen else None
        elif appearance.is_dark is None:
            seen = search.look_at(blocks, appearance, diameter, "anything")
        if seen and appearance.is_dark is None:
            cells, bright, _ = seen.vote().tolist()
            if cells > 0.5 and options.stain is options.threshold is None:
                return Estimate(options.replace(find="cells"))
            is_dark = (bright > 0.5) == (appearance.stain == "any")  # a dense stain is dark
            appearance = appearance._replace(
                stain=options.stain or (appearance.stain if is_dark else "none"), is_dark=is_dark
            )
        chosen = options.filled(
            stain=appearance.stain, polarity="dark" if appearance.is_dark else "bright"
        )
        if options.threshold is not None:
            return _settle_threshold(blocks, chosen.filled(diameter=diameter))
        if not diameter:
            return Estimate(options)
        appearance = signal.appearance_of(blocks[0], chosen)
        found = settle(sample.holding(diameter), appearance, chosen, diameter, "bright")
        # The glowing middle of a cell is as clear as a nucleus, so a close vote is a doubt too.
        return found._replace(clarity=min(found.clarity, abs(1 - 2 * cells)))

    def density(self, block: Block, options: ImageOptions) -> PixelDensity:
        if options.threshold is not None:
            return _weigh_foreground(block, options)

        peak = self.usual_peak(block, options)

        def find(part: Block) -> PixelDensity:
            return PixelDensity.learned(*self.see(part, options), options.sensitivity, peak)

        if options.stain == "any":
            return find_from_three_sides(block, 2 * options.width, find)
        return find(block)

    def see(self, block: Block, options: ImageOptions) -> tuple[Grid, Maps]:
        """The network's answer."""
        view = view_of(block, signal.appearance_of(block, options), options.width, "bright")
        return view.grid, view.maps(options.contrast or 1.0)

    def objects(self, clusters: np.ndarray, weighed: Weighed[PixelDensity]) -> np.ndarray:
        density, block, options, method = weighed
        if options.threshold is None:
            return super().objects(clusters, weighed)
        # The method only parts what touches. A piece in which it finds no core is an object too.
        lenient = options.replace(sensitivity=1.0)
        labels = super().objects(clusters, weighed._replace(options=lenient))
        if method.given_n_clusters:
            return labels
        rest, sizes = find_pieces(density.within(block).foreground & (labels == 0))
        is_large = sizes >= pixels_in_ball(options.min_diameter or 0, block)
        return np.where(rest > 0, (rest + labels.max()) * is_large[rest], labels)


def settle(
    blocks: list[Block], appearance: Appearance, options: ImageOptions, diameter: float, seek: Seek
) -> Estimate:
    """With the diameter and the contrast of what the network sees at about this diameter."""
    if not options.diameter:
        seen, pixel = search.look_at(blocks, appearance, diameter, seek), min(blocks[0].spacing[1:])
        diameter = seen.diameter() if seen.is_sure else diameter
        diameter = round_digits(diameter / pixel, 3) * pixel  # so that rounding changes no label
    options = options.filled(diameter=diameter, min_diameter=SMALLEST * diameter)
    if options.contrast and options.polarity:
        return Estimate(options)
    seen = search.look_at(blocks, appearance, diameter, seek)
    contrast = round_digits(seen.quantile(seen.contrasts, 0.3), 3) if seen.is_sure else 1.0
    polarity = "dark" if seen.vote()[2] > 0.5 else "bright"
    options = options.filled(contrast=contrast, polarity=polarity)
    return Estimate(options, (), search.clarity_of(seen.sureness, seen.spans))


def _first_appearance(blocks: list[Block], options: ImageOptions) -> Appearance:
    """A colour image is taken for a stained one, until its objects turn out to be bright."""
    given = signal.appearance_of(blocks[0], options)
    if options.stain not in (None, "none"):
        return given._replace(is_dark=options.polarity != "bright")
    is_pale = blocks[0].values.dtype == np.uint8 and given.white - given.black < _FEWEST_LEVELS
    may_be_stained = options.stain is None and options.polarity != "bright" and not is_pale
    if may_be_stained and blocks[0].is_rgb and len(given.channels) == 3:
        usable = [block.usable() for block in blocks]
        colours = [signal.pool_values([b.values[c] for b in blocks], usable) for c in range(3)]
        spread = np.ptp(np.array(colours, float), axis=0).max(initial=0)
        if spread > _COLOURED * (given.white - given.black):
            return given._replace(stain="any")
    return given


def _settle_threshold(blocks: list[Block], options: ImageOptions) -> Estimate:
    """The options made ready, with the threshold as a pixel value, and that in words."""
    appearance, level = signal.appearance_of(blocks[0], options), options.threshold or 0.0
    words = f"whose optical density of {options.stain} is above {level:.6g}"
    if options.stain in ("none", "any"):
        if options.threshold_is_share or (0 < level < 1 and all(map(_is_whole, blocks))):
            share = 1 - level if appearance.is_dark else level
            level = appearance.black + share * (appearance.white - appearance.black)
        words = f"{'below' if appearance.is_dark else 'above'} {level:.6g}"
    options = options.replace(threshold=level)
    if not options.diameter:  # the network saw nothing, but the threshold has the last word
        depth = max(float(_distance(_foreground(block, options), block).max()) for block in blocks)
        options = options.replace(diameter=2 * max(depth, *blocks[0].spacing[1:]))
    notes = (f"Objects are the pixels {words}.",)
    return Estimate(options.filled(contrast=1.0, min_diameter=0.0), notes)


def _is_whole(block: Block) -> bool:
    return block.values.dtype.kind != "f" or not np.any(np.modf(block.values)[0] ** 2 > 0)


def _weigh_foreground(block: Block, options: ImageOptions) -> PixelDensity:
    """The depth is the distance to the outline, over the greatest in its piece, or a radius."""
    inside = _foreground(block, options)
    distance = _distance(inside, block)
    distance = blur(distance, options.width / 32, block.spacing) * inside
    pieces = find_pieces(inside)[0]
    deepest = np.minimum(largest_of(pieces.ravel(), distance.ravel()), options.width / 2)
    return PixelDensity(inside, distance / np.maximum(deepest, 1e-9)[pieces])


def _foreground(block: Block, options: ImageOptions) -> np.ndarray:
    """The threshold is a pixel value, but for one stain an optical density."""
    appearance, level = signal.appearance_of(block, options), options.threshold or 0.0
    if options.stain in ("none", "any"):
        appearance = appearance._replace(stain="none")
        black, white = appearance.black, appearance.white
        level = (white - level if appearance.is_dark else level - black) / (white - black)
    return signal.signal_of(block, appearance)[0] > np.float32(level) + np.float32(2e-7)


def _distance(inside: np.ndarray, block: Block) -> np.ndarray:
    longest = float(np.multiply(block.shape, block.spacing).max())
    return np.minimum(depth_in(inside, block.spacing), np.float32(longest))
