"""Points in the cells of a grid: which share a cell, and in up to three dimensions, a sorted grid.

Its cells have a given radius for their diagonal. So two points of one cell are always within the
radius, and a point's neighbours lie at most `REACH` cells away along each axis. Only occupied cells
are stored, in the order of their keys. Cells that differ only along the last axis form a *row*, and
a stretch of a row is one run of points.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_density.model.progress import aside
from napari_density.neighbours.arrays import LIGHT_CHUNK, mix_in, sort_keys
from napari_density.neighbours.intrinsics import (
    KEY_LANES,
    LANES,
    count_lanes,
    empty_columns,
    keys_below,
)
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import map_threads, run_chunks

MOST_GRID_DIMS = 3
REACH = 2
_SHRINK = 1 - 1e-6  # of a cell's side, so that rounding cannot put far points into one cell
_MOST_CELLS_ALONG = 2**28  # few enough for that margin to hold
_GATHERED_AT_ONCE = 512
_SPAN = 2 * REACH + 1
_END = np.iinfo(np.int64).max


class CellGrid(NamedTuple):
    columns: np.ndarray
    """The points in the order of their cells, laid out for `lanes_within`."""
    keys: np.ndarray
    """The rising keys of the occupied cells, then a few that exceed every key."""
    starts: np.ndarray
    """The first point of each cell, then the number of points."""
    rows: np.ndarray
    """What to add to a cell's key to get level with it in each row around, nearest rows first."""

    @property
    def n_cells(self) -> int:
        return len(self.starts) - 1


@aside()
def build_grid(points: np.ndarray, radius: float) -> tuple[CellGrid, np.ndarray] | None:
    """The grid and the input row of each of its points; None if the cells are too many to name."""
    size, dims = points.shape
    side = radius / math.sqrt(dims) * _SHRINK
    index_bits = size.bit_length()
    places, (lower, counts) = points, _count_cells(points, side)
    if counts.max() > _MOST_CELLS_ALONG or math.prod(counts) >= 2.0 ** (63 - index_bits):
        places = _close_gaps(points, radius)
        lower, counts = _count_cells(places, side)
    if counts.max() > _MOST_CELLS_ALONG or math.prod(counts) >= 2.0**62:
        return None

    # The shortest axis runs along the rows, which keeps the rows around a cell close in memory.
    by_length = np.argsort(counts, kind="stable")
    strides = np.empty(dims, np.int64)
    strides[by_length] = np.cumprod([1, *counts[by_length][:-1].astype(np.int64)])
    around = itertools.product(range(-REACH, REACH + 1), repeat=dims - 1)
    steps = sorted(around, key=lambda step: math.hypot(*step))
    rows = np.array([np.dot(step, strides[by_length[1:]]) for step in steps], np.int64)

    # Where a row's number fits below its key, one plain sort orders both.
    shift = index_bits if math.prod(counts) < 2.0 ** (63 - index_bits) else 0
    keys = np.empty(size, np.int64)
    run_chunks(_name_cells, size, places, lower, 1 / side, strides, shift, keys, first=LIGHT_CHUNK)
    if shift:
        keys = sort_keys(keys, shift)
        order = np.empty(size, np.int32)
    else:
        order = np.argsort(keys).astype(np.int32)
        keys = keys[order]
    columns = empty_columns(size, dims)
    run_chunks(_gather, size, points, shift, keys, order, columns, first=LIGHT_CHUNK)
    return CellGrid(columns, *_occupied_cells(keys), rows), order


@aside()
def subgrid(grid: CellGrid, keep: np.ndarray) -> CellGrid:
    """The grid of only the points to keep."""
    kept = np.flatnonzero(keep)
    columns = empty_columns(len(kept), len(grid.columns))
    for source, target in zip(grid.columns, columns, strict=True):
        source.take(kept, out=target[: len(kept)], mode="wrap")
    keys = np.repeat(grid.keys[: grid.n_cells], np.diff(grid.starts)).take(kept)
    return CellGrid(columns, *_occupied_cells(keys), grid.rows)


def _close_gaps(points: np.ndarray, radius: float) -> np.ndarray:
    """Stand-in coordinates in which every empty stretch of an axis is at most two radii long.

    Neighbours keep their offsets, so a far outlier costs no cells and no precision.
    """
    places = np.empty_like(points)
    for axis, values in enumerate(points.T):
        ordered = np.sort(values)
        breaks = np.flatnonzero(np.diff(ordered) > 2 * radius)
        firsts, lasts = ordered[np.append(0, breaks + 1)], ordered[np.append(breaks, -1)]
        new_firsts = np.append(0, np.cumsum(lasts - firsts + 2 * radius))
        stretch = np.searchsorted(firsts[1:], values, side="right")
        places[:, axis] = values - firsts[stretch] + new_firsts[stretch]
    return places


