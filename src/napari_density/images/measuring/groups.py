"""The pixels of each object: where they lie, and statistics of their values."""

from typing import NamedTuple, Self

import numpy as np

from napari_density.neighbours.arrays import quickselect
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal pixels starts, and its value."""
    flat = labels.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return starts, flat[starts]


def ids_in(labels: np.ndarray) -> np.ndarray:
    """The ids other than 0 that occur, in order."""
    values = _runs(labels)[1]
    return np.unique(values[values != 0])


def number_from_one(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids that occur, and the labels with 1, 2, 3... in their place, perhaps as they are.

    It works on runs of equal pixels, so neither time nor memory depends on how large the ids are.
    """
    starts, values = _runs(labels)
    ids = ids_in(values)
    if labels.dtype == np.int32 and np.array_equal(ids, np.arange(1, len(ids) + 1)):
        return ids, np.require(labels, requirements=["C", "W"])
    numbers = (np.searchsorted(ids, values) + 1) * (values != 0)
    lengths = np.diff(starts, append=labels.size)
    return ids, np.repeat(numbers.astype(np.int32), lengths).reshape(labels.shape)


def numbers_of(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels with 1, 2, 3... in place of the sorted `ids`, and 0 in place of the others."""
    present, numbers = number_from_one(labels)
    if np.array_equal(present, ids):
        return numbers
    places = (np.searchsorted(ids, present) + 1) * np.isin(present, ids)
    return np.append(0, places).astype(np.int32)[numbers]


class Statistics(NamedTuple):
    """Of the finite values of each group. All but `total` are NaN where it has none."""

    total: np.ndarray
    mean: np.ndarray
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
        firsts, values = _runs(numbers)
        order = np.flatnonzero(values)
        order = order[np.argsort(values[order], kind="stable")]
        lengths = np.diff(firsts, append=numbers.size)[order]
        before = np.append(0, np.cumsum(lengths))
        pixels = np.repeat(firsts[order] - before[:-1], lengths)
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
        found[0, group] = total
        if count:
            high, mean, squares = low + count, total / count, 0.0
            for value in values[low:high]:
                squares += (value - mean) * (value - mean)
            found[1, group] = mean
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

    @classmethod
    def of(
        cls,
        numbers: np.ndarray,
        ids: np.ndarray,
        on_border: np.ndarray,
        frame: int,
        origin: tuple[int, ...],
    ) -> Self:
        """Of a tile at `origin`, whose `numbers` 1, 2, 3... stand for `ids`."""
        pixels, sums = np.zeros(len(ids), np.int64), np.zeros((len(ids), 3), np.int64)
        first, last = np.full_like(sums, numbers.size), np.zeros_like(sums)
        _add_up(np.ascontiguousarray(numbers), pixels, sums, first, last)
        positions = sums + np.outer(pixels, origin), first + origin, last + origin
        whole = cls(np.full(len(ids), frame), ids.astype(np.int64), pixels, *positions, on_border)
        return cls(*(column[pixels > 0] for column in whole))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """One row for each frame and id, in that order."""
        rows = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((rows.ids, rows.frames))
        is_new = np.diff(rows.ids[order], prepend=0) | np.diff(rows.frames[order], prepend=0)
        starts = np.flatnonzero(is_new)
        joins = np.minimum, np.minimum, np.add, np.add, np.minimum, np.maximum, np.logical_or
        pairs = zip(joins, rows, strict=True)
        return cls(*(join.reduceat(column[order], starts) for join, column in pairs))


@kernel
def _add_up(
    numbers: np.ndarray, pixels: np.ndarray, sums: np.ndarray, first: np.ndarray, last: np.ndarray
) -> None:
    depth, height, width = numbers.shape
    for z in range(depth):
        for y in range(height):
            start = 0
            for x in range(width):
                if x + 1 < width and numbers[z, y, x + 1] == numbers[z, y, x]:
                    continue
                row, length = numbers[z, y, x] - 1, x + 1 - start
                if row >= 0:
                    pixels[row] += length
                    for axis, (low, high) in enumerate(((z, z), (y, y), (start, x))):
                        sums[row, axis] += (low + high) * length // 2
                        first[row, axis] = min(first[row, axis], low)
                        last[row, axis] = max(last[row, axis], high)
                start = x + 1
