"""Finding objects in windows of an image, and the pixels of each with their statistics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from math import inf, prod
from typing import Any, NamedTuple, Self

import numpy as np
from skimage.measure import label

from napari_density.images.pieces import labels_on_border
from napari_density.images.sample import box_shape, windows
from napari_density.model.errors import InputError
from napari_density.model.memory import available_memory, require_memory
from napari_density.model.picture import Picture, Window, pad_window, reorder, window_shape
from napari_density.model.progress import stage
from napari_density.neighbours.arrays import quickselect
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks
from napari_density.running.dask_tasks import compute, lazily_cut

TILE_PIXELS = 2048**2
_BYTES_PER_PIXEL = 56  # beside the image's own
_BYTES_TO_SPLIT = 14
_MEMORY_SHARE = 0.5
_MASK_VALUES = {1}, {2**8 - 1}, {2**16 - 1}


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat index, the length and the value of each run of equal pixels within a row."""
    is_first = np.ones(labels.shape, bool)
    np.not_equal(labels[..., 1:], labels[..., :-1], out=is_first[..., 1:])
    starts = np.flatnonzero(is_first)
    return starts, np.diff(starts, append=labels.size), labels.ravel()[starts]


def object_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The runs other than 0: the Z, Y and X of their first pixels, their lengths and their ids."""
    starts, lengths, ids = _runs(labels)
    own = np.flatnonzero(ids)
    return np.column_stack(np.unravel_index(starts[own], labels.shape)), lengths[own], ids[own]


def ids_in(labels: np.ndarray) -> np.ndarray:
    """The ids other than 0 that occur, in order."""
    values = _runs(labels)[2]
    return np.unique(values[values != 0])


def numbers_of(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels with 1, 2, 3... in place of the sorted `ids`, and 0 in place of the others.

    It works on runs of equal pixels, so neither time nor memory depends on how large the ids are.
    """
    _, lengths, values = _runs(labels)
    numbers = (np.searchsorted(ids, values) + 1) * np.isin(values, ids)
    return np.repeat(numbers.astype(np.int32), lengths).reshape(labels.shape)


class Statistics(NamedTuple):
    """Of the finite values of each group. All but `total` are NaN where it has none."""

    mean: np.ndarray
    total: np.ndarray
    median: np.ndarray
    std: np.ndarray
    max: np.ndarray


class PixelGroups(NamedTuple):
    """Group `i` holds the flat indices `pixels[starts[i] : starts[i + 1]]`, in rising order."""

    pixels: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, count: int) -> Self:
        """The groups of the pixels that are numbered from 1 to `count`."""
        firsts, lengths, values = _runs(numbers)
        order = np.flatnonzero(values)
        order = order[np.argsort(values[order], kind="stable")]
        before = np.append(0, np.cumsum(lengths[order]))
        pixels = np.repeat(firsts[order] - before[:-1], lengths[order])
        pixels += np.arange(len(pixels))
        return cls(pixels, before[np.searchsorted(values[order], np.arange(1, count + 2))])

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def values(self, image: np.ndarray) -> np.ndarray:
        """The value at each of `pixels`."""
        return image.ravel().take(self.pixels).astype(float, copy=False)

    def statistics(self, values: np.ndarray, *, median: bool = False) -> Statistics:
        """Of `values`, one for each of `pixels`, which are shuffled within their groups."""
        found = np.full((len(Statistics._fields), len(self.sizes)), np.nan)
        scratch = np.empty(len(values), np.int32)
        run_chunks(_statistics, len(self.sizes), values, self.starts, median, scratch, found)
        return Statistics(*found)


@kernel
def _statistics(
    start: int,
    stop: int,
    values: np.ndarray,
    starts: np.ndarray,
    median: bool,
    scratch: np.ndarray,
    found: np.ndarray,
) -> None:
    for group in range(start, stop):
        low, count, total, greatest = starts[group], 0, 0.0, -np.inf
        for value in values[low : starts[group + 1]]:
            if np.isfinite(value):
                values[low + count] = value
                count, total = count + 1, total + value
                greatest = value if value > greatest else greatest
        found[1, group] = total
        if count:
            high, mean, squares = low + count, total / count, 0.0
            for value in values[low:high]:
                squares += (value - mean) * (value - mean)
            found[0, group] = mean
            found[2, group] = _median(values, scratch, low, high) if median else np.nan
            found[3, group] = np.sqrt(squares / count)
            found[4, group] = greatest


