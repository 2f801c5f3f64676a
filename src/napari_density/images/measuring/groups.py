"""The pixels of each object, and statistics of their values."""

from typing import NamedTuple, Self

import numpy as np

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


def numbered_from_one(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids that occur, and the labels with 1, 2, 3... in their place, perhaps as they are.

    It works on runs of equal pixels, so neither time nor memory depends on how large the ids are.
    """
    starts, values = _runs(labels)
    ids = ids_in(values)
    if labels.dtype == np.int32 and np.array_equal(ids, np.arange(1, len(ids) + 1)):
        return ids, np.require(labels, requirements="CW")
    numbers = (np.searchsorted(ids, values) + 1) * (values != 0)
    lengths = np.diff(starts, append=labels.size)
    return ids, np.repeat(numbers.astype(np.int32), lengths).reshape(labels.shape)


def numbers_of(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels with 1, 2, 3... in place of the sorted `ids`, and 0 in place of the others."""
    present, numbers = numbered_from_one(labels)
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
        return cls(*_sorted_by_number(np.ascontiguousarray(numbers, np.int32).ravel(), count))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def values(self, image: np.ndarray) -> np.ndarray:
        """The value at each of `pixels`."""
        return image.ravel().take(self.pixels).astype(float, copy=False)

    def statistics(self, values: np.ndarray, *, median: bool = False) -> Statistics:
        """Of `values`, one for each of `pixels`, which are shuffled within their groups."""
        found = np.full((len(Statistics._fields), len(self.sizes)), np.nan)
        run_chunks(_statistics, len(self.sizes), values, self.starts, median, found)
        return Statistics(*found)

    def means(self, image: np.ndarray) -> np.ndarray:
        return self.statistics(self.values(image)).mean


@kernel
def _sorted_by_number(numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort. `starts` is shifted by one while it serves as the groups' cursors."""
    starts = np.zeros(count + 2, np.int64)
    for number in numbers:
        if number:
            starts[number + 1] += 1
    for group in range(count + 1):
        starts[group + 1] += starts[group]
    pixels = np.empty(starts[-1], np.int64)
    for pixel in range(len(numbers)):
        if numbers[pixel]:
            pixels[starts[numbers[pixel]]] = pixel
            starts[numbers[pixel]] += 1
    return pixels, starts[:-1]


@kernel
def _statistics(
    start: int, stop: int, values: np.ndarray, starts: np.ndarray, median: bool, found: np.ndarray
) -> None:
    for group in range(start, stop):
        own = values[starts[group] : starts[group + 1]]
        count, total, greatest = 0, 0.0, -np.inf
        for value in own:
            if np.isfinite(value):
                own[count] = value
                count, total, greatest = count + 1, total + value, max(greatest, value)
        found[0, group] = total
        if count:
            squares = 0.0
            for value in own[:count]:
                squares += (value - total / count) ** 2
            found[1, group] = total / count
            found[2, group] = _median(own[:count]) if median else np.nan
            found[3, group] = np.sqrt(squares / count)
            found[4, group] = greatest


@inlined
def _median(values: np.ndarray) -> float:
    """By Hoare's selection, in place. It leaves the smaller values before the middle one."""
    middle, low, high = len(values) // 2, 0, len(values) - 1
    while low < high:
        pivot, left, right = values[middle], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < middle:
            low = left
        if left > middle:
            high = right
    below = values[middle] if len(values) % 2 else -np.inf
    for value in values[:middle]:
        below = max(below, value)
    return (below + values[middle]) / 2
