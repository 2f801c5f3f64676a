"""Fiducial beads: single emitters that stay lit for much of the recording, and stay a point."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.points.molecules.drift import Drift
from napari_density.points.molecules.events import link_events, localisation_error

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
    if not (error := localisation_error(positions, frames, lasting=True)):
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
        times, path = _smoothed(frames[rows])[:, 0], _smoothed(positions[rows])
        reach = _REACH * own_error
        near, distances = _rows_along(Drift(times, path[:, -2:]), plane, frames, 2 * reach)
        # On a densely lit structure some emitter is always near, but so are all the others.
        if np.mean(distances <= reach / 2) >= _POINT_SHARE:
            beads.rows[near[distances <= reach]] = True
            scatter = np.median(abs(positions[rows] - path), axis=0)
            is_clear = np.ptp(path, axis=0) > _CLEAR_DRIFT * scatter
            beads.paths.append(Drift(times, (path - path.mean(axis=0)) * is_clear))
    return beads


def _smoothed(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).rolling(_SMOOTHED, 1, center=True).median().to_numpy()


def _rows_along(
    bead: Drift, plane: np.ndarray, frames: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows within reach of where the bead is in their frame, and their distances."""
    x, along = plane[:, -1], bead.path[:, -1]
    near = np.flatnonzero((x >= along.min() - reach) & (x <= along.max() + reach))
    distances = np.linalg.norm(plane[near] - bead.at(frames[near]), axis=1)
    return near[distances <= reach], distances[distances <= reach]
