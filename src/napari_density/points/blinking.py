"""Molecules that are localised again and again: telling that they are, and linking their rows."""

from typing import NamedTuple

import numpy as np

from napari_density.neighbours.disjoint_sets import flatten, singletons, unite
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_in_order
from napari_density.points.sampling import draw_lots, nearest_rows

_STUDIED_ROWS = 10_000
_FEWEST_ROWS = 20
_NEIGHBOURS = 8
_CLEAR_EXCESS = 2.0  # over the root of the number of rows; chance gives about 0.5
_DISTANCE_IN_MEDIANS = 3.0  # for equal precisions, 998 of 1,000 repeats fall within this
_DARK_TIME_MARGIN = 1.5
_MOST_ROWS_A_FRAME = 2.5  # one molecule gives one row a frame, and merged neighbours a few more


class Blinking(NamedTuple):
    """How far apart, in the plane and in time, two localisations of one molecule may lie."""

    distance: float
    dark_time: int


def estimate_blinking(positions: np.ndarray, frames: np.ndarray) -> Blinking | None:
    """None unless points that are near in space are nearer in time than points at large are.

    The molecules of a real cluster light up at unrelated times, so clustering alone has no such
    effect.
    """
    from scipy.spatial import KDTree

    known = np.flatnonzero(np.isfinite(frames))
    if len(known) < _FEWEST_ROWS:
        return None
    plane = np.take(positions[:, -2:], known, axis=0)
    rows = known[nearest_rows(plane, _STUDIED_ROWS, plane[draw_lots(plane).argmin()])]
    lots = draw_lots(np.column_stack([positions[rows], frames[rows]]))
    rows = rows[np.argsort(lots)]
    plane, times = positions[rows, -2:], frames[rows]
    distances, near = (a[:, 1:] for a in KDTree(plane).query(plane, _NEIGHBOURS + 1))
    lags = np.abs(times[near] - times[:, None])
    unrelated = np.abs([times - np.roll(times, step + 1) for step in range(_NEIGHBOURS)])

    tried, counts = np.unique(lags, return_counts=True)
    by_chance = np.searchsorted(np.sort(unrelated, axis=None), tried, side="right")
    excess = (np.cumsum(counts) - by_chance) / lags.size
    if excess.max() * np.sqrt(len(rows)) < _CLEAR_EXCESS:
        return None
    longest = tried[excess.argmax()]
    typical = max(1, tried[np.argmax(excess >= excess.max() / 2)])
    soonest = np.arange(len(rows)), np.where(lags > 0, lags, np.inf).argmin(axis=1)
    repeats = distances[soonest][(lags[soonest] > 0) & (lags[soonest] <= typical)]
    if not len(repeats):
        return None
    distance = _DISTANCE_IN_MEDIANS * float(np.median(repeats)) or float(np.finfo(np.float32).eps)
    blinking = Blinking(distance, int(_DARK_TIME_MARGIN * longest))
    return blinking if _are_molecules(link_blinks(plane, times, blinking), times) else None


def _are_molecules(molecules: np.ndarray, frames: np.ndarray) -> bool:
    """A cluster that comes and goes also links in time, but holds many points at once."""
    occupied = np.unique(np.column_stack([molecules, frames]), axis=0)[:, 0].astype(np.int64)
    rows_a_frame = np.bincount(molecules) / np.bincount(occupied)
    return bool(np.median(rows_a_frame[molecules]) <= _MOST_ROWS_A_FRAME)


def link_blinks(positions: np.ndarray, frames: np.ndarray, blinking: Blinking) -> np.ndarray:
    """The molecule of each row, counted from 0.

    Two rows are linked if they are within the distance in the last two axes, and in different
    frames with at most the dark time between them. A row with no frame stands alone.
    """
    order = np.argsort(frames)  # NaN sorts last, and is left out below
    plane = np.zeros((len(order), 2))
    plane[:, : positions.shape[1]] = np.take(positions[:, -2:], order, axis=0)
    times = frames[order].astype(np.float64)
    parent = singletons(len(order))
    newest = np.full(1 << (2 * len(order)).bit_length(), -1, np.int32)
    older = np.empty(len(order), np.int32)
    arguments = (plane, times, float(blinking.distance), blinking.dark_time + 1.0)
    run_in_order(_link, int(np.isfinite(times).sum()), *arguments, newest, older, parent)
    roots = flatten(parent)
    molecules = np.empty(len(order), np.int64)
    molecules[order] = (np.cumsum(roots == np.arange(len(order))) - 1)[roots]
    return molecules


@inlined
def _bucket(cell_y: int, cell_x: int, buckets: int) -> int:
    return (cell_y * 2654435761 + cell_x) & (buckets - 1)


@kernel
def _link(
    start: int,
    stop: int,
    plane: np.ndarray,
    times: np.ndarray,
    distance: float,
    longest_lag: float,
    newest: np.ndarray,
    older: np.ndarray,
    parent: np.ndarray,
) -> None:
    """Rows come in the order of time, and cells are two distances wide.

    `newest[bucket]` and then `older` list the earlier rows of a cell, latest first, so a search
    stops at the first that is too old. Cells that share a bucket only cost time.
    """
    for row in range(start, stop):
        y, x = plane[row, 0] / (2 * distance), plane[row, 1] / (2 * distance)
        low_y, low_x = int(np.floor(y - 0.5)), int(np.floor(x - 0.5))
        for corner in range(4):
            other = newest[_bucket(low_y + corner // 2, low_x + corner % 2, len(newest))]
            while other >= 0 and times[row] - times[other] <= longest_lag:
                dy, dx = plane[row, 0] - plane[other, 0], plane[row, 1] - plane[other, 1]
                if times[other] < times[row] and dy * dy + dx * dx <= distance * distance:
                    unite(parent, row, other)
                other = older[other]
        bucket = _bucket(int(np.floor(y)), int(np.floor(x)), len(newest))
        older[row], newest[bucket] = newest[bucket], row
