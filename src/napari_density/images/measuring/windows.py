"""Reading an image and its labels in windows: first to find the objects, then around them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from napari_density.images.measuring.groups import Extents, number_from_one
from napari_density.images.pieces import labels_on_border
from napari_density.images.sample import box_shape, windows
from napari_density.model.errors import InputError
from napari_density.model.memory import available_memory, require_memory
from napari_density.model.picture import Picture, Window, pad_window, reorder, window_shape
from napari_density.model.progress import stage
from napari_density.running.dask_tasks import compute, lazily_cut

TILE_PIXELS = 2048**2
_BYTES_PER_PIXEL = 56  # beside the image's own
_BYTES_TO_SPLIT = 14
_MEMORY_SHARE = 0.5
_MASK_VALUES = {1}, {2**8 - 1}, {2**16 - 1}


class Reading(NamedTuple):
    """A function to call with one window of some images, each with the axes C, Z, Y and X."""

    function: Callable[..., Any]
    frame: int
    window: Window


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image and what lies on it. Labels, mask and nuclei may leave out axes that they span."""

    image: Picture
    labels: Picture
    mask: Picture | None = None
    nuclei: Picture | None = None
    client: Any = None
    """The Dask cluster to read on, if any."""
    tile_pixels: float = inf
    """The most pixels in a tile, where the caller has a limit of its own."""

    @cached_property
    def tile_sides(self) -> tuple[int, ...]:
        """A window around a tile's ordinary objects is less than four tiles large."""
        return box_shape(self.image, min(TILE_PIXELS, self.tile_pixels, self.most_pixels / 4))

    @cached_property
    def most_pixels(self) -> float:
        """How many pixels the memory lets us work on at one time."""
        own = self.image.n_channels * self.image.data.dtype.itemsize
        return _MEMORY_SHARE * available_memory() / (_BYTES_PER_PIXEL + 2 * own)

    def tiles(self) -> list[Window]:
        return windows(self.image.shape_zyx, self.tile_sides)

    def around(self, first: Iterable[int], last: Iterable[int], margin: Sequence[int]) -> Window:
        """The box between two corners, both included, and as much of a margin as there is."""
        box = tuple(slice(int(a), int(b) + 1) for a, b in zip(first, last, strict=True))
        return pad_window(box, margin, self.image.shape_zyx)

    def read(self, readings: list[Reading], *images: Picture | None) -> list[Any]:
        """The answer of each reading, given its window of each of `images`."""
        axes = [image and image.axes for image in images]
        jobs = [(partial(_call, f, window, axes), frame, window) for f, frame, window in readings]
        if len(readings) > 1 and any(image and image.is_lazy for image in images):
            calls = [
                (function, *(image and lazily_cut(image, frame, window) for image in images))
                for function, frame, window in jobs
            ]
            largest = max(prod(window_shape(each.window)) for each in readings)
            return compute(calls, max(1, int(self.most_pixels // largest)), self.client)
        answers: list[Any] = []
        for done, (function, frame, window) in enumerate(jobs):
            with stage("Measuring", done / len(readings), (done + 1) / len(readings)):
                answers.append(function(*(i and i.cut(frame, window).data for i in images)))
        return answers

    @cached_property
    def extents(self) -> Extents:
        """Where every object lies, from the labels alone."""
        readings = []
        for core in self.tiles():
            window = pad_window(core, [1] * 3, self.image.shape_zyx)
            find = partial(_extents_in, self.image.shape_zyx, core, window)
            readings += [Reading(partial(find, t), t, window) for t in range(self.image.n_frames)]
        return Extents.joined(self.read(readings, self.labels, self.mask))

    def count_inside(self) -> int:
        """The pixels of the mask, in all frames."""
        frames = range(self.image.n_frames)
        readings = [Reading(np.count_nonzero, t, tile) for t in frames for tile in self.tiles()]
        return int(sum(self.read(readings, self.mask)))

    def split_mask(self) -> "LabelledImage":
        """Where the labels are a mask, the same with a label for each part of it in each frame."""
        is_boolean = self.labels.data.dtype == bool
        if not is_boolean and {*self.extents.ids.tolist()} not in _MASK_VALUES:
            return self
        from skimage.measure import label

        shape = self.labels.n_frames, *self.labels.shape_zyx
        require_memory(_BYTES_TO_SPLIT * prod(shape), "Numbering this mask", "Give labels instead.")
        parts = np.empty(shape, np.int32)
        for frame in range(len(parts)):
            parts[frame] = label(self.labels.read(frame)[0] != 0)
        if parts.max() == 1 and not is_boolean:  # one object keeps its id
            return self
        axes = self.labels.axes
        return replace(self, labels=Picture(reorder(parts, "TZYX", axes), axes))

    def neighbourhoods(
        self, extents: Extents, margin: Sequence[int]
    ) -> list[tuple[np.ndarray, Window]]:
        """Groups of rows of `extents`, each with a window that holds its objects whole.

        The objects that start in one tile and reach no farther than the next form one group.
        """
        first, last = extents.first // self.tile_sides, extents.last // self.tile_sides
        groups = rows_alike(np.column_stack([extents.frames, first, np.maximum(last, first + 1)]))
        return [
            (rows, self.around(extents.first[rows].min(0), extents.last[rows].max(0), margin))
            for rows in groups
        ]

    def values_at(self, image: Picture, frames: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Each channel's value at some pixels, given as rows of Z, Y and X."""
        groups = rows_alike(np.column_stack([frames, places // self.tile_sides]))
        readings = []
        for rows in groups:
            first = places[rows].min(axis=0)
            window = self.around(first, places[rows].max(axis=0), [0] * 3)
            take = partial(_take_at, places[rows] - first)
            readings.append(Reading(take, frames[rows[0]], window))
        values = np.zeros((image.n_channels, len(places)), image.data.dtype.newbyteorder("="))
        for rows, found in zip(groups, self.read(readings, image), strict=True):
            values[:, rows] = found
        return values


def rows_alike(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of each set of equal rows, in rising order."""
    order = np.lexsort(keys.T[::-1])
    changes = np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1
    return np.split(order, changes) if len(keys) else []


def _call(function: Callable[..., object], window: Window, axes: list[Any], *cuts: Any) -> object:
    shape = window_shape(window)
    arrays = (own and Picture(cut, own).read() for cut, own in zip(cuts, axes, strict=True))
    return function(*(a if a is None else np.broadcast_to(a, (len(a), *shape)) for a in arrays))


def _take_at(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values[:, *places.T]


def _extents_in(
    shape: tuple[int, ...],
    core: Window,
    window: Window,
    frame: int,
    labels: np.ndarray,
    mask: np.ndarray | None,
) -> Extents:
    """Of the tile `core`. The window is a pixel wider, to see whether the mask ends there."""
    ids, numbers = number_from_one(labels[0])
    if len(wrong := ids[~((ids > 0) & (ids < 2**63) & (ids == ids.round()))]):
        raise InputError(
            f"Labels are whole numbers from 1, with 0 for the background, but these hold "
            f"{wrong[0]:g}. Check that the labels are given first and the image second."
        )
    inside = None if mask is None else mask[0] != 0
    on_border = np.zeros(len(ids), bool)
    on_border[labels_on_border(numbers, inside, window, shape) - 1] = True
    own = (slice(c.start - w.start, c.stop - w.start) for c, w in zip(core, window, strict=True))
    return Extents.of(numbers[*own], ids, on_border, frame, tuple(cut.start for cut in core))
