"""The molecule of each localisation: rows become events, and events become molecules."""

from typing import NamedTuple

import numpy as np

from napari_density.model.units import round_digits
from napari_density.points.molecules.beads import find_beads
from napari_density.points.molecules.drift import Drift, estimate_drift, extent
from napari_density.points.molecules.events import ERRORS_IN_REACH, link_events, localisation_error
from napari_density.points.molecules.merging import (
    EVENTS,
    FIRST,
    LAST,
    WEIGHT,
    Limits,
    limits_of_lone,
    merge_events,
)
from napari_density.points.sampling import time_order

_FLICKER = 1  # frames for which an event may go unseen
_WOBBLE = 0.35  # errors: what no number of rows averages out, such as residual drift
_PRECISION_RANGE = 0.3, 3.0  # times the median, within which a stated precision is believed
_LEAST_BEAD_DRIFT = 3.0  # errors


class Molecules(NamedTuple):
    of_row: np.ndarray
    """Counted from 0; -1 for a bead."""
    positions: np.ndarray
    """Without the drift."""
    distance: float | None
    """`ERRORS_IN_REACH` localisation errors. None if only beads were found."""
    dark_time: int | None
    """None if a molecule can return at any time."""
    beads: int
    drift: float


def find_molecules(
    positions: np.ndarray,
    frames: np.ndarray,
    *,
    precision: np.ndarray | None = None,
    traces: np.ndarray | None = None,
    distance: float | None = None,
    dark_time: int | None = None,
    whole: bool = False,
) -> Molecules | None:
    """None if nothing shows that molecules repeat. A row with no frame stands alone.

    `traces` numbers the rows that are known to be one event. With `whole`, two molecules had
    better be taken for one than one for two.
    """
    timed = np.count_nonzero(np.isfinite(frames))
    if not timed:
        return None
    order = time_order(positions, frames)
    rows, untimed = order[:timed], order[timed:]
    points, times = positions.take(rows, axis=0), frames[rows].astype(np.int64)
    # Where colours alternate, a channel has only every second or third frame.
    gaps = np.diff(times)
    stride = int(np.gcd.reduce(gaps[gaps > 0])) or 1
    times //= stride
    dark_steps = None if dark_time is None else (dark_time + 1) // stride - 1
    precision = np.zeros(len(frames)) if precision is None else np.nan_to_num(precision, posinf=0)
    beads: list[Drift] = []
    if traces is None:
        of_beads, beads = find_beads(points, times, precision[rows])
        if beads:
            rows, points, times = rows[~of_beads], points[~of_beads], times[~of_beads]
    typical, weights = _weights(precision[rows])
    if traces is not None:
        events = np.unique(traces[rows], return_inverse=True)[1]
        measured = _error_within(events, points[:, -1])
    else:
        measured = None if distance or not len(rows) else localisation_error(points, times)
    if not (error := measured or typical) and not distance and not beads:
        return None
    distance = distance or (round_digits(ERRORS_IN_REACH * error) if error else None)

    molecule, centres, drift = np.arange(len(rows)), points, 0.0
    if distance and len(rows):
        error = distance / ERRORS_IN_REACH
        if traces is None:
            flicker = _FLICKER if dark_steps is None else min(dark_steps, _FLICKER)
            events = link_events(points, times, distance, flicker)
        moving = [bead for bead in beads if extent(bead.path) > _LEAST_BEAD_DRIFT * error]
        molecule, centres, dark_steps, drift = _merged(
            points, times, events, weights, error, moving, dark_steps, whole
        )
        if dark_time is None and dark_steps is not None:
            dark_time = (dark_steps + 1) * stride - 1
        if not drift and 2 * len(moving) > len(beads):  # molecules seen only once show no drift
            drift = float(np.median([extent(bead.path) for bead in moving]))
    of_row = np.full(len(frames), -1)
    of_row[rows], of_row[untimed] = molecule, len(centres) + np.arange(len(untimed))
    centres = np.vstack([centres, positions[untimed]])
    return Molecules(of_row, centres, distance, dark_time, len(beads), drift)


def _merged(
    points: np.ndarray,
    frames: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    error: float,
    beads: list[Drift],
    dark_time: int | None,
    whole: bool,
) -> tuple[np.ndarray, np.ndarray, int | None, float]:
    """Each row's molecule, the molecules' positions, the dark time and the drift."""
    centres, states = _means(events, points, weights), np.zeros((events.max() + 1, 5))
    states[:, WEIGHT] = 1 / (1 / np.bincount(events, weights) + _WOBBLE**2)
    states[:, EVENTS] = 1
    states[events, LAST], states[events[::-1], FIRST] = frames, frames[::-1]
    middles = states[:, [FIRST, LAST]].mean(axis=1)
    errors = np.full(points.shape[1], error)
    if len(errors) > 2:  # depth is known less well, and taken to be so where nothing tells
        errors[0] = max(error, _error_within(events, points[:, 0]) or 3 * error)
    if drift := estimate_drift(centres, middles, errors, beads):
        centres -= drift.at(middles)
    scaled = centres / errors
    limits = limits_of_lone(scaled, states)
    if dark_time is None and np.isfinite(limits.dark_time):
        dark_time = int(limits.dark_time)
    limits = limits._replace(dark_time=np.inf if dark_time is None else float(dark_time))
    molecule = merge_events(scaled, states, Limits(limits.dark_time) if whole else limits)
    places = _means(molecule, centres, states[:, WEIGHT])
    return molecule[events], places, dark_time, extent(drift.path) if drift else 0.0


def _weights(precision: np.ndarray) -> tuple[float | None, np.ndarray]:
    """The typical stated precision, and each row's inverse variance relative to it."""
    if not (known := precision > 0).any():
        return None, np.ones(len(precision))
    typical = float(np.median(precision[known]))
    return typical, np.clip(np.where(known, precision / typical, 1), *_PRECISION_RANGE) ** -2.0


def _means(groups: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.bincount(groups, weights)
    return np.column_stack([np.bincount(groups, weights * along) / totals for along in points.T])


def _error_within(events: np.ndarray, values: np.ndarray) -> float | None:
    """The pooled deviation of the rows from their event's mean; None if that is 0 or unknown."""
    counts = np.bincount(events)
    squares = ((values - (np.bincount(events, values) / counts)[events]) ** 2).sum()
    return float(np.sqrt(squares / max(len(values) - len(counts), 1))) or None
