"""Resizing a block to the working pixels on which a network sees it, and back."""

from math import ceil, floor

import numpy as np

from napari_density.images.block import Block
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks

Taps = tuple[np.ndarray, np.ndarray]
"""For each new pixel along an axis, a row of old pixels and a row of their weights."""


class Grid:
    """The working pixels over a block. They are counted from the image's corner, not the block's,
    so that every tile shows a network the very same values. Within a plane they come in whole
    `stride`s, which is that of the network's coarsest level."""

    def __init__(self, block: Block, pixel: float, between_planes: float, stride: int = 8) -> None:
        self.pixel, self.stride = pixel, stride
        sizes = between_planes, pixel, pixel
        self.to_working: list[Taps] = []
        self.to_image: list[Taps] = []
        for axis, (corner, length) in enumerate(zip(block.corner, block.shape, strict=True)):
            step = round(sizes[axis] / block.spacing[axis], 6)
            step = 1.0 if length == 1 else step
            whole = stride if axis else 1
            first = floor(corner / step / whole) * whole
            count = ceil((corner + length) / step / whole) * whole - first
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
