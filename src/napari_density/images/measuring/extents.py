"""Where each object lies. These add up over the tiles that hold a part of it."""

from typing import NamedTuple, Self

import numpy as np

from napari_density.neighbours.jit import kernel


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
        whole = cls(
            np.full(len(ids), frame),
            ids.astype(np.int64),
            pixels,
            sums + np.outer(pixels, origin),
            first + origin,
            last + origin,
            on_border,
        )
        return cls(*(column[pixels > 0] for column in whole))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """One row for each frame and id, in that order."""
        rows = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((rows.ids, rows.frames))
        is_new = np.diff(rows.ids[order], prepend=0) | np.diff(rows.frames[order], prepend=0)
        starts = np.flatnonzero(is_new)
        joins = np.minimum, np.minimum, np.add, np.add, np.minimum, np.maximum, np.logical_or
        return cls(
            *(j.reduceat(column[order], starts) for j, column in zip(joins, rows, strict=True))
        )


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
