"""Nuclei and other blobs, fluorescent or stained."""

import numpy as np

from napari_density.images import thresholding
from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, from_three_sides
from napari_density.images.filters import IN_PLANE, box_maximum
from napari_density.images.learned import search
from napari_density.images.learned.inputs import WIDTH
from napari_density.images.learned.network import WorkingImage, view_of
from napari_density.images.sample import Sample
from napari_density.images.signal import Appearance, appearance_of, pooled, with_range
from napari_density.images.targets.base import OBJECT_OPTIONS, SMALLEST, DensityTarget, Estimate
from napari_density.methods.base import Method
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
        if options.stain not in (None, "none") and not (
            sample.image.is_rgb and options.channel is None
        ):
            raise InputError(
                f"The stain {options.stain} is unmixed from all three colours of an RGB image. "
                "Use such an image with no channel chosen, or set the stain to none."
            )
        blocks = sample.holding(options.width)
        if (ranged := with_range(blocks, options)) is None:
            return Estimate(options)
        options, tried = ranged, []
        appearances = _appearances(blocks, options)
        appearance, diameter = appearances[0], options.diameter
        if len(appearances) > 1 or not diameter:
            tried = search.trials(blocks, appearances, diameter)
            if winner := search.best(tried, _rounding(blocks[0], appearance)):
                appearance = winner.appearance
                diameter = diameter or search.diameter_of(
                    sample.holding(winner.diameter), winner, tried
                )
        polarity = "dark" if appearance.is_dark else "bright"
        chosen = options.filled(stain=appearance.stain, polarity=polarity, diameter=diameter)
        if options.threshold is not None:
            return Estimate(*thresholding.estimate(blocks, chosen))
        if not diameter:
            return Estimate(options, _advice(blocks, appearance, None))
        chosen = chosen.filled(min_diameter=SMALLEST * diameter)
        if options.contrast:
            return Estimate(chosen)
        contrast, seen = search.settled(sample.holding(diameter), appearance, diameter)
        notes = _advice(blocks, appearance, seen) if tried else ()
        is_unclear = seen.clarity < _FAMILIAR_IN_TISSUE
        return Estimate(chosen.replace(contrast=contrast), notes, is_unclear)

    def density(self, block: Block, options: ImageOptions) -> PixelDensity:
        if options.threshold is not None:
            return thresholding.density(block, options)

        def find(part: Block) -> PixelDensity:
            view = view_of(part, appearance_of(part, options), options.width)
            maps = view.maps(options.contrast or 1.0)
            is_glare = _is_glare(view, options.contrast or 1.0)
            foreground = np.where(is_glare, -np.inf, maps.foreground)
            found = PixelDensity.learned(view.grid, foreground, maps.depth, options.sensitivity)
            return found._replace(usual_peak=PEAK_IN_STACK) if view.network == "stack" else found

        return (
            from_three_sides(block, options.width, find) if options.stain == "any" else find(block)
        )

    def objects(
        self,
        clusters: np.ndarray,
        density: PixelDensity,
        block: Block,
        options: ImageOptions,
        method: Method,
    ) -> np.ndarray:
        if options.threshold is None:
            return super().objects(clusters, density, block, options, method)
        return thresholding.objects(clusters, density.within(block), block, options, method)


def _is_glare(view: WorkingImage, contrast: float) -> np.ndarray:
    """What is both wider and far brighter than an object, such as the surround of a well."""
    is_bright = view.signal.mean(axis=0) > _GLARE * contrast
    if not is_bright.any():
        return is_bright
    is_wide = box_maximum(~is_bright, 0.6 * WIDTH, IN_PLANE) == 0
    return is_bright & (box_maximum(is_wide, 2 * WIDTH, IN_PLANE) > 0)


def _appearances(blocks: list[Block], options: ImageOptions) -> list[Appearance]:
    """Those that the options leave open. In a colour image, dark objects are stained."""
    given = appearance_of(blocks[0], options)
    if options.stain not in (None, "none"):
        return [given._replace(is_dark=options.polarity != "bright")]
    sides = [options.polarity == "dark"] if options.polarity else [False, True]
    found = [given._replace(is_dark=side) for side in sides]
    if options.stain is None and blocks[0].is_rgb and len(given.channels) == 3:
        usable = [block.usable() for block in blocks]
        colours = np.array([pooled([b.values[c] for b in blocks], usable) for c in range(3)], float)
        if np.ptp(colours, axis=0).max(initial=0) > _COLOURED * (given.white - given.black):
            return [each._replace(stain="any") if each.is_dark else each for each in found]
    return found


def _rounding(block: Block, appearance: Appearance) -> float:
    """The contrast of the blocks that compression leaves in an 8-bit image. A mask has none."""
    if block.values.dtype != np.uint8 or appearance.black <= 1:
        return 0.0
    return _ARTEFACT / (appearance.white - appearance.black)


def _as_cells(block: Block, appearance: Appearance, diameter: float) -> WorkingImage:
    return view_of(block, appearance, diameter, np.zeros(block.shape, bool))


def _advice(
    blocks: list[Block], appearance: Appearance, seen: search.Sighting | None
) -> tuple[str, ...]:
    """What to try, if the network was unsure of what it saw, or saw nothing."""
    clarity, is_stain = seen.clarity if seen else 0.0, appearance.stain != "none"
    if clarity >= (_FAMILIAR_IN_TISSUE if is_stain or blocks[0].shape[0] > 1 else _FAMILIAR):
        return ()
    sides = [appearance._replace(stain="none", is_dark=side) for side in (False, True)]
    cells = search.best(
        search.trials(blocks, sides, None, _as_cells), _rounding(blocks[0], appearance)
    )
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
