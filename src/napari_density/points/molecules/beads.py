"""Fiducial beads: single emitters that stay lit for much of the recording."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.points.molecules.drift import extent
from napari_density.points.molecules.events import link_events, localisation_error

_SAMPLED_FRAMES = 400
_FEWEST_SIGHTINGS = 40
_MISSED = 10  # sampled frames in a row
_LEAST_DUTY = 0.4  # the share of its frames in which a bead is found
_SHORTEST_LIFE, _LONGEST_EVENT = 0.2, 200  # of the recording, and in frames
_MOST_ROWS_A_FRAME = 1.1
_RARE = 0.1  # of all emitters; where more stay lit, they are the sample
_WIDEST_STEP = 2.5  # errors, as a median; a cluster's rows lie farther apart
_REACH = 7.0  # errors
_SMOOTHED = 15  # sightings
_CLEAR_DRIFT = 2.5  # times the median distance of a bead's rows from its path


class Beads(NamedTuple):
    rows: np.ndarray
    """Whether each row is a bead's."""
    drifts: list[float]
    """How far each bead moves; 0 where that is within its own scatter."""


def find_beads(positions: np.ndarray, frames: np.ndarray) -> Beads:
    """The beads among rows that are in the order of time.

    The brightest set the localisation error, so dimmer ones are looked for once those are gone.
    """
    marked, drifts = np.zeros(len(frames), bool), []
    while len(frames) and (found := _beads_of_typical_error(positions, frames)).rows.any():
        marked[~marked] = found.rows
        drifts += found.drifts
        positions, frames = positions.compress(~found.rows, axis=0), frames[~found.rows]
    return Beads(marked, drifts)


def _beads_of_typical_error(positions: np.ndarray, frames: np.ndarray) -> Beads:
    beads = Beads(np.zeros(len(frames), bool), [])
    if not (error := localisation_error(positions, frames, lasting=True)):
        return beads
    plane, span = positions[:, -2:], frames[-1] - frames[0] + 1
    stride = max(1, span // _SAMPLED_FRAMES)
    sampled = np.flatnonzero(frames % stride == 0)
    ticks = frames[sampled] // stride
    emitter = link_events(plane[sampled], ticks, _REACH * error, _MISSED)
    sightings = np.bincount(emitter)
    shortest = max(_SHORTEST_LIFE * span, min(_LONGEST_EVENT, (1 - _SHORTEST_LIFE) * span))
    lasting = []
    often = sightings[emitter] >= _FEWEST_SIGHTINGS
    for _, own in pd.Series(sampled[often]).groupby(emitter[often]):
        rows = own.to_numpy()
        life, seen = np.ptp(frames[rows]) + stride, len(np.unique(frames[rows]))
        step = np.median(np.linalg.norm(np.diff(plane[rows], axis=0), axis=1))
        single = len(rows) <= _MOST_ROWS_A_FRAME * seen and step <= _WIDEST_STEP * error
        if single and life >= shortest and seen * stride >= _LEAST_DUTY * life:
            lasting.append(rows)
    if len(lasting) > _RARE * len(sightings):
        return beads
    for rows in sorted(lasting, key=len, reverse=True):
        if not beads.rows[rows].mean() > 0.5:  # else it is a stretch of a bead found before
            path = pd.DataFrame(plane[rows]).rolling(_SMOOTHED, 1, center=True).median().to_numpy()
            _mark_along(path, frames[rows], plane, frames, _REACH * error, beads.rows)
            moved, scatter = extent(path), np.median(np.linalg.norm(plane[rows] - path, axis=1))
            beads.drifts.append(moved if moved > _CLEAR_DRIFT * scatter else 0.0)
    return beads


def _mark_along(
    path: np.ndarray,
    times: np.ndarray,
    plane: np.ndarray,
    frames: np.ndarray,
    reach: float,
    marked: np.ndarray,
) -> None:
    x = plane[:, -1]
    near = np.flatnonzero((x >= path[:, -1].min() - reach) & (x <= path[:, -1].max() + reach))
    there = np.column_stack([np.interp(frames[near], times, along) for along in path.T])
    marked[near[np.linalg.norm(plane[near] - there, axis=1) <= reach]] = True