@inlined
def _median(values: np.ndarray, scratch: np.ndarray, low: int, high: int) -> float:
    middle, below, above = (low + high) // 2, -np.inf, np.inf
    quickselect(values, scratch, low, high, middle)
    for value in values[low:middle]:
        below = value if value > below else below
    for value in values[middle:high]:
        above = value if value < above else above
    return above if (high - low) % 2 else (below + above) / 2


class Extents(NamedTuple):
    """A row for each object. Positions are in pixels, along Z, Y and X."""

    frames: np.ndarray
    ids: np.ndarray
    pixels: np.ndarray
    position_sums: np.ndarray
    first: np.ndarray
    last: np.ndarray
    """With `first`, the corners of the bounding box. Both lie within it."""
    on_border: np.ndarray

    def joined(self) -> "Extents":
        """Where rows are parts of objects, one row for each frame and id, in that order."""
        order = np.lexsort((self.ids, self.frames))
        is_new = np.diff(self.ids[order], prepend=0) | np.diff(self.frames[order], prepend=0)
        starts = np.flatnonzero(is_new)
        joins = np.minimum, np.minimum, np.add, np.add, np.minimum, np.maximum, np.logical_or
        pairs = zip(joins, self, strict=True)
        return Extents(*(join.reduceat(column[order], starts) for join, column in pairs))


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

    def tiles(self) -> Iterable[tuple[int, Window]]:
        """Each frame with each of its tiles."""
        return product(range(self.image.n_frames), windows(self.image.shape_zyx, self.tile_sides))

    def around(self, first: Iterable[int], last: Iterable[int], margin: Sequence[int]) -> Window:
        """The box between two corners, both included, and as much of a margin as there is."""
        box = tuple(slice(int(a), int(b) + 1) for a, b in zip(first, last, strict=True))
        return pad_window(box, margin, self.image.shape_zyx)

    def read(self, readings: list[Reading], *images: Picture | None) -> list[Any]:
        """The answer of each reading, given its window of each of `images`."""
        jobs = [(partial(_call, f, window), frame, window) for f, frame, window in readings]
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
                answers.append(function(*(i and i.cut(frame, window) for i in images)))
        return answers

    @cached_property
    def extents(self) -> Extents:
        """Where every object lies, from the labels alone."""
        shape, readings = self.image.shape_zyx, []
        for frame, core in self.tiles():
            window = pad_window(core, [1] * 3, shape)
            find = partial(_extents_in, shape, core, window, frame)
            readings.append(Reading(find, frame, window))
        parts = self.read(readings, self.labels, self.mask)
        return Extents(*map(np.concatenate, zip(*parts, strict=True))).joined()

    def count_inside(self) -> int:
        """The pixels of the mask, in all frames."""
        readings = [Reading(np.count_nonzero, *each) for each in self.tiles()]
        return int(sum(self.read(readings, self.mask)))

    def split_mask(self) -> "LabelledImage":
        """Where the labels are a mask, the same with a label for each part of it in each frame."""
        is_boolean = self.labels.data.dtype == bool
        if not is_boolean and {*self.extents.ids.tolist()} not in _MASK_VALUES:
            return self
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


def _call(function: Callable[..., object], window: Window, *cuts: Picture | None) -> object:
    shape = window_shape(window)
    arrays = (None if cut is None else cut.read() for cut in cuts)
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
    own = (slice(c.start - w.start, c.stop - w.start) for c, w in zip(core, window, strict=True))
    first, lengths, ids = object_runs(labels[0][*own])
    if len(wrong := ids[~((ids > 0) & (ids < 2**63) & (ids == ids.round()))]):
        raise InputError(
            f"Labels are whole numbers from 1, with 0 for the background, but these hold "
            f"{wrong[0]:g}. Check that the labels are given first and the image second."
        )
    first += [cut.start for cut in core]
    last = first + np.outer(lengths - 1, (0, 0, 1))
    sums = (first + last) * lengths[:, None] // 2
    touching = labels_on_border(labels[0], None if mask is None else mask[0] != 0, window, shape)
    frames, on_border = np.full(len(ids), frame), np.isin(ids, touching)
    return Extents(frames, ids.astype(np.int64), lengths, sums, first, last, on_border).joined()