def _count_cells(points: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Where each axis starts, and how many cells it needs."""
    lower, upper = np.transpose(map_threads(lambda along: (along.min(), along.max()), [*points.T]))
    return lower.copy(), (upper - lower) / side + _SPAN + 1


@kernel
def _name_cells(
    start: int,
    stop: int,
    places: np.ndarray,
    lower: np.ndarray,
    cells_per_unit: float,
    strides: np.ndarray,
    shift: int,
    keys: np.ndarray,
) -> None:
    for i in range(start, stop):
        key = 0
        for axis in range(len(lower)):
            key += (int((places[i, axis] - lower[axis]) * cells_per_unit) + REACH) * strides[axis]
        keys[i] = key << shift | i if shift else key


@kernel
def _gather(
    start: int,
    stop: int,
    points: np.ndarray,
    shift: int,
    keys: np.ndarray,
    order: np.ndarray,
    columns: np.ndarray,
) -> None:
    if shift:
        for i in range(start, stop):
            order[i] = keys[i] & ((1 << shift) - 1)
            keys[i] >>= shift
    # The plainest loop has the most cache misses under way at once; later axes then find them.
    for block in range(start, stop, _GATHERED_AT_ONCE):
        rows = order[block : min(block + _GATHERED_AT_ONCE, stop)]
        for axis in range(len(columns)):
            column = columns[axis, block:]
            for i in range(len(rows)):
                column[i] = points[np.uint32(rows[i]), axis]


@kernel
def _occupied_cells(of_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = 1
    for i in range(1, len(of_points)):
        count += of_points[i] != of_points[i - 1]
    keys, starts = np.empty(count + KEY_LANES, np.int64), np.empty(count + 1, np.int32)
    cell, previous = 0, -1
    for i in range(len(of_points)):
        keys[cell], starts[cell] = of_points[i], i  # written over unless a cell starts here
        cell += of_points[i] != previous
        previous = of_points[i]
    keys[count:], starts[count] = _END, len(of_points)
    return keys, starts


class Sweep(NamedTuple):
    """Scratch for a walk through the cells in order."""

    cursors: np.ndarray
    spans: np.ndarray
    gaps: np.ndarray
    box: np.ndarray


def sweep_scratch(grid: CellGrid) -> Callable[[], Sweep]:
    rows, dims = len(grid.rows), len(grid.columns)
    floats = (LANES,), (2, dims)
    return lambda: Sweep(np.empty(rows, int), np.empty((rows + 1, 2), int), *map(np.empty, floats))


@inlined
def start_sweep(grid: CellGrid, key: int, cursors: np.ndarray) -> None:
    """Set the cursors for `cells_around` from `key` on."""
    for row in range(len(cursors)):
        cursors[row] = np.searchsorted(grid.keys, key + grid.rows[row] - REACH)


@inlined
def cells_around(grid: CellGrid, key: int, cursors: np.ndarray, spans: np.ndarray) -> int:
    """Write the (first, stop) cells of each occupied row around a key, and return how many.

    Successive calls must have rising keys: each row's cursor only moves forwards.
    """
    count = 0
    for row in range(len(cursors)):
        lowest, first, ahead = key + grid.rows[row] - REACH, cursors[row], KEY_LANES
        while ahead == KEY_LANES:  # neither count waits for the other
            ahead = count_lanes(keys_below(grid.keys, first, lowest + _SPAN))
            first, stop = first + count_lanes(keys_below(grid.keys, first, lowest)), first + ahead
        cursors[row], spans[np.uint64(count), 0], spans[np.uint64(count), 1] = first, first, stop
        count += stop > first
    return count


@kernel
def first_in_cell(points: np.ndarray, side: float) -> np.ndarray:
    """For each point, the first one in its cell of a grid with this side. By a hash table."""
    codes, per_side = np.ones(len(points), np.uint64), 1 / side
    for i in range(len(points)):
        for axis in range(points.shape[1]):
            codes[i] = mix_in(codes[i], np.floor(points[i, axis] * per_side) + 0.0)  # no -0.0
    slots, firsts = np.full(3 * len(codes), -1, np.int32), np.empty(len(codes), np.int32)
    for i in range(len(codes)):
        slot = int(np.int64(codes[i] >> np.uint64(32))) * len(slots) >> 32
        while slots[slot] >= 0 and codes[slots[slot]] != codes[i]:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        firsts[i] = slots[slot] = i if slots[slot] < 0 else slots[slot]
    return firsts
