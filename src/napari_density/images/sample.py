"""The parts of an image that estimates are taken from, the same whether it is tiled or whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product, starmap
from math import prod

import numpy as np

from napari_density.images.block import Block
from napari_density.images.learned.inputs import is_flat
from napari_density.model.picture import SPACE, Picture, Window, window_shape
from napari_density.model.progress import report

_PARTS = 3
_PART_PIXELS = 520**2
_PART_VOXELS = 96**3
_DIAMETERS_IN_PART = 4
_ALIKE = 1.2  # parts whose detail differs by less than this factor
_FULL = 0.85  # the share of its box that an image fills, and a disc does not
_BIN = 8  # pixels


def box_shape(image: Picture, pixels: float) -> tuple[int, ...]:
    """A box of about this many pixels, as near a cube in real lengths as the image allows."""
    shape, spacing = image.shape_zyx, image.spacing_zyx
    sides = [1, 1, 1]
    shortest_first = sorted(range(3), key=lambda a: (shape[a] > 1) * shape[a] * spacing[a])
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


def divide_evenly(box: Window, counts: Sequence[int]) -> list[Window]:
    """The parts of a box that is cut into so many along each axis, in row order."""
    pairs = zip(box, counts, strict=True)
    ends = (np.linspace(cut.start, cut.stop, n + 1).astype(int).tolist() for cut, n in pairs)
    return list(product(*(starmap(slice, pairwise(own)) for own in ends)))


@dataclass(frozen=True, eq=False)
class Sample:
    """Parts of some frames, within the `extent` of the image's data."""

    image: Picture
    mask: Picture | None
    frames: Sequence[int]
    extent: Window

    @cached_property
    def blocks(self) -> list[Block]:
        """A small image whole, else a few parts with something in them."""
        return self._read(self._pixels)

    def stretch(self, plane_step: float | None) -> "Sample":
        """With its planes so many pixels apart."""
        if not plane_step:
            return self
        spacing = tuple(plane_step if a == "Z" else 1.0 for a in self.image.axes if a in SPACE)
        return replace(self, image=replace(self.image, spacing=spacing))

    def holding(self, diameter: float) -> list[Block]:
        """The same, with parts wide enough to judge objects of this size by."""
        across = (_DIAMETERS_IN_PART * diameter / size for size in self.image.spacing_zyx)
        pixels = min(prod(map(min, across, self.image.shape_zyx)), 16 * self._pixels)
        return self.blocks if pixels <= self._pixels else self._read(pixels)

    @property
    def _pixels(self) -> int:
        return _PART_VOXELS if min(self.image.shape_zyx) > 1 else _PART_PIXELS

    def _read(self, pixels: float) -> list[Block]:
        shape = window_shape(self.extent)
        sides = shape if prod(shape) <= 2 * _PARTS * pixels else box_shape(self.image, pixels)
        counts = [max(1, round(n / side)) for n, side in zip(shape, sides, strict=True)]
        parts = list(product(self.frames, divide_evenly(self.extent, counts)))
        if len(parts) > _PARTS:
            detail = np.empty(len(parts))
            for index, part in enumerate(parts):
                report(index / len(parts))
                detail[index] = _measure_detail(Block.read(self.image, self.mask, *part))
            parts = [parts[index] for index in _pick_parts(detail)]
        return [Block.read(self.image, self.mask, *part) for part in parts]


def data_extent(image: Picture) -> Window:
    """The box within a frame of NaN or of one value, so that such a frame changes nothing."""
    shape = image.shape_zyx
    whole = tuple(slice(0, length) for length in shape)
    faces = (image.read(0, face) for face in _faces(whole))
    fill = next((face.flat[0] for face in faces if not _differs(face, face.flat[0]).any()), None)
    if fill is None:
        return whole
    seen = [np.zeros(length, bool) for length in shape]
    parts, pixels, flat = windows(shape, box_shape(image, _PARTS * _PART_VOXELS)), 0, 0
    for frame, part in product(range(image.n_frames), parts):
        report()
        values = image.read(frame, part)
        is_data = _differs(values, fill)
        pixels, flat = pixels + is_data.sum(), flat + (is_flat(values).all(0) & is_data).sum()
        for axis, cut in enumerate(part):
            seen[axis][cut] |= is_data.any(axis=tuple({0, 1, 2} - {axis}))
    box = tuple(slice(int(s.argmax()), len(s) - int(s[::-1].argmax())) for s in seen)
    if np.isnan(fill):
        return box
    # Objects on an even background leave most of their box empty, or are even themselves.
    room = image.n_frames * prod(window_shape(box))
    return box if pixels - flat > _FULL * room else whole


def _faces(box: Window) -> list[Window]:
    ends = [(axis, at) for axis, cut in enumerate(box) for at in (0, cut.stop - 1) if cut.stop > 1]
    return [(*box[:axis], slice(at, at + 1), *box[axis + 1 :]) for axis, at in ends]


def _differs(values: np.ndarray, fill: float) -> np.ndarray:
    return (~np.isnan(values) if np.isnan(fill) else values != fill).any(axis=0)


def _pick_parts(detail: np.ndarray) -> np.ndarray:
    """A few parts from among those with more detail. Blank glass says nothing, and those with the
    most are apt to hold dirt, but they are all there is where the others are alike."""
    ranked = np.argsort(detail, kind="stable")
    least, last = detail.min(), detail[ranked[-_PARTS:]].min()
    if last < _ALIKE * least:
        return np.sort(ranked[-_PARTS:])
    detailed = ranked[detail[ranked] >= (least + last) / 2]
    chosen = detailed[((np.arange(_PARTS) + 0.5) / _PARTS * len(detailed)).astype(int)]
    if detail.max() > _ALIKE * last:
        chosen[-1] = ranked[-1]
    return np.unique(chosen)


def _measure_detail(block: Block) -> float:
    """How much the image varies in a way that noise, lighting and a frame's edges do not."""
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
