"""The localisation error, events (the rows of a molecule while it stays lit), beads and drift.

Rows come in the order of time, and all have a frame.

A bead stays lit for much of the recording, and stays a point. The drift is that of a bead, if one
helps, plus a path in the plane that is straight between a few moments.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_density.model.progress import report
from napari_density.neighbours.balls import count_within
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.nearest import squared_distance
from napari_density.neighbours.threads import run_chunks, run_in_order
from napari_density.points.sampling import pick_middle_rows

ERRORS_IN_REACH = 4.7
"""Two rows of one molecule are hardly ever more localisation errors apart than this."""

_MEDIAN_STEP = 2 * np.log(2) ** 0.5  # errors, between two rows of one molecule in a plane
_LAGS = 1, 8, 64  # frames; the longer ones serve where a program has merged adjacent frames
_MOST_QUERIES, _MOST_COMPARISONS = 10_000, 20_000_000
_CLEAR_EXCESS = 5.0  # deviations
_LEAST_ERROR = 1e-9  # of the field, for repeats that coincide exactly
_CELL = 4  # distances

_KNOTS = 9
_STUDIED, _FEWEST = 30_000, 200  # events
_PARTS = 4  # of the field, each of which gives a path of its own
_QUERIES, _PAIRS = 1500, 8000
# The stiffness of the path, and the kernel's width in errors for each round. A nearly straight
# path is found from few events, and a supple one then starts from it.
_STAGES = (1.0, (6, 6, 4)), (1e-3, (4, 2))
_STEPS = 10  # in a round
_MOMENTUM = 0.7  # unrelated pairs hold the path where it is, so plain steps are short
_LEAST_DRIFT = 1.5  # errors
_AGREEMENT = 5.0  # standard errors
_BEADS_TRIED = 5
_TOGETHER, _BEAD_DRIFT = 2.0, 3.0  # errors
_SHARPER = 3.0  # deviations of the number of close pairs

_SAMPLED_FRAMES = 400
_FEWEST_SIGHTINGS = 40
_MISSED = 10  # sampled frames in a row
_LEAST_DUTY = 0.4  # the share of its frames in which a bead is found
_SHORTEST_LIFE, _LONGEST_EVENT = 0.2, 200  # of the recording, and in frames
_MOST_ROWS_A_FRAME = 1.1
_POINT_SHARE = 0.9  # of the rows within twice the reach, which lie within half of it
_RARE = 0.1  # of all emitters; where more stay lit, they are the sample
_WIDEST_STEP = 2.5  # errors, as a median; a cluster's rows lie farther apart
_REACH, _DIMMEST = 7.0, 3.0  # errors
_SMOOTHED, _MEMORY = 15, 3  # sightings; a longer memory would lag behind a fast drift
_CLEAR_DRIFT = 4.5  # times the median distance of a bead's rows from its path, along an axis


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
        # A frame much later is emptier where the label bleaches, and would understate chance.
        distant = frames[0] + (now - frames[0] + min(span // 2, _LONGEST_EVENT * lag)) % span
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
            squared = squared_distance(plane, row, plane, other)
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


class Drift(NamedTuple):
    frames: np.ndarray
    path: np.ndarray
    """Where the sample is, at each of the frames."""

    def at(self, frames: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(frames, self.frames, along) for along in self.path.T])


def extent(path: np.ndarray) -> float:
    """The distance between the two places of a path that are farthest apart."""
    return float(np.linalg.norm(path[:, None] - path, axis=-1).max())


def estimate_drift(
    centres: np.ndarray, frames: np.ndarray, errors: np.ndarray, beads: list[Drift]
) -> Drift | None:
    """Of events, with the localisation error along each axis. None if they show no drift.

    Only beads tell the drift in depth, since events alone would take a scan of the focus for it.
    """
    rows = pick_middle_rows(centres[:, -2:], _STUDIED)
    centres, times = centres[rows], frames[rows]
    parts = np.array_split(np.argsort(centres[:, -1], kind="stable"), _PARTS)

    def count_pairs(drift: Drift | None) -> np.ndarray:
        steady = centres - drift.at(times) if drift else centres
        close = count_within(steady / errors, _TOGETHER) - 1
        return np.array([close[part].sum() / 2 for part in parts])

    def sharpest(present: Drift | None, others: list[Drift]) -> Drift | None:
        """A path must bring clearly more events together, and in every part of the field."""
        before, after = count_pairs(present), [count_pairs(other) for other in others]
        best = int(np.argmax(np.sum(after, axis=1)))
        gains = after[best] - before
        is_sharper = gains.min() > 0 and gains.sum() > _SHARPER * np.sqrt(before.sum())
        return others[best] if is_sharper else present

    least = _BEAD_DRIFT * errors[-1]
    moving = [bead for bead in beads if extent(bead.path) > least][:_BEADS_TRIED]
    drift = sharpest(_find_common_path(moving, beads, least), moving) if moving else None
    steady = centres - drift.at(times) if drift else centres
    if not (rest := _estimate_from_events(steady[:, -2:], times, errors[-1])):
        return drift
    moments = np.union1d(drift.frames, rest.frames) if drift else rest.frames
    path = drift.at(moments) if drift else np.zeros((_KNOTS, len(errors)))
    path[:, -2:] += rest.at(moments)
    return sharpest(drift, [Drift(moments, path)])


def _find_common_path(moving: list[Drift], beads: list[Drift], within: float) -> Drift | None:
    """A path that makes points of most beads, and of two at least, needs no events to back it."""
    for one in moving:
        alike = sum(extent(bead.path - one.at(bead.frames)) <= within for bead in beads)
        if alike > max(1, len(beads) / 2):
            return one
    return None


def _estimate_from_events(plane: np.ndarray, frames: np.ndarray, error: float) -> Drift | None:
    """None unless the parts of the field agree on a drift beyond the localisation error."""
    if len(plane) < _FEWEST or plane.shape[1] != 2 or np.ptp(frames) < _KNOTS:
        return None
    knots = np.linspace(frames.min(), frames.max(), _KNOTS)
    parts = np.array_split(np.argsort(plane[:, 1], kind="stable"), _PARTS)
    drift, paths = None, np.zeros((_PARTS, _KNOTS, 2))
    for stiffness, widths in _STAGES:
        for rows, path in zip(parts, paths, strict=True):
            for width in widths:
                path[:] = _shift_events(
                    plane[rows] / error, frames[rows], knots, path, width, stiffness
                )
        path = paths.mean(axis=0)
        doubt = np.sqrt(paths.var(axis=0, ddof=1).sum() / _PARTS)
        if extent(path) > _LEAST_DRIFT and np.linalg.norm(path) > _AGREEMENT * doubt:
            drift, paths[:] = Drift(knots, path * error), path
    return drift


def _shift_events(
    plane: np.ndarray,
    frames: np.ndarray,
    knots: np.ndarray,
    path: np.ndarray,
    width: float,
    stiffness: float,
) -> np.ndarray:
    """The path after mean shift on the differences between events. Lengths are in errors."""
    report()
    steady = plane - Drift(knots, path).at(frames)
    tree, asked = KDTree(steady), np.arange(0, len(plane), len(plane) // _QUERIES + 1)
    around = tree.query_ball_point(steady[asked[::16]], 3 * width, return_length=True).mean()
    asked = asked[:: int(around * len(asked) / _PAIRS) + 1]
    pairs = KDTree(steady[asked]).sparse_distance_matrix(tree, 3 * width, output_type="ndarray")
    first, second = asked[pairs["i"]], pairs["j"]
    # The path at any frame is a blend of its knots, so a pair's drift is linear in the path.
    blend = np.array([np.interp(frames, knots, alone) for alone in np.eye(_KNOTS)])
    shares = blend.take(first, axis=1) - blend.take(second, axis=1)
    apart = (plane[first] - plane[second]).T.copy()
    bends, before = np.diff(np.eye(_KNOTS), 2, axis=0), path
    for _ in range(_STEPS):  # least squares, each pair weighted by how close the path brings it
        left_y, left_x = apart - path.T @ shares
        weighted = shares * np.exp(-(left_y**2 + left_x**2) / (2 * width**2))
        normal, pull = weighted @ shares.T, weighted @ apart.T
        # Pairs say nothing of a shift that is common to all frames, nor of empty stretches.
        held = (np.trace(normal) + 1) * (stiffness * bends.T @ bends + 1 + 1e-9 * np.eye(_KNOTS))
        path, before = np.linalg.solve(normal + held, pull) + _MOMENTUM * (path - before), path
    return path


class Beads(NamedTuple):
    rows: np.ndarray
    """Whether each row is a bead's."""
    paths: list[Drift]
    """Of each bead. It is 0 along an axis where the bead stays within its own scatter."""


