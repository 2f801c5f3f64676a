"""Molecules that are localised again and again: telling that they are, and linking their rows."""

from typing import NamedTuple

import numpy as np

from napari_density.model.units import rounded
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_in_order
from napari_density.points.sampling import draw_lots, nearest_rows, time_order

_STUDIED_ROWS = 10_000
_FEWEST_ROWS = 20
_NEIGHBOURS = 8
_CLEAR_EXCESS = 2.0  # over the root of the number of rows; chance gives about 0.5
_DISTANCE_IN_STEPS = 2.8  # median steps; nearly 5 times the precision
_GENEROUS = 1.5
_TIMES_CHANCE = 2.0  # a gap that is no commoner than this is more likely a new molecule
_MOST_ROWS_A_FRAME = 2.5  # one molecule gives one row a frame, and merged neighbours a few more
_LEAST_DISTANCE = 1e-9  # of the field, for repeats that coincide exactly
_CELL = 4  # distances


class Blinking(NamedTuple):
    """How far from a molecule, in the plane and in time, its next localisation may lie."""

    distance: float
    dark_time: int


def estimate_blinking(positions: np.ndarray, frames: np.ndarray) -> Blinking | None:
    """None unless points that are near in space are nearer in time than points at large are.

    The molecules of a real cluster light up at unrelated times, so clustering alone has no such
    effect.
    """
    known = np.flatnonzero(np.isfinite(frames))
    if len(known) < _FEWEST_ROWS:
        return None
    plane = np.take(positions[:, -2:], known, axis=0)
    rows = known[nearest_rows(plane, _STUDIED_ROWS, plane[draw_lots(plane).argmin()])]
    rows = rows[np.argsort(draw_lots(np.column_stack([positions[rows], frames[rows]])))]
    plane, times = positions[rows, -2:], frames[rows]
    rough = _from_neighbours(plane, times)
    if rough is None:
        return None
    blinking = _from_repeats(plane, times, rough)
    # A cluster that comes and goes also links in time, but holds many points at once.
    molecules = link_blinks(plane, times, blinking)
    occupied = np.unique(np.column_stack([molecules, times]), axis=0)[:, 0].astype(np.int64)
    rows_a_frame = np.bincount(molecules) / np.bincount(occupied)
    return blinking if np.median(rows_a_frame[molecules]) <= _MOST_ROWS_A_FRAME else None


def _from_neighbours(plane: np.ndarray, times: np.ndarray) -> Blinking | None:
    """A first estimate, from the lags that neighbours have more often than shuffled rows do."""
    from scipy.spatial import KDTree

    distances, near = (a[:, 1:] for a in KDTree(plane).query(plane, _NEIGHBOURS + 1))
    lags = np.abs(times[near] - times[:, None])
    unrelated = np.abs([times - np.roll(times, step + 1) for step in range(_NEIGHBOURS)])
    tried, counts = np.unique(lags, return_counts=True)
    by_chance = np.searchsorted(np.sort(unrelated, axis=None), tried, side="right")
    excess = (np.cumsum(counts) - by_chance) / lags.size
    if excess.max() * np.sqrt(len(times)) < _CLEAR_EXCESS:
        return None
    typical = max(1, tried[np.argmax(excess >= excess.max() / 2)])
    soonest = np.arange(len(times)), np.where(lags > 0, lags, np.inf).argmin(axis=1)
    steps = distances[soonest][(lags[soonest] > 0) & (lags[soonest] <= typical)]
    least = _LEAST_DISTANCE * np.ptp(plane, axis=0).max()
    if not len(steps) or not least:
        return None
    distance = max(_DISTANCE_IN_STEPS * np.median(steps), least)
    return Blinking(float(distance), int(max(1, tried[excess.argmax()])))


