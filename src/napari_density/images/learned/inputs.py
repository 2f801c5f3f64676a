"""What a network is shown, on working pixels of its own. Training and segmenting share it."""

from math import ceil, floor

import numpy as np

from napari_density.images.block import Block
from napari_density.images.filters import IN_PLANE, blur, box_maximum, box_minimum
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks

STRIDE = 8
"""Of a network's coarsest level."""
_FINEST = 0.5  # of a pixel; enlarging further costs time and shows nothing more

Taps = tuple[np.ndarray, np.ndarray]
"""For each new pixel along an axis, a row of old pixels and a row of their weights."""

WIDTH = 16
"""An image is resized so that its typical object is this many working pixels wide."""
CELL_ENLARGEMENT = 1.25
"""Cells are shown this much larger, for their membranes are thin."""
BACKGROUND_REACH = 2 * WIDTH
"""Half the side of the square that no object holds, in working pixels."""
PLANE_OFFSETS = (-9, -6, -3, 0, 3, 6, 9)
"""The planes that the network for stacks sees around its own, in working pixels."""
SPOT_CONTRAST = 4.0
"""A typical spot's height in the units of `divide_by_local_noise`."""

_PLANE_STEP = PLANE_OFFSETS[1] - PLANE_OFFSETS[0]
_PADDING = 0.99  # the share of a working pixel that is flat
_SPOT_SURROUND = 5.0  # working pixels
_STRAY_LIGHT = 0.1  # keeps the optical density of the darkest pixels, and their noise, finite


def working_pixel(diameter: float, spacing: tuple[float, ...]) -> float:
    """The length of a working pixel."""
    return max(diameter / WIDTH, _FINEST * min(spacing[1:]))


class Grid:
    """The working pixels over a block. They are counted from the image's corner, not the block's,
    so that every tile shows a network the very same values."""

    def __init__(self, block: Block, pixel: float, between_planes: float | None = None) -> None:
        self.pixel = pixel
        sizes = between_planes or _PLANE_STEP * pixel, pixel, pixel
        self.to_working: list[Taps] = []
        self.to_image: list[Taps] = []
        for axis, (corner, length) in enumerate(zip(block.corner, block.shape, strict=True)):
            step = round(sizes[axis] / block.spacing[axis], 6)
            step = 1.0 if length == 1 else step
            stride = STRIDE if axis else 1
            first = floor(corner / step / stride) * stride
            count = ceil((corner + length) / step / stride) * stride - first
            places = (first + np.arange(count) + 0.5) * step - 0.5
            self.to_working.append(_taps(places, min(step, length), corner, length))
            places = (corner + np.arange(length) + 0.5) / step - 0.5
            self.to_image.append(_taps(places, 1.0, first, count))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(sources) for sources, _ in self.to_working)

    def working(self, values: np.ndarray) -> np.ndarray:
        """A (Z, Y, X) array of the block, on working pixels."""
        for axis in (0, 1, 2):
            values = _along(values, axis, self.to_working[axis])
        return values

    def restored(self, values: np.ndarray) -> np.ndarray:
        """A (Z, Y, X) array of working pixels, on the block's."""
        for axis in (2, 1, 0):
            values = _along(values, axis, self.to_image[axis])
        return values


def _taps(places: np.ndarray, step: float, first: int, length: int) -> Taps:
    """Linear interpolation, widened to average where it reduces. The edge pixels go on for ever."""
    reach = max(step, 1.0)
    sources = np.floor(places - reach)[:, None] + 1 + np.arange(ceil(2 * reach))
    weights = np.maximum(1 - abs(sources - places[:, None]) / reach, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    return (sources - first).clip(0, length - 1).astype(np.uint32), weights.astype(np.float32)


def _along(values: np.ndarray, axis: int, taps: Taps) -> np.ndarray:
    values = np.ascontiguousarray(values, np.float32)
    if len(taps[0]) == values.shape[axis] == 1:
        return values
    out = np.empty((*values.shape[:axis], len(taps[0]), *values.shape[axis + 1 :]), np.float32)
    source, target = (
        a.reshape(int(np.prod(a.shape[:axis])), a.shape[axis], -1) for a in (values, out)
    )
    if axis == 2:
        run_chunks(_mix_pixels, len(source), source[..., 0], *taps, target[..., 0], first=64)
    else:
        run_chunks(_mix_rows, len(source) * len(taps[0]), source, *taps, target, first=64)
    return out


@kernel
def _mix_pixels(
    start: int,
    stop: int,
    rows: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for line in range(start, stop):
        row, target = rows[line], out[line]
        for x in range(len(target)):
            total = np.float32(0)
            for tap in range(sources.shape[1]):
                total += weights[x, tap] * row[sources[x, tap]]
            target[x] = total


@kernel
def _mix_rows(
    start: int,
    stop: int,
    planes: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for line in range(start, stop):
        plane, y = divmod(line, len(sources))
        target = out[plane, y]
        for x in range(len(target)):
            target[x] = 0
        for tap in range(sources.shape[1]):
            row, weight = planes[plane, sources[y, tap]], weights[y, tap]
            for x in range(len(target)):
                target[x] += weight * row[x]


def remove_background(planes: np.ndarray, *, whole: bool = False) -> np.ndarray:
    """Each of the (Z, Y, X) planes less its lighting, which is what an opening leaves.

    In a `whole` image, as against a crop for training, the opening's square keeps within the edges.
    Else it would fit into a bright corner, and take off the objects beside that.
    """
    floor = box_minimum(blur(planes, 1.0, IN_PLANE), BACKGROUND_REACH, IN_PLANE)
    for axis in (1, 2) if whole else ():
        length = floor.shape[axis]
        edge = min(BACKGROUND_REACH, (length - 1) // 2)
        floor = floor.take(np.arange(length).clip(edge, length - 1 - edge), axis)
    return planes - box_maximum(floor, BACKGROUND_REACH, IN_PLANE)


def flatten_beside_padding(planes: np.ndarray, signal: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The `signal` above the background, less the lighting in corners that dark padding cuts off.

    The opening's square does not fit there, so the background nearby is carried on into them.
    """
    if flat.max() <= _PADDING:
        return signal
    is_padding = box_maximum(flat, 3, IN_PLANE) > _PADDING
    smooth, background = blur(planes, 1.0, IN_PLANE), planes - signal
    floor = box_minimum(np.where(is_padding, np.inf, smooth), BACKGROUND_REACH, IN_PLANE)
    own = np.minimum(box_maximum(floor, BACKGROUND_REACH, IN_PLANE), smooth)
    nearby = box_maximum(background, 1.5 * BACKGROUND_REACH, IN_PLANE)
    return planes - np.maximum(background, np.minimum(own, nearby))


def compress(signal: np.ndarray, contrast: float) -> np.ndarray:
    """Linear up to a typical object's `contrast` and logarithmic beyond, so no debris glares."""
    return np.arcsinh(signal * np.float32(2 / contrast))


def divide_by_local_noise(planes: np.ndarray) -> np.ndarray:
    """Each plane's detail in units of the noise around it, so that nothing far away has a say."""
    detail = planes - blur(planes, _SPOT_SURROUND, IN_PLANE)
    differences = checkerboard(planes)
    # Spots and haze hardly enter the differences, and hot pixels are clipped out of them.
    differences = np.minimum(differences, 4 * blur(differences, _SPOT_SURROUND, IN_PLANE))
    noise = blur(differences + abs(detail) / 50, _SPOT_SURROUND, IN_PLANE)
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
