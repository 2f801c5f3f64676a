"""The molecule of each localisation: rows become events, and events become molecules."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.point_options import PointOptions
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
    shifts: np.ndarray | None
    """The drift at each row; None if there is none."""
    histories: pd.DataFrame
    """Each molecule's precision, rows, events, first and last frame, and mean dark time."""


def find_molecules(
    positions: np.ndarray,
    frames: np.ndarray,
    options: PointOptions | None = None,
    *,
    precision: np.ndarray | None = None,
    traces: np.ndarray | None = None,
) -> Molecules | None:
    """None if nothing shows that molecules repeat. A row with no frame stands alone.

    `traces` numbers the rows that are known to be one event.
    """
    options = options or PointOptions()
    distance, dark_time = options.blink_distance, options.dark_time
    timed = np.count_nonzero(np.isfinite(frames))
    if not timed:
        return None
    order = time_order(positions, frames)
    rows, untimed = order[:timed], order[timed:]
    points, times = positions.take(rows, axis=0), frames[rows].astype(np.int64)
    # Where colours alternate, a channel has only every second or third frame.
    gaps = np.diff(times)
    stride = int(np.gcd.reduce(gaps[gaps > 0])) or 1
    times, phase = times // stride, times[0] % stride
    dark_steps = None if dark_time is None else (dark_time + 1) // stride - 1
    precision = np.zeros(len(frames)) if precision is None else np.nan_to_num(precision, posinf=0)
    beads: list[Drift] = []
    if traces is None and options.remove_beads:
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

    error = distance / ERRORS_IN_REACH if distance else np.nan
    if traces is None and distance and len(rows):
        flicker = _FLICKER if dark_steps is None else min(dark_steps, _FLICKER)
        events = link_events(points, times, distance, flicker)
    elif not distance or not len(rows):
        events = np.arange(len(rows))
    centres, states = _means(events, points, weights), _states(events, times, weights)
    molecule, drift = np.arange(len(states)), None
    if distance and len(rows):
        errors = np.full(points.shape[1], error)
        if len(errors) > 2:  # depth is known less well, and taken to be so where nothing tells
            errors[0] = max(error, _error_within(events, points[:, 0]) or 3 * error)
        middles = states[:, [FIRST, LAST]].mean(axis=1)
        if options.correct_drift and (drift := estimate_drift(centres, middles, errors, beads)):
            centres -= drift.at(middles)
        limits = limits_of_lone(centres / errors, states)
        if dark_steps is not None:
            limits = limits._replace(dark_time=float(dark_steps))
        elif np.isfinite(limits.dark_time):
            limits = limits._replace(dark_time=limits.dark_time // 1)
            dark_time = (int(limits.dark_time) + 1) * stride - 1
        # Where rows are kept, two molecules had better be taken for one than one for two.
        limits = Limits(limits.dark_time) if options.blinking == "keep" else limits
        molecule = merge_events(centres / errors, states, limits)

    places = np.vstack([_means(molecule, centres, states[:, WEIGHT]), positions[untimed]])
    of_row = np.full(len(frames), -1)
    of_row[rows], of_row[untimed] = (
        molecule[events],
        np.arange(len(places) - len(untimed), len(places)),
    )
    states[:, [FIRST, LAST]] = states[:, [FIRST, LAST]] * stride + phase
    histories = _histories(molecule, states, of_row, error, stride)
    shifts = np.nan_to_num(drift.at(frames // stride)) if drift else None
    length = extent(drift.path) if drift else 0.0
    return Molecules(of_row, places, distance, dark_time, len(beads), length, shifts, histories)


def _states(events: np.ndarray, frames: np.ndarray, weights: np.ndarray) -> np.ndarray:
    states = np.zeros((events.max(initial=-1) + 1, 5))
    states[:, WEIGHT] = 1 / (1 / np.bincount(events, weights) + _WOBBLE**2)
    states[:, EVENTS] = 1
    states[events, LAST], states[events[::-1], FIRST] = frames, frames[::-1]
    return states


def _histories(
    molecule: np.ndarray, states: np.ndarray, of_row: np.ndarray, error: float, stride: int
) -> pd.DataFrame:
    """A molecule that is a row with no frame has only its count of rows."""
    rows, events = np.bincount(of_row + 1)[1:], np.bincount(molecule)
    first, last = np.full(len(events), np.inf), np.full(len(events), -np.inf)
    np.minimum.at(first, molecule, states[:, FIRST])
    np.maximum.at(last, molecule, states[:, LAST])
    lit = np.bincount(molecule, states[:, LAST] - states[:, FIRST] + stride)
    dark = np.maximum(last - first + stride - lit, 0) / np.where(events > 1, events - 1, np.nan)
    table = pd.DataFrame({"precision": error / np.sqrt(np.bincount(molecule, states[:, WEIGHT]))})
    table = table.assign(events=events, first_frame=first.astype(int), last_frame=last.astype(int))
    table = table.assign(mean_dark_time=dark).reindex(range(len(rows)))
    table.insert(1, "rows", rows)
    return table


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
