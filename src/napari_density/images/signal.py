"""From a block's channels to one signal in which objects are bright."""

from collections.abc import Sequence

import numpy as np

from napari_density.images.sample import Block
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import report
from napari_density.neighbours.lattice import nearest_sites

_ABSORBED = np.array([0.15, 0.8, 0.05], np.float32)  # the common stains all take most from green
_STRAY_LIGHT = 0.1  # keeps the optical density of the darkest pixels, and their noise, finite
_MOST_RANGES = 1e4  # a pixel this far outside black to white says no more by being farther
_RANGE_QUANTILES = 0.001, 0.999
_PIXELS_AT_ONCE = 2**17
_MOST_VALUES = 300_000

# Optical densities in red, green and blue, from Ruifrok and Johnston (2001).
_STAINS = {
    "haematoxylin": (0.65, 0.70, 0.29),
    "eosin": (0.07, 0.99, 0.11),
    "dab": (0.27, 0.57, 0.78),
}
_UNMIXING = dict(zip(_STAINS, np.linalg.inv(list(_STAINS.values())).T, strict=True))


def used_channels(block: Block, options: ImageOptions) -> np.ndarray:
    """The channels to segment on. `options.channel` is a number by now."""
    assert not isinstance(options.channel, str)
    return block.values if options.channel is None else block.values[options.channel, None]


def brightness_of(block: Block, options: ImageOptions) -> np.ndarray:
    """The mean of the used channels, in the picture's own values."""
    channels = used_channels(block, options)
    if len(channels) == 1:
        return channels[0]
    total = np.zeros(block.shape, np.result_type(channels, np.float32))
    with np.errstate(invalid="ignore", over="ignore"):  # invalid pixels are left out later
        for channel in channels:
            total += channel
    return total / len(channels)


def pooled(
    arrays: list[np.ndarray], usable: Sequence[np.ndarray | None], about: int = _MOST_VALUES
) -> np.ndarray:
    """The usable values of several arrays, thinned evenly to a number that sorts quickly."""
    values = [a.ravel() if u is None else a[u] for a, u in zip(arrays, usable, strict=True)]
    step = sum(map(len, values)) // about | 1  # odd, so as not to keep to a few columns
    return np.concatenate([some[::step] for some in values])


def value_range(blocks: list[Block], options: ImageOptions) -> tuple[float, float] | None:
    """The black and white levels, or None for a picture with no two usable values that differ."""
    usable = [block.usable() for block in blocks]
    channels = list(zip(*(used_channels(block, options) for block in blocks), strict=True))
    values = np.array([pooled(list(channel), usable) for channel in channels], float)
    if not values.size:
        return None
    ends = np.quantile(values, _RANGE_QUANTILES, axis=1, method="nearest")
    if (ends[0] == ends[1]).all():  # a few objects on a background without noise
        everything = [
            [a if u is None else a[u] for a, u in zip(channel, usable, strict=True)]
            for channel in channels
        ]
        ends = np.array(
            [[end([end(a) for a in c if a.size]) for c in everything] for end in (np.min, np.max)],
            float,
        )
    return None if (ends[0] == ends[1]).all() else (float(ends[0].min()), float(ends[1].max()))


def with_range(blocks: list[Block], options: ImageOptions) -> ImageOptions | None:
    """With black and white set; None if the picture is even."""
    if options.black is None or options.white is None:
        if (found := value_range(blocks, options)) is None:
            return None
        options = options.filled(black=found[0], white=found[1])
    assert options.black is not None and options.white is not None
    if options.white <= options.black:
        raise InputError(
            f"The white level ({options.white:g}) must lie above the black ({options.black:g})."
        )
    return options


def normalised(block: Block, options: ImageOptions) -> np.ndarray:
    """The used channels with black at 0 and white at 1. An invalid pixel copies its nearest."""
    assert options.black is not None and options.white is not None
    return _between(block, used_channels(block, options), options.black, options.white)


def filled_from_nearest(block: Block, channels: np.ndarray) -> np.ndarray:
    """Channels of the block, in which an invalid pixel copies the nearest valid one."""
    if (valid := block.valid()) is None:
        return channels
    nearest = nearest_sites(valid, block.spacing)[1]
    return np.where(valid, channels, 0).reshape(len(channels), -1)[:, nearest]


def _between(block: Block, channels: np.ndarray, black: float, white: float) -> np.ndarray:
    channels = filled_from_nearest(block, channels)
    scaled = np.empty(channels.shape, np.float32)
    rows, out = (array.reshape(-1, channels.shape[-1]) for array in (channels, scaled))
    step = max(1, _PIXELS_AT_ONCE // rows.shape[1])
    for start in range(0, len(rows), step):  # in double precision, since an offset may be huge
        report()
        some = np.subtract(rows[start : start + step], black, dtype=float) / (white - black)
        np.clip(some, -_MOST_RANGES, _MOST_RANGES, out=out[start : start + step])
    return scaled


def signal_of(block: Block, options: ImageOptions) -> np.ndarray:
    """The amount of the stain, or else the brightness, turned over for dark objects."""
    if options.stain in _UNMIXING:
        assert options.white is not None
        light = _between(block, block.values, 0.0, options.white or 1.0)
        density = -np.log(np.maximum(light, 0, dtype=np.float32) + np.float32(_STRAY_LIGHT))
        return np.einsum("c,c...", _UNMIXING[options.stain].astype(np.float32), density)
    channels = normalised(block, options)
    if options.stain == "any":
        return 1 - np.einsum("c,c...", _ABSORBED, channels)
    dark = options.polarity == "dark"
    brightness = channels[0] if len(channels) == 1 else channels.mean(axis=0, dtype=float)
    return (1 - brightness if dark else brightness).astype(np.float32, copy=False)
