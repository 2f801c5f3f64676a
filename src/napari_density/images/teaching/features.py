"""What a taught perceptron knows of a pixel: the networks' inner layers, and a bank of filters."""

from typing import NamedTuple

import numpy as np

from napari_density.images.block import Block
from napari_density.images.filters import (
    IN_PLANE,
    blurred,
    box_maximum,
    box_minimum,
    curvatures,
    depth_in,
)
from napari_density.images.learned.inputs import WIDTH, compressed
from napari_density.images.learned.network import WorkingImage, run, view_of
from napari_density.images.signal import Appearance, appearance_of, normalised
from napari_density.model.image_options import ImageOptions

_SCALES = 0.7, 1.4, 2.8, 5.6, 11.0  # working pixels
_WORKING_SPACING = 3.0, 1.0, 1.0


class FeatureSource(NamedTuple):
    """A block on working pixels. The first view is that of the target that the lesson builds on."""

    views: list[WorkingImage]
    contrast: float
    """The base's."""
    channels: np.ndarray
    """Each of the image's less its lighting, and then any distance to the nearest nucleus."""
    used: tuple[int, ...]
    """The channels that the views show."""

    def features(
        self,
        z: int,
        window: tuple[slice, ...],
        contrasts: list[float],
        orientation: int = 0,
        gain: float = 1.0,
    ) -> np.ndarray:
        """Of part of a plane, with the axes (features, Y, X). The first two are the base's answer.

        `contrasts` are those that the channels had in the examples.
        In the `orientation` 1 to 7 the networks see it rotated or mirrored, as a further example.
        """
        found = []
        for view in self.views:
            is_base = view is self.views[0]
            contrast = self.contrast if is_base else float(np.take(contrasts, self.used).mean())
            inputs = np.rot90(view.inputs(z, contrast / gain, window), orientation, (1, 2))
            flip = -1 if orientation > 3 else 1
            maps, fine, coarse = run(view.network, inputs[..., ::flip], ["maps", "fine", "coarse"])
            layers = [maps[:3].clip(-8, 8), fine, coarse.repeat(2, 1).repeat(2, 2)]
            found += [np.rot90(layer[..., ::flip], -orientation, (1, 2)) for layer in layers]
        reach = 4 * (len(self.channels[0]) > 1)
        near = slice(max(z - reach, 0), z + reach + 1)
        for channel, contrast in zip(self.channels, contrasts, strict=True):
            planes = compressed(channel[near, *window], contrast / gain)
            found.append(_filtered(planes, z - near.start))
        return np.concatenate(found)


def feature_source(block: Block, options: ImageOptions, nuclei: np.ndarray | None) -> FeatureSource:
    """`nuclei` is a mask, perhaps empty, if the lesson builds on cells, and else None."""
    appearance = appearance_of(block, options)
    base = view_of(block, appearance, options.width, nuclei)
    views, grid = [base], base.grid
    for is_dark in (False, True):
        grey = view_of(
            block, appearance._replace(stain="none", is_dark=is_dark), options.width, grid=grid
        )
        cells = grey._replace(network="cells", hints=np.concatenate([grey.hints, 0 * grey.hints]))
        is_base = is_dark == appearance.is_dark and appearance.stain == "none"
        views += [view for view in (grey, cells) if not (is_base and view.network == base.network)]

    channels = []
    for number, (black, white, _) in enumerate(
        (options.channel_levels or ())[-len(block.values) :]
    ):
        working = grid.working(normalised(block, Appearance((number,), black, white))[0])
        channels.append(working - blurred(working, WIDTH, IN_PLANE))
    if nuclei is not None and options.nuclei is not None:
        distance = depth_in(grid.working(nuclei) < 0.5, _WORKING_SPACING)
        channels.append(np.minimum(distance, 2 * WIDTH) / (4 * WIDTH))
    return FeatureSource(views, options.contrast or 1.0, np.stack(channels), appearance.channels)


def _filtered(planes: np.ndarray, z: int) -> np.ndarray:
    """At each scale: the value, slope, curvatures and local least, greatest and roughness."""
    found, finest = [], blurred(planes, _SCALES[0], _WORKING_SPACING)[z, None]
    roughness = abs(finest - blurred(finest, _SCALES[2], IN_PLANE))
    for scale in _SCALES:
        smooth = blurred(planes, scale, _WORKING_SPACING)[z, None]
        down, across = np.gradient(smooth, axis=(1, 2))
        found += [
            smooth,
            scale * np.sqrt(down**2 + across**2),
            *(scale**2 * c for c in curvatures(smooth)),
        ]
        found += [extreme(finest, 2 * scale, IN_PLANE) for extreme in (box_minimum, box_maximum)]
        found.append(blurred(roughness, scale, IN_PLANE))
    return np.concatenate(found)
