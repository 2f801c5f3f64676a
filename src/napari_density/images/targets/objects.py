"""Nuclei and other blobs, fluorescent or stained: by a network, or by a plain threshold."""

import numpy as np

from napari_density.images import signal
from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, find_from_three_sides, pixels_in_ball
from napari_density.images.filters import IN_PLANE, blur, box_maximum, depth_in
from napari_density.images.learned import search
from napari_density.images.learned.inputs import WIDTH
from napari_density.images.learned.network import WorkingImage, view_of
from napari_density.images.pieces import find_pieces, largest_of
from napari_density.images.sample import Sample
from napari_density.images.targets.base import (
    OBJECT_OPTIONS,
    SMALLEST,
    DensityTarget,
    Estimate,
    Weighed,
)
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions

_COLOURED = 0.05  # of the range from black to white
# Below this clarity an image is unlike those the network knows; tissue and stacks are less clear.
_FAMILIAR, _FAMILIAR_IN_TISSUE = 0.36, 0.1
_ARTEFACT = 4.0  # grey levels
PEAK_IN_STACK = 0.6  # the faces of a stack cut the middle off many objects
_GLARE = 5.0  # times the usual contrast
_FEWEST_CELLS = 5


class Objects(DensityTarget):
    noun = "object"
    nuclear_option = "channel"
    own_options = OBJECT_OPTIONS | {"stain", "polarity", "smoothing", "contrast", "threshold"}

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        has_colours = sample.image.is_rgb and options.channel is None
        if options.stain not in (None, "none") and not has_colours:
            raise InputError(
                f"The stain {options.stain} is unmixed from all three colours of an RGB image. "
                "Use such an image with no channel chosen, or set the stain to none."
            )
        blocks = sample.holding(options.width)
        if (ranged := signal.fill_range(blocks, options)) is None:
            return Estimate(options)
        options, tried = ranged, []
        appearances = _appearances(blocks, options)
        appearance, diameter = appearances[0], options.diameter
        if len(appearances) > 1 or not diameter:
            tried = search.trials(blocks, appearances, diameter)
            if winner := search.pick_best(tried, _rounding(blocks[0], appearance)):
                appearance = winner.appearance
                if not diameter:
                    diameter = search.diameter_of(sample.holding(winner.diameter), winner, tried)
        polarity = "dark" if appearance.is_dark else "bright"
        chosen = options.filled(stain=appearance.stain, polarity=polarity, diameter=diameter)
        if options.threshold is not None:
            return _settle_threshold(blocks, chosen)
        if not diameter:
            return Estimate(options, _advice(blocks, appearance, None))
        chosen = chosen.filled(min_diameter=SMALLEST * diameter)
        if options.contrast:
            return Estimate(chosen)
        contrast, seen = search.settle_contrast(sample.holding(diameter), appearance, diameter)
        notes = _advice(blocks, appearance, seen) if tried else ()
        is_unclear = seen.clarity < _FAMILIAR_IN_TISSUE
        return Estimate(chosen.replace(contrast=contrast), notes, is_unclear)

    def density(self, block: Block, options: ImageOptions) -> PixelDensity:
        if options.threshold is not None:
            return _weigh_foreground(block, options)

        def find(part: Block) -> PixelDensity:
            view = view_of(part, signal.appearance_of(part, options), options.width)
            maps = view.maps(options.contrast or 1.0)
            is_glare = _is_glare(view, options.contrast or 1.0)
            foreground = np.where(is_glare, -np.inf, maps.foreground)
            found = PixelDensity.learned(view.grid, foreground, maps.depth, options.sensitivity)
            return found._replace(usual_peak=PEAK_IN_STACK) if view.network == "stack" else found

        if options.stain == "any":
            return find_from_three_sides(block, options.width, find)
        return find(block)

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


def _is_glare(view: WorkingImage, contrast: float) -> np.ndarray:
    """What is both wider and far brighter than an object, such as the surround of a well."""
    is_bright = view.signal.mean(axis=0) > _GLARE * contrast
    if not is_bright.any():
        return is_bright
    is_wide = box_maximum(~is_bright, 0.6 * WIDTH, IN_PLANE) == 0
    return is_bright & (box_maximum(is_wide, 2 * WIDTH, IN_PLANE) > 0)


def _appearances(blocks: list[Block], options: ImageOptions) -> list[signal.Appearance]:
    """Those that the options leave open. In a colour image, dark objects are stained."""
    given = signal.appearance_of(blocks[0], options)
    if options.stain not in (None, "none"):
        return [given._replace(is_dark=options.polarity != "bright")]
    sides = [options.polarity == "dark"] if options.polarity else [False, True]
    found = [given._replace(is_dark=side) for side in sides]
    if options.stain is None and blocks[0].is_rgb and len(given.channels) == 3:
        usable = [block.usable() for block in blocks]
        colours = [
            signal.pool_values([block.values[c] for block in blocks], usable) for c in range(3)
        ]
        spread = np.ptp(np.array(colours, float), axis=0).max(initial=0)
        if spread > _COLOURED * (given.white - given.black):
            return [each._replace(stain="any") if each.is_dark else each for each in found]
    return found


def _rounding(block: Block, appearance: signal.Appearance) -> float:
    """The contrast of the blocks that compression leaves in an 8-bit image. A mask has none."""
    if block.values.dtype != np.uint8 or appearance.black <= 1:
        return 0.0
    return _ARTEFACT / (appearance.white - appearance.black)


def _view_as_cells(block: Block, appearance: signal.Appearance, diameter: float) -> WorkingImage:
    return view_of(block, appearance, diameter, np.zeros(block.shape, bool))


def _advice(
    blocks: list[Block], appearance: signal.Appearance, seen: search.Sighting | None
) -> tuple[str, ...]:
    """What to try, if the network was unsure of what it saw, or saw nothing."""
    clarity, is_stain = seen.clarity if seen else 0.0, appearance.stain != "none"
    if clarity >= (_FAMILIAR_IN_TISSUE if is_stain or blocks[0].shape[0] > 1 else _FAMILIAR):
        return ()
    sides = [appearance._replace(stain="none", is_dark=side) for side in (False, True)]
    tried = search.trials(blocks, sides, None, _view_as_cells)
    cells = search.pick_best(tried, _rounding(blocks[0], appearance))
    if (
        cells
        and not is_stain
        and cells.sighting.clarity > max(clarity, _FAMILIAR_IN_TISSUE)
        and cells.sighting.evidence(cells.diameter) >= _FEWEST_CELLS
    ):
        return ('This looks like whole cells, not like nuclei. Try find="cells", or teach it.',)
    if seen or cells:
        return ("This looks like nothing that the network knows. Teach it with a few examples.",)
    return ()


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
    summits = np.minimum(largest_of(pieces.ravel(), distance.ravel()), options.width / 2)
    return PixelDensity(inside, distance / np.maximum(summits, 1e-9)[pieces])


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
