"""Fiducial beads, and the drift of the sample: the path whose removal brings most events together.

A bead stays lit for much of the recording, and stays a point. The drift is that of a bead, if one
helps, plus a path in the plane that is straight between a few moments.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.progress import report
from napari_density.neighbours.balls import count_within
from napari_density.points.molecules.events import estimate_error, link_events
from napari_density.points.sampling import pick_middle_rows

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
    from scipy.spatial import KDTree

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
    shortest = max(_SHORTEST_LIFE * span, min(_LONGEST_EVENT, (1 - _SHORTEST_LIFE) * span))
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