def _from_repeats(plane: np.ndarray, times: np.ndarray, rough: Blinking) -> Blinking:
    """Link too generously, and measure the steps from each row to its molecule's next.

    Gaps longer than the rough dark time lead to other molecules, and show how common that is.
    """
    longest = rough.dark_time
    molecules = link_blinks(plane, times, Blinking(_GENEROUS * rough.distance, 2 * longest))
    order = np.lexsort((times, molecules))
    same = np.diff(molecules[order]) == 0
    gaps = np.diff(times[order])[same]
    steps = np.linalg.norm(np.diff(plane[order], axis=0), axis=1)[same]
    tried, counts = np.unique(gaps[gaps <= longest], return_counts=True)
    if not len(tried):
        return rough
    # Each row waits for a next one, which chance brings at a steady rate for each frame waited.
    waits = np.sort(np.r_[gaps, np.full(len(times) - len(gaps), 2 * longest)])
    shorter = np.searchsorted(waits, tried)
    waited = np.r_[0, np.cumsum(waits)][shorter] + tried * (len(waits) - shorter)
    rate = np.count_nonzero(gaps > longest) / np.maximum(waits - longest, 0).sum()
    gap = tried[np.argmax(np.cumsum(counts) - _TIMES_CHANCE * rate * waited)]
    distance = _DISTANCE_IN_STEPS * np.median(steps[gaps <= np.median(gaps)]) or rough.distance
    return Blinking(rounded(distance), int(max(gap - 1, 0)))


def link_blinks(positions: np.ndarray, frames: np.ndarray, blinking: Blinking) -> np.ndarray:
    """The molecule of each row, counted from 0.

    In the order of time, a row joins the nearest molecule whose mean is within the distance, in
    the last two axes, and that has been dark for no more than the dark time. Molecules never
    unite, so a dense cluster does not melt into one. A row with no frame stands alone.
    """
    order = time_order(positions, frames)
    plane = np.zeros((len(order), 2))
    plane[:, : positions.shape[1]] = np.take(positions[:, -2:], order, axis=0)
    times = frames[order].astype(np.float64)
    newest = np.full(1 << len(order).bit_length(), -1, np.int32)
    older, first = np.empty(len(order), np.int32), np.arange(len(order), dtype=np.int32)
    means = np.column_stack([plane, np.ones(len(order))])
    limits = float(blinking.distance), blinking.dark_time + 1.0
    run_in_order(_link, int(np.isfinite(times).sum()), times, *limits, newest, older, first, means)
    molecules = np.empty(len(order), np.int64)
    molecules[order] = (np.cumsum(first == np.arange(len(order))) - 1)[first]
    return molecules


@inlined
def _bucket(cell_y: int, cell_x: int, buckets: int) -> int:
    return (cell_y * 2654435761 + cell_x) & (buckets - 1)


@kernel
def _link(
    start: int,
    stop: int,
    times: np.ndarray,
    distance: float,
    longest_lag: float,
    newest: np.ndarray,
    older: np.ndarray,
    first: np.ndarray,
    means: np.ndarray,
) -> None:
    """Rows come in the order of time. A molecule's `first` row holds its mean y, x and count.

    `newest[bucket]` and then `older` list the earlier rows of a cell, latest first, so a search
    stops at the first that is too old. A molecule's latest row is within one distance of its mean,
    so within two of any row that can join it, and the four nearest cells reach that far.
    """
    for row in range(start, stop):
        y, x = means[row, 0], means[row, 1]
        cell_y, cell_x = y / (_CELL * distance), x / (_CELL * distance)
        low_y, low_x = int(np.floor(cell_y - 0.5)), int(np.floor(cell_x - 0.5))
        best, least = row, np.inf
        for corner in range(4):
            other = newest[_bucket(low_y + corner // 2, low_x + corner % 2, len(newest))]
            while other >= 0 and times[row] - times[other] <= longest_lag and least > 0:
                squared = (y - means[first[other], 0]) ** 2 + (x - means[first[other], 1]) ** 2
                if squared < least:
                    best, least = first[other], squared
                other = older[other]
        if least <= distance * distance:
            first[row] = best
            means[best, 2] += 1
            means[best, 0] += (y - means[best, 0]) / means[best, 2]
            means[best, 1] += (x - means[best, 1]) / means[best, 2]
        bucket = _bucket(int(np.floor(cell_y)), int(np.floor(cell_x)), len(newest))
        older[row], newest[bucket] = newest[bucket], row
