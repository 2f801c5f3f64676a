"""What the networks are shown. Training and segmenting share it."""

from typing import Literal

import numpy as np

from napari_density.images.filters import IN_PLANE, blur

WIDTH = 20
"""An image is resized so that its typical object is this many working pixels wide."""
CELL_WIDTH = 28
"""Cells are shown larger, for their membranes and processes are thin."""
PLANE_STEP = 4
"""Between the working planes of a stack, in working pixels."""
AROUND = np.array([-3, -2, -1, 1, 2, 3])
"""The planes that the network sees beside its own."""
SURROUND = 25.0
"""The blur that is taken for the lighting, in working pixels."""
SPOT_CONTRAST = 4.0
"""A typical spot's height in the units of `divide_by_local_noise`."""
_SPOT_SURROUND = 5.0  # working pixels
_STRAY_LIGHT = 0.1  # keeps the optical density of the darkest pixels, and their noise, finite

Seek = Literal["anything", "bright", "cells"]
"""What is looked for. Each has its network, and all have the same inputs."""


def take_details(planes: np.ndarray) -> np.ndarray:
    """From one or three channels (C, Z, Y, X): the grey image less a fine blur, the same less its
    lighting, and of three channels also two tints less their lighting.

    Beside glare or padding, which spoil the estimate of the lighting, the first is still clean.
    """
    grey = planes.mean(axis=0)
    tints = planes[::2] - grey if len(planes) > 1 else ()
    lit = [each - blur(each, SURROUND, IN_PLANE) for each in (grey, *tints)]
    return np.stack([grey - blur(grey, WIDTH / 5, IN_PLANE), *lit])


def measure_contrast(details: np.ndarray) -> np.ndarray:
    """How far the things around each pixel stand out, whether as bright, dark or in relief."""
    return 4 * blur(abs(blur(details[0], 1.0, IN_PLANE)), WIDTH / 4, IN_PLANE)


def is_mostly_dark(details: np.ndarray) -> bool:
    """Whether the longer tail of the values is the dark one. The two sides of an edge cancel."""
    return bool(np.sum(details[0] ** 2 * details[0], dtype=float) < 0)


def guess_contrast(contrasts: np.ndarray) -> float:
    """Before any object is known. It errs on the low side, where compression forgives it."""
    return max(float(np.quantile(contrasts, 0.7)), float(contrasts.max()) / 200, 1e-6)


def compress(signal: np.ndarray, contrast: float) -> np.ndarray:
    """Linear up to a typical object's `contrast` and logarithmic beyond, so no debris glares."""
    size = np.minimum(abs(signal * np.float32(2 / contrast)), 1e18)  # its square stays finite
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), signal)  # arcsinh is slow on AVX2


def assemble(
    details: np.ndarray, z: int, contrast: float, seek: Seek, nuclei: np.ndarray | None = None
) -> np.ndarray:
    """The network's inputs for one plane. Those that an image lacks are 0."""
    inputs = np.zeros((13, *details.shape[2:]), np.float32)
    inputs[: len(details)] = compress(details[:, z], contrast)
    if len(details) == 2 and details.shape[1] > 1:
        inputs[4:10] = compress(details[1].take(z + AROUND, axis=0, mode="clip"), contrast)
    inputs[10] = 0 if nuclei is None else nuclei[z]
    inputs[11], inputs[12] = seek == "bright", seek == "cells"
    return inputs


def divide_by_local_noise(planes: np.ndarray) -> np.ndarray:
    """Each plane's detail in units of the noise around it, so that nothing far away has a say."""
    detail = planes - blur(planes, _SPOT_SURROUND, IN_PLANE)
    differences = checkerboard(planes)
    # Spots and haze hardly enter the differences, and hot pixels are clipped out of them.
    differences = np.minimum(differences, 4 * blur(differences, _SPOT_SURROUND, IN_PLANE))
    noise = blur(differences + abs(detail) / 50, _SPOT_SURROUND, IN_PLANE)
    return detail / (noise + np.float32(1e-5))


def assemble_spots(details: np.ndarray, z: int, contrast: float) -> np.ndarray:
    """The seven planes around one. A copy of the last would pass for more evidence, so there
    are zeros beyond it."""
    around = z + np.arange(-3, 4)
    planes = compress(details.take(around, axis=0, mode="clip"), contrast)
    planes[(around < 0) | (around >= len(details))] = 0
    return planes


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
