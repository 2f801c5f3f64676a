"""The localisation error, and events: the rows of a molecule while it stays lit.

Rows come in the order of time, and all have a frame.
"""

import numpy as np

from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks, run_in_order

ERRORS_IN_REACH = 4.7
"""Two rows of one molecule are hardly ever more localisation errors apart than this."""

_MEDIAN_STEP = 2 * np.log(2) ** 0.5  # errors, between two rows of one molecule in a plane
_LAGS = 1, 8, 64  # frames; the longer ones serve where a program has merged adjacent frames
_MOST_QUERIES, _MOST_COMPARISONS = 10_000, 20_000_000
_CLEAR_EXCESS = 5.0  # deviations
_LEAST_ERROR = 1e-9  # of the field, for repeats that coincide exactly
_CELL = 4  # distances


def estimate_error(
    positions: np.ndarray, frames: np.ndarray, *, lasting: bool = False
) -> float | None:
    """The deviation of a molecule's rows along x or y; None if no molecule is seen twice.

    A row has a close neighbour in the next frame more often than in its own frame, or in a distant
    one, only because its molecule is still lit. The excess gives the steps of molecules (as in
    NeNA, by Endesfelder, Malkusch, Fricke and Heilemann). With `lasting`, emitters that are lit in
    distant frames too take part.
    """
    plane, span = np.ascontiguousarray(positions[:, -2:]), frames[-1] - frames[0] + 1
    for lag in (lag for lag in _LAGS[: 1 if lasting else None] if 4 * lag <= span):
        affordable = _MOST_COMPARISONS * span / (lag * len(frames))
        asked = np.arange(0, len(frames), int(len(frames) / min(_MOST_QUERIES, affordable)) + 1)
        now = frames[asked]
        distant = frames[0] + (now - frames[0] + span // 2) % span
        following, same, unrelated = (
            _nearest_in_frames(plane, frames, asked, first, last)
            for first, last in ((now + 1, now + lag), (now, now), (distant, distant + lag - 1))
        )
        steps = np.unique(following[np.isfinite(following)])
        found, beside, apart = (
            np.searchsorted(each, steps, "right") / len(asked)
            for each in (following, same, unrelated)
        )
        beside = np.maximum(beside - 2 * np.sqrt(beside / len(asked)), 0)  # its noise is multiplied
        by_chance = np.maximum(1 - (1 - beside) ** lag, 0 if lasting else apart)
        # Only steps that are mostly a molecule's own count: frames differ in how full they are.
        excess = np.where(found > 2 * by_chance, found - by_chance, 0)
        if np.any(excess * np.sqrt(len(asked) / (found + by_chance)) > _CLEAR_EXCESS):
            excess = (found - by_chance) / np.maximum(1 - by_chance, 0.5) * (excess > 0)
            median = steps[np.argmax(excess >= excess.max() / 2)]
            # Where coordinates were rounded, most steps can be 0.
            median = median or (steps[1] / 2 if excess[1:].max(initial=0) > excess[0] else 0)
            return max(median / _MEDIAN_STEP, _LEAST_ERROR * np.ptp(plane, axis=0).max()) or None
    return None


def _nearest_in_frames(
    plane: np.ndarray, frames: np.ndarray, asked: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """The sorted distances from the asked rows to their nearest others in a range of frames."""
    runs = np.searchsorted(frames, first), np.searchsorted(frames, last, "right")
    squared = np.full(len(asked), np.inf)
    run_chunks(_nearest_in_runs, len(asked), plane, asked, *runs, squared, first=1024)
    return np.sort(np.sqrt(squared))


@kernel
def _nearest_in_runs(
    start: int,
    stop: int,
    plane: np.ndarray,
    asked: np.ndarray,
    firsts: np.ndarray,
    ends: np.ndarray,
    least: np.ndarray,
) -> None:
    for query in range(start, stop):
        row = asked[query]
        for other in range(firsts[query], ends[query]):
            squared = 0.0
            for axis in range(plane.shape[1]):
                step = plane[row, axis] - plane[other, axis]
                squared += step * step
            if other != row and squared < least[query]:
                least[query] = squared


def link_events(
    positions: np.ndarray, frames: np.ndarray, distance: float, dark_time: int, memory: int = 16
) -> np.ndarray:
    """The event of each row, counted from 0 in the order of time.

    A row joins the nearest event whose recent mean is within the distance, in the last two axes,
    and that has been dark for no more than the dark time. The mean follows drift, since it is of
    about `memory` rows.
    """
    size = len(frames)
    means = np.zeros((size, 3))
    means[:, : min(2, positions.shape[1])], means[:, 2] = positions[:, -2:], 1
    newest = np.full(1 << min(size.bit_length(), 18), -1, np.int32)
    older, first = np.empty(size, np.int32), np.arange(size, dtype=np.int32)
    limits = float(distance), dark_time + 1.0, float(memory)
    run_in_order(_link, size, frames.astype(np.float64), *limits, newest, older, first, means)
    return (np.cumsum(first == np.arange(size)) - 1)[first]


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
    memory: float,
    newest: np.ndarray,
    older: np.ndarray,
    first: np.ndarray,
    means: np.ndarray,
) -> None:
    """Rows come in the order of time. An event's `first` row holds its mean y, x and count.

    `newest[bucket]` and then `older` list the earlier rows of a cell, latest first, so a search
    stops at the first that is too old. An event's latest row is within one distance of its mean,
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
                dy, dx = y - means[first[other], 0], x - means[first[other], 1]
                squared = dy * dy + dx * dx
                if squared < least:
                    best, least = first[other], squared
                other = older[other]
        if least <= distance * distance:
            first[row] = best
            means[best, 2] = min(means[best, 2] + 1, memory)
            means[best, 0] += (y - means[best, 0]) / means[best, 2]
            means[best, 1] += (x - means[best, 1]) / means[best, 2]
        bucket = _bucket(int(np.floor(cell_y)), int(np.floor(cell_x)), len(newest))
        older[row], newest[bucket] = newest[bucket], row
