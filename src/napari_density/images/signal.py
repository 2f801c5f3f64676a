"""From a block's channels to a signal in which objects are bright, and how noisy that is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_density.images.block import Block
from napari_density.images.filters import blur, despeckle
from napari_density.images.learned.inputs import checkerboard, is_flat, optical_density
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.neighbours.lattice import nearest_sites
from napari_density.neighbours.threads import run_chunks

_MOST_RANGES = 1e4  # a pixel this far outside black to white says no more by being farther
_RANGE_QUANTILE = 0.001
_PIXELS_AT_ONCE = 2**16
_MOST_VALUES = 300_000

# Optical densities in red, green and blue, from Ruifrok and Johnston (2001).
_STAINS = {
    "haematoxylin": (0.65, 0.70, 0.29),
    "eosin": (0.07, 0.99, 0.11),
    "dab": (0.27, 0.57, 0.78),
}
_UNMIXING = dict(zip(_STAINS, np.linalg.inv(list(_STAINS.values())).T, strict=True))

_HOT_QUANTILE = 0.9
_DEVIATION_PER_DIFFERENCE = 0.548  # of white Gaussian noise, with the differences so clipped


class Appearance(NamedTuple):
    """How objects show in an image's values."""

    channels: tuple[int, ...]
    black: float
    white: float
    stain: str = "none"
    is_dark: bool | None = False
    """None while that is not known."""
    smoothing: float = 0.0


def used_channels(block: Block, options: ImageOptions) -> tuple[int, ...]:
    """The channels to segment on. The options name channels by number by now."""
    if options.channel is not None:
        return (int(options.channel),)
    return tuple(number for number in range(len(block.values)) if number != options.nuclei)


def appearance_of(block: Block, options: ImageOptions) -> Appearance:
    return Appearance(
        used_channels(block, options),
        options.black or 0.0,
        1.0 if options.white is None else options.white,
        options.stain or "none",
        options.polarity and options.polarity == "dark",
        options.smoothing or 0.0,
    )


def pool_values(
    arrays: list[np.ndarray], usable: Sequence[np.ndarray | None], about: int = _MOST_VALUES
) -> np.ndarray:
    """The usable values of several arrays, thinned evenly to a number that sorts quickly."""
    values = [a.ravel() if u is None else a[u] for a, u in zip(arrays, usable, strict=True)]
    step = sum(map(len, values)) // about | 1  # odd, so as not to keep to a few columns
    return np.concatenate([some[::step] for some in values])


def value_range(blocks: list[Block], channels: Sequence[int]) -> tuple[float, float] | None:
    """The black and white levels, or None for an image with no two usable values that differ.

    Flat areas have a say only where the rest is even, so that padding sets no level.
    """
    usable = [block.mark_usable() for block in blocks]
    varied = [
        u & ~is_flat(b.values[list(channels)]).all(0) for b, u in zip(blocks, usable, strict=True)
    ]
    for where, share in ((varied, _RANGE_QUANTILE), (usable, 0.0)):
        ends = []
        for channel in channels:
            arrays = [block.values[channel] for block in blocks]
            values = pool_values(arrays, where, _MOST_VALUES if share else 2**62)
            if len(values):
                ranks = [rank := int(share * len(values)), len(values) - 1 - rank]
                ends.append(np.partition(values, ranks)[ranks].astype(float))
        if any(low < high for low, high in ends):
            return float(np.min(ends)), float(np.max(ends))
    return None


def fill_range(blocks: list[Block], options: ImageOptions) -> ImageOptions | None:
    """With black and white set; None if the image is even."""
    is_given = options.black is not None and options.white is not None
    found = (0.0, 1.0) if is_given else value_range(blocks, used_channels(blocks[0], options))
    if found is None:
        return None
    black, white = override_range(found, options)
    return options.replace(black=black, white=white)


def override_range(found: tuple[float, float], options: ImageOptions) -> tuple[float, float]:
    """The black and white levels that the options give, and else those that were found."""
    black = found[0] if options.black is None else options.black
    white = found[1] if options.white is None else options.white
    if white <= black:
        raise InputError(f"The white level ({white:g}) must lie above the black ({black:g}).")
    return black, white


def normalise(block: Block, appearance: Appearance) -> np.ndarray:
    """The channels with black at 0 and white at 1. An invalid pixel copies its nearest."""
    channels = block.values[list(appearance.channels)]
    if (valid := block.valid()) is not None:
        nearest = nearest_sites(valid, block.spacing)[1]
        channels = np.where(valid, channels, 0).reshape(len(channels), -1)[:, nearest]
    scaled = np.empty(channels.shape, np.float32)
    rows, out = (array.reshape(-1, channels.shape[-1]) for array in (channels, scaled))
    step, span = max(1, _PIXELS_AT_ONCE // rows.shape[1]), appearance.white - appearance.black

    def scale(start: int, stop: int) -> None:
        for first in range(start, stop, step):  # in double precision, since an offset may be huge
            own = slice(first, min(first + step, stop))
            some = np.subtract(rows[own], appearance.black, dtype=float)
            np.clip(np.divide(some, span, out=some), -_MOST_RANGES, _MOST_RANGES, out=out[own])

    run_chunks(scale, len(rows), first=step)
    return scaled


def signal_of(block: Block, appearance: Appearance) -> np.ndarray:
    """With the axes C, Z, Y and X: the brightness or one stain's amount, or for any stain the
    optical density in each colour."""
    if appearance.stain in _UNMIXING:
        light = normalise(block, appearance._replace(black=0.0, white=appearance.white or 1.0))
        unmixing = _UNMIXING[appearance.stain].astype(np.float32)
        signal = np.einsum("c,c...", unmixing, optical_density(light))[None]
    elif appearance.stain == "any":
        light = normalise(block, appearance)
        signal = optical_density(1 - light if appearance.is_dark is False else light)
    else:
        signal = normalise(block, appearance)
        if len(signal) > 1:
            signal = signal.mean(0, float, keepdims=True).astype(np.float32)
        signal = 1 - signal if appearance.is_dark else signal
    if appearance.smoothing:
        return np.stack([blur(each, appearance.smoothing, block.spacing) for each in signal])
    return signal


def pixel_noise(signals: list[np.ndarray], usable: list[np.ndarray | None]) -> float:
    """The standard deviation of the noise, were it white. Edges and hot pixels hardly count."""
    differences = pool_values([checkerboard(signal) for signal in signals], usable)
    if not len(differences):
        return 0.0
    if limit := np.quantile(differences, _HOT_QUANTILE):
        return _DEVIATION_PER_DIFFERENCE * _rms(np.minimum(differences, limit))
    # Most pixels are equal: there is no noise, or it comes as single counts.
    calm = [despeckle(signal) for signal in signals]
    span = max(np.ptp(signal) for signal in calm)
    specks = pool_values([s - c for s, c in zip(signals, calm, strict=True)], usable)
    return _rms(np.clip(specks, -span, span))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values * values)))