def find_beads(positions: np.ndarray, frames: np.ndarray, precision: np.ndarray) -> Beads:
    """The beads among rows in the order of time, each with its `precision`, or 0 for none.

    The brightest set the localisation error, so dimmer ones are looked for once those are gone.
    """
    marked, paths = np.zeros(len(frames), bool), []
    while (
        len(frames) and (found := _beads_of_typical_error(positions, frames, precision)).rows.any()
    ):
        marked[~marked] = found.rows
        paths += found.paths
        positions = positions.compress(~found.rows, axis=0)
        frames, precision = frames[~found.rows], precision[~found.rows]
    return Beads(marked, paths)


def _beads_of_typical_error(
    positions: np.ndarray, frames: np.ndarray, precision: np.ndarray
) -> Beads:
    beads = Beads(np.zeros(len(frames), bool), [])
    if not (error := estimate_error(positions, frames, lasting=True)):
        return beads
    plane, span = positions[:, -2:], frames[-1] - frames[0] + 1
    stride = max(1, span // _SAMPLED_FRAMES)
    sampled = np.flatnonzero(frames % stride == 0)
    ticks = frames[sampled] // stride
    emitter = link_events(plane[sampled], ticks, _REACH * error, _MISSED, _MEMORY)
    sightings = np.bincount(emitter)
    shortest = max(_SHORTEST_LIFE * span, _LONGEST_EVENT)
    lasting = []
    often = sightings[emitter] >= _FEWEST_SIGHTINGS
    for _, own in pd.Series(sampled[often]).groupby(emitter[often]):
        rows = own.to_numpy()
        life, seen = np.ptp(frames[rows]) + stride, len(np.unique(frames[rows]))
        own_error = np.clip(np.median(precision[rows]), error, _DIMMEST * error)
        # Second differences are √3 times as long as steps, and drift does not enter them.
        step = np.median(np.linalg.norm(np.diff(plane[rows], 2, axis=0), axis=1)) / 3**0.5
        single = len(rows) <= _MOST_ROWS_A_FRAME * seen and step <= _WIDEST_STEP * own_error
        if single and life >= shortest and seen * stride >= _LEAST_DUTY * life:
            lasting.append((rows, own_error))
    if len(lasting) > _RARE * len(sightings):
        return beads
    for rows, own_error in sorted(lasting, key=lambda each: -len(each[0])):
        if beads.rows[rows].mean() > 0.5:  # a stretch of a bead found before
            continue
        times, path = _smooth(frames[rows])[:, 0], _smooth(positions[rows])
        reach = _REACH * own_error
        near, distances = _find_rows_along(Drift(times, path[:, -2:]), plane, frames, 2 * reach)
        # On a densely lit structure some emitter is always near, but so are all the others.
        if np.mean(distances <= reach / 2) >= _POINT_SHARE:
            beads.rows[near[distances <= reach]] = True
            scatter = np.median(abs(positions[rows] - path), axis=0)
            is_clear = np.ptp(path, axis=0) > _CLEAR_DRIFT * scatter
            beads.paths.append(Drift(times, (path - path.mean(axis=0)) * is_clear))
    return beads


def _smooth(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).rolling(_SMOOTHED, 1, center=True).median().to_numpy()


def _find_rows_along(
    bead: Drift, plane: np.ndarray, frames: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows within reach of where the bead is in their frame, and their distances."""
    x, along = plane[:, -1], bead.path[:, -1]
    near = np.flatnonzero((x >= along.min() - reach) & (x <= along.max() + reach))
    distances = np.linalg.norm(plane[near] - bead.at(frames[near]), axis=1)
    return near[distances <= reach], distances[distances <= reach]
