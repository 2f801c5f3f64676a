"""The parts of a picture that estimates are taken from, the same whether it is tiled or whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Self

import numpy as np

from napari_density.model.picture import WHOLE, Picture, Window
from napari_density.model.progress import report

_PARTS = 3
_PART_PIXELS = 520**2
_PART_VOXELS = 96**3
_DIAMETERS_IN_PART = 4
_ALIKE = 1.2  # parts whose liveliness differs by less than this factor
_BIN = 8  # pixels
_MOST_FRAMES = 4


@dataclass(frozen=True, eq=False)
class Block:
    """Pixels in memory. Axes of length 1 come first, so a flat block always lies in Y and X."""

    values: np.ndarray
    """With the axes C, Z, Y and X."""
    spacing: tuple[float, ...]
    inside: np.ndarray | None
    """Where the mask allows work; None for everywhere."""
    is_rgb: bool
    blank: np.ndarray | None = None
    """Where pixels hold a value but show nothing of the specimen."""

    @classmethod
    def read(
        cls, picture: Picture, mask: Picture | None, frame: int = 0, window: Window = WHOLE
    ) -> Self:
        values = picture.read(frame, window)
        order = np.argsort(np.greater(picture.shape_zyx, 1), kind="stable")
        shape = [values.shape[1 + axis] for axis in order]
        spacing = (*picture.long_spacing[-1:] * 2, *picture.long_spacing)[-3:]
        inside = None
        if mask is not None:
            drawn = mask.read(frame, window)[0] != 0
            inside = np.broadcast_to(drawn, values.shape[1:]).reshape(shape)
        return cls(values.reshape(-1, *shape), spacing, inside, picture.is_rgb)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    def suits(self, diameter: float, picture: Picture) -> bool:
        """Whether it is the whole frame, or wide enough to judge objects of this size by."""
        whole = prod(self.shape) == prod(picture.shape_zyx)
        return whole or self.shape[2] * self.spacing[2] >= _DIAMETERS_IN_PART * diameter

    def without(self, area: np.ndarray) -> Self:
        """With this area blank too."""
        return replace(self, blank=area if self.blank is None else area | self.blank)

    def valid(self) -> np.ndarray | None:
        """Where pixels are not blank, and finite in every channel; None for everywhere."""
        valid = None if self.blank is None else ~self.blank
        if self.values.dtype.kind == "f" and not (finite := np.isfinite(self.values)).all():
            return finite.all(axis=0) & (True if valid is None else valid)
        return valid

    def usable(self) -> np.ndarray | None:
        """Where pixels are valid and inside the mask; None for everywhere."""
        valid = self.valid()
        if valid is None or self.inside is None:
            return self.inside if valid is None else valid
        return valid & self.inside


def box_shape(picture: Picture, pixels: float) -> tuple[int, ...]:
    """A box of about this many pixels, as near a cube in real lengths as the picture allows."""
    shape, spacing = picture.shape_zyx, picture.spacing_zyx
    sides = [1, 1, 1]
    shortest_first = sorted(
        range(3), key=lambda axis: (shape[axis] > 1) * shape[axis] * spacing[axis]
    )
    for done, axis in enumerate(shortest_first):
        rest = shortest_first[done:]
        length = (pixels * prod(spacing[other] for other in rest)) ** (1 / len(rest))
        wanted = max(2, round(length / spacing[axis]))
        sides[axis] = min(shape[axis], wanted)
        pixels /= sides[axis]
    return tuple(sides)


def windows(shape: Sequence[int], sides: Sequence[int]) -> list[Window]:
    """Boxes that cover `shape`, in row order. The last along an axis may be shorter."""
    cuts = [
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for length, side in zip(shape, sides, strict=True)
    ]
    return list(product(*cuts))


def sample_frames(picture: Picture) -> list[int]:
    """The frames that stand for a time-lapse."""
    return sorted(
        {*np.linspace(0, picture.n_frames - 1, _MOST_FRAMES).round().astype(int).tolist()}
    )


def sample(
    picture: Picture, mask: Picture | None, frame: int, diameter: float | None = None
) -> list[Block]:
    """The whole frame if it is small, else a few parts with something in them."""
    shape = picture.shape_zyx
    pixels: float = _PART_VOXELS if min(shape) > 1 else _PART_PIXELS
    if diameter:
        across = (_DIAMETERS_IN_PART * diameter / size for size in picture.spacing_zyx)
        pixels = max(pixels, min(prod(map(min, across, shape)), 16 * pixels))
    if prod(shape) <= _PARTS * pixels:
        return [Block.read(picture, mask, frame)]
    counts = [max(1, round(n / s)) for n, s in zip(shape, box_shape(picture, pixels), strict=True)]
    cuts = [
        [slice(n * k // count, n * (k + 1) // count) for k in range(count)]
        for n, count in zip(shape, counts, strict=True)
    ]
    parts = list(product(*cuts))
    liveliness = np.empty(len(parts))
    for index, part in enumerate(parts):
        report(index / len(parts))
        liveliness[index] = _liveliness(Block.read(picture, mask, frame, part))
    return [Block.read(picture, mask, frame, parts[index]) for index in _telling(liveliness)]


def _telling(liveliness: np.ndarray) -> np.ndarray:
    """A few parts from among the livelier. Blank glass says nothing, and the very liveliest parts
    are apt to hold dirt, but they are all there is where the others are alike."""
    ranked = np.argsort(liveliness, kind="stable")
    least, last = liveliness.min(), liveliness[ranked[-_PARTS:]].min()
    if last < _ALIKE * least:
        return np.sort(ranked[-_PARTS:])
    lively = ranked[liveliness[ranked] >= (least + last) / 2]
    chosen = lively[((np.arange(_PARTS) + 0.5) / _PARTS * len(lively)).astype(int)]
    if liveliness.max() > _ALIKE * last:
        chosen[-1] = ranked[-1]
    return np.unique(chosen)


def _liveliness(block: Block) -> float:
    """How much the picture varies in a way that grain, lighting and a frame's edges do not."""
    usable = block.usable()
    values = block.values if usable is None else np.where(usable, block.values, np.nan)
    for axis in (2, 3):
        if (bins := values.shape[axis] // _BIN) > 1:
            lines = np.moveaxis(values, axis, 0)
            binned = np.zeros_like(lines[:bins], float)
            for step in range(_BIN):
                binned += lines[step : bins * _BIN : _BIN]
            values = np.moveaxis(np.diff(binned, axis=0), 0, axis)
    sizes = abs(values[np.isfinite(values)].astype(float))
    # The squares heed a lone object, and the plain sizes how much of the part is taken up.
    return float(np.sqrt(np.mean(sizes**2) ** 0.5 * sizes.mean())) if sizes.size else 0.0
