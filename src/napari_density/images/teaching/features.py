"""What a lesson reads: the network's inner layers, and some filters of every channel."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from napari_density.images.block import Block
from napari_density.images.filters import (
    IN_PLANE,
    blur,
    box_maximum,
    box_minimum,
    curvatures,
    depth_in,
)
from napari_density.images.learned.inputs import WIDTH, compress
from napari_density.images.learned.network import run, view_of
from napari_density.images.signal import Appearance, appearance_of, normalise
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Window

_SCALES = 0.7, 1.4, 2.8
_SPACING = 3.0, 1.0, 1.0


class Features:
    """Of a block. Like the network's finest layer, they are on every second working pixel.

    `nuclei` is a mask, perhaps empty, if the lesson builds on cells, and else None.
    """

    def __init__(self, block: Block, options: ImageOptions, nuclei: np.ndarray | None) -> None:
        self.contrast, appearance = options.contrast or 1.0, appearance_of(block, options)
        if nuclei is None:
            self.view = view_of(block, appearance, options.width, "bright")
        else:
            self.view = view_of(block.append(nuclei), appearance, options.width, "cells")
        self.grid = self.view.grid
        self.channels = lay_channels(block, options, nuclei, self.coarse, WIDTH / 2)

    def coarse(self, values: np.ndarray) -> np.ndarray:
        """A (Z, Y, X) array of the block, on the features' pixels."""
        return _halve(self.grid.working(values))

    def of(
        self, z: int, window: Window, contrasts: list[float], orientation: int = 0, gain: float = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a `window` of working pixels: the network's foreground and depth, and the features
        (F, Y, X), whose first two are the same.

        `contrasts` are those that the channels had in the examples.
        In the `orientation` 1 to 7 the network sees it rotated or mirrored, as a further example.
        """
        flip = -1 if orientation > 3 else 1
        inputs = np.rot90(self.view.inputs(z, self.contrast / gain, window), orientation, (1, 2))
        layers = run(self.view, inputs[..., ::flip], ["maps", "fine", "coarse"])
        maps, fine, coarse = (np.rot90(each[..., ::flip], -orientation, (1, 2)) for each in layers)
        maps = maps[:3].clip(-8, 8)
        halved = tuple(slice(cut.start // 2, cut.stop // 2) for cut in window)
        filtered = filter_channels(self.channels, z, halved, np.divide(contrasts, gain), _SCALES)
        found = [_halve(maps), fine, coarse.repeat(2, 1).repeat(2, 2), *filtered]
        return maps[:2], np.concatenate(found)


def _halve(planes: np.ndarray) -> np.ndarray:
    rows = planes[:, ::2] + planes[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def lay_channels(
    block: Block,
    options: ImageOptions,
    nuclei: np.ndarray | None,
    resize: Callable[[np.ndarray], np.ndarray],
    width: float,
) -> np.ndarray:
    """Each channel less its lighting, and then any distance to the nearest nucleus, on pixels of
    which an object is `width` wide."""
    channels, levels = [], (options.channel_levels or ())[-len(block.values) :]
    for number, (black, white, _) in enumerate(levels):
        working = resize(normalise(block, Appearance((number,), black, white))[0])
        channels.append(working - blur(working, width, IN_PLANE))
    if nuclei is not None and options.nuclei is not None:
        distance = depth_in(resize(nuclei) < 0.5, _SPACING)
        channels.append(np.minimum(distance, 2 * width) / (4 * width))
    return np.stack(channels)


def filter_channels(
    channels: np.ndarray,
    z: int,
    window: Window,
    contrasts: Iterable[float],
    scales: Sequence[float],
) -> list[np.ndarray]:
    """At each scale: the value, slope, curvatures and local least, greatest and roughness."""
    found, near = [], slice(max(z - 4, 0), z + 5)
    for channel, contrast in zip(channels, contrasts, strict=True):
        planes = compress(channel[near, *window], contrast)
        blurred = [blur(planes, scale, _SPACING)[z - near.start, None] for scale in scales]
        finest = blurred[0]
        roughness = abs(finest - blur(finest, scales[2], IN_PLANE))
        for scale, smooth in zip(scales, blurred, strict=True):
            down, across = np.gradient(smooth, axis=(1, 2))
            found += [smooth, scale * np.sqrt(down**2 + across**2)]
            found += [scale**2 * curvature for curvature in curvatures(smooth)]
            found += [
                extreme(finest, 2 * scale, IN_PLANE) for extreme in (box_minimum, box_maximum)
            ]
            found.append(blur(roughness, scale, IN_PLANE))
    return found
