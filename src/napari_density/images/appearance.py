"""How objects show in a picture: bright or dark, by which stain, and about how large."""

import numpy as np

from napari_density.images.blobs import Blobs, find_blobs
from napari_density.images.sample import Block
from napari_density.images.signal import brightness_of, pooled, signal_of
from napari_density.images.thresholds import pixel_noise
from napari_density.model.image_options import ImageOptions

_GRAIN, _ARTEFACT = 1.0, 2.0  # grey levels; the curvature of a disc is about a third of its height
_COLOURED = 0.05  # of the range from black to white
_MOSTLY_BRIGHT = 0.4
_ONE_STAIN = 0.9  # the correlation of haematoxylin with all stains together
_CLEARER = 1.6  # haematoxylin alone must show blobs this much better, as it misses other stains


def with_appearance(blocks: list[Block], options: ImageOptions) -> ImageOptions | None:
    """With the stain and polarity that show blobs best, and a first guess of their diameter.

    None if the picture shows no blobs, and no diameter is given.
    """
    usable, rounding = [block.usable() for block in blocks], _rounding(blocks, options)

    def blobs(stain: str) -> tuple[Blobs | None, Blobs | None]:
        look = options.replace(stain=stain, polarity="bright")
        signals = [signal_of(block, look) for block in blocks]
        return find_blobs(signals, usable, blocks[0].spacing, rounding)

    stain, polarity, found = options.stain or "none", "dark", None
    if stain != "none":
        found = blobs(stain)[0]
    elif not options.stain and options.polarity != "bright" and _may_be_stained(blocks, options):
        found = blobs("any")[0]
        nuclei = blobs("haematoxylin")[0] if _has_second_stain(blocks, options) else None
        if _strength(nuclei) > _CLEARER * _strength(found):
            stain, found = "haematoxylin", nuclei
        elif found:
            stain = "any"
    if stain == "none":
        bright, dark = blobs(stain)
        polarity = options.polarity or ("dark" if _strength(dark) > _strength(bright) else "bright")
        # What a crowd's outlines rule out may still be what the user has asked for.
        found = (dark or bright) if polarity == "dark" else (bright or dark)
    diameter = options.diameter or (found and found.diameter)
    return options.filled(stain=stain, polarity=polarity, diameter=diameter) if diameter else None


def _rounding(blocks: list[Block], options: ImageOptions) -> float:
    """How strong a blob compression may leave in an 8-bit picture, where it has taken the grain."""
    assert options.black is not None and options.white is not None
    if blocks[0].values.dtype != np.uint8 or options.black <= 1:  # a mask or labels
        return 0.0
    grey = [brightness_of(block, options).astype(np.float32) for block in blocks]
    has_grain = pixel_noise(grey, [block.usable() for block in blocks]) > _GRAIN
    return 0.0 if has_grain else _ARTEFACT / (options.white - options.black)


def _strength(blobs: Blobs | None) -> float:
    return blobs.strength if blobs else 0.0


def _may_be_stained(blocks: list[Block], options: ImageOptions) -> bool:
    """Whether this is a colour picture in transmitted light, which is mostly bright."""
    if not blocks[0].is_rgb or options.channel is not None:
        return False
    usable = [block.usable() for block in blocks]
    colours = np.array([pooled([b.values[c] for b in blocks], usable) for c in range(3)], float)
    assert options.black is not None and options.white is not None
    span = options.white - options.black
    return bool(
        options.black >= 0
        and np.ptp(colours, axis=0).max(initial=0) > _COLOURED * span
        and np.median(colours) > options.black + _MOSTLY_BRIGHT * span
    )


def _has_second_stain(blocks: list[Block], options: ImageOptions) -> bool:
    """With one stain only, unmixing adds nothing but noise."""
    usable = [block.usable() for block in blocks]
    together, nuclear = (
        pooled([signal_of(block, options.replace(stain=stain)) for block in blocks], usable)
        for stain in ("any", "haematoxylin")
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool(np.corrcoef(together, nuclear)[0, 1] < _ONE_STAIN)
