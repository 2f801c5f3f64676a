"""What a network is shown. Training and segmenting both prepare their images here."""

import numpy as np

from napari_density.images.filters import IN_PLANE, blurred, box_maximum, box_minimum

WIDTH = 16
"""An image is resized so that its typical object is this many working pixels wide."""
CELL_ENLARGEMENT = 1.25
"""Cells are shown this much larger, for their membranes are thin."""
BACKGROUND_REACH = 2 * WIDTH
"""Half the side of the square that no object holds, in working pixels."""
PLANE_OFFSETS = (-9, -6, -3, 0, 3, 6, 9)
"""The planes that the network for stacks sees around its own, in working pixels."""
SPOT_CONTRAST = 4.0
"""A typical spot's height in the units of `over_local_noise`."""

_PADDING = 0.99  # the share of a working pixel that is flat
_SPOT_SURROUND = 5.0  # working pixels
_STRAY_LIGHT = 0.1  # keeps the optical density of the darkest pixels, and their noise, finite


def above_background(planes: np.ndarray, *, whole: bool = False) -> np.ndarray:
    """Each of the (Z, Y, X) planes less its lighting, which is what an opening leaves.

    In a `whole` image, as against a crop for training, the opening's square keeps within the edges.
    Else it would fit into a bright corner, and take off the objects beside that.
    """
    floor = box_minimum(blurred(planes, 1.0, IN_PLANE), BACKGROUND_REACH, IN_PLANE)
    for axis in (1, 2) if whole else ():
        length = floor.shape[axis]
        edge = min(BACKGROUND_REACH, (length - 1) // 2)
        floor = floor.take(np.arange(length).clip(edge, length - 1 - edge), axis)
    return planes - box_maximum(floor, BACKGROUND_REACH, IN_PLANE)


def beside_padding(planes: np.ndarray, signal: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The `signal` above the background, less the lighting in corners that dark padding cuts off.

    The opening's square does not fit there, so the background nearby is carried on into them.
    """
    if flat.max() <= _PADDING:
        return signal
    is_padding = box_maximum(flat, 3, IN_PLANE) > _PADDING
    smooth, background = blurred(planes, 1.0, IN_PLANE), planes - signal
    floor = box_minimum(np.where(is_padding, np.inf, smooth), BACKGROUND_REACH, IN_PLANE)
    own = np.minimum(box_maximum(floor, BACKGROUND_REACH, IN_PLANE), smooth)
    nearby = box_maximum(background, 1.5 * BACKGROUND_REACH, IN_PLANE)
    return planes - np.maximum(background, np.minimum(own, nearby))


def compressed(signal: np.ndarray, contrast: float) -> np.ndarray:
    """Linear up to a typical object's `contrast` and logarithmic beyond, so no debris glares."""
    return np.arcsinh(signal * np.float32(2 / contrast))


def over_local_noise(planes: np.ndarray) -> np.ndarray:
    """Each plane's detail in units of the noise around it, so that nothing far away has a say."""
    detail = planes - blurred(planes, _SPOT_SURROUND, IN_PLANE)
    differences = checkerboard(planes)
    # Spots and haze hardly enter the differences, and hot pixels are clipped out of them.
    differences = np.minimum(differences, 4 * blurred(differences, _SPOT_SURROUND, IN_PLANE))
    noise = blurred(differences + abs(detail) / 50, _SPOT_SURROUND, IN_PLANE)
    return detail / (noise + np.float32(1e-5))


def checkerboard(planes: np.ndarray) -> np.ndarray:
    """Differences that smooth things and straight edges hardly enter, but noise does."""
    for axis in (1, 2):
        if planes.shape[axis] > 1:
            planes = np.diff(planes, axis=axis, append=planes.take([-2], axis))
    return abs(planes)


def optical_density(light: np.ndarray) -> np.ndarray:
    """Of transmitted light that runs from 0 to 1."""
    return -np.log(np.maximum(light, 0) + np.float32(_STRAY_LIGHT))


def is_flat(values: np.ndarray) -> np.ndarray:
    """Where a pixel equals the four beside it, as in padding, drawings and saturated areas."""
    flat = np.ones(values.shape, bool)
    down, across = values[..., 1:, :] == values[..., :-1, :], values[..., 1:] == values[..., :-1]
    flat[..., 1:, :] &= down
    flat[..., :-1, :] &= down
    flat[..., 1:] &= across
    flat[..., :-1] &= across
    return flat
