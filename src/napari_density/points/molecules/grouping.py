"""The molecule of each localisation: rows become events, and events become molecules.

Whatever the label, one molecule's events scatter only by the localisation error. So groups of
events unite, closest first (by Ward's criterion), for as long as the union passes a χ² test of
that, and rests no longer than lone molecules do.

In a crowd that test cannot tell all molecules apart, so there a union with more events than lone
molecules have is parted again. A lone one never is: some molecules blink very often.

While events are merged, lengths are in localisation errors.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree as SciPyTree

from napari_density.methods.peaks import tree_roots
from napari_density.model.point_options import PointOptions
from napari_density.model.progress import aside, report
from napari_density.model.units import round_digits
from napari_density.neighbours.arrays import group_means
from napari_density.neighbours.balls import count_within
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    build_tree,
    leaf_of,
    next_hits,
    search_scratch,
    start_search,
)
from napari_density.neighbours.threads import run_chunks
from napari_density.points.molecules.events import (
    ERRORS_IN_REACH,
    Drift,
    estimate_drift,
    estimate_error,
    extent,
    find_beads,
    link_events,
)
from napari_density.points.sampling import order_by_time, pick_middle_rows

# The columns of a group's state.
WEIGHT, SCATTER, EVENTS, FIRST, LAST = range(5)

_DEVIATIONS, _SLACK = 2.6, 1.05  # of the χ² test; errors have longer tails than a Gaussian
_FARTHEST = 7.0
_STUDIED = 20_000  # events
_LONE_SHARE, _FEWEST_LONE = 0.3, 15
_NEIGHBOURS = 6
_COINCIDENCE_AREA = 100.0  # within which another molecule would be taken for the same
_LONG_GAP = 0.25  # of the recording; a label that rests longer may return at any time
_STRETCH, _SHORTEST_STRETCH = 3.0, 0.01  # times a gap, and of the recording
_MISSED_SHARE, _DARK_MARGIN = 0.01, 2.0
_BUSY_SHARE = 0.1  # of lone molecules, which in a crowd would be parted
_CROWD_RADIUS = 5.0

_FLICKER = 1  # frames for which an event may go unseen
_WOBBLE = 0.35  # errors: what no number of rows averages out, such as residual drift
_PRECISION_RANGE = 0.3, 3.0  # times the median, within which a stated precision is believed


class Limits(NamedTuple):
    """The most that one molecule does."""

    dark_time: float = np.inf
    events: float = np.inf


def find_limits_of_lone(centres: np.ndarray, states: np.ndarray) -> Limits:
    """The limits as the molecules in the emptiest places show them, merged with no limit."""
    rows = pick_middle_rows(centres, _STUDIED)
    centres, states = centres[rows], states[rows]
    molecule = merge_events(centres, states, Limits())
    events = np.bincount(molecule)
    if len(events) * _LONE_SHARE < _FEWEST_LONE:
        return Limits()
    places = np.column_stack([np.bincount(molecule, along) / events for along in centres.T[-2:]])
    reach = SciPyTree(places).query(places, [3, _NEIGHBOURS + 1])[0]
    lone = reach[:, 0] >= np.quantile(reach[:, 0], 1 - _LONE_SHARE)
    order = np.lexsort((states[:, FIRST], molecule))
    order = order[lone[molecule[order]]]
    gaps = (states[order[1:], FIRST] - states[order[:-1], LAST])[np.diff(molecule[order]) == 0]
    density = _NEIGHBOURS / (np.pi * np.maximum(reach[lone, 1], 1) ** 2)
    span = states[:, LAST].max() - states[:, FIRST].min() + 1
    dark_time = _longest_rest(np.maximum(gaps, 0) / span, _COINCIDENCE_AREA * density) * span
    return Limits(dark_time, max(2.0, np.quantile(events[lone], 1 - _BUSY_SHARE)))


def _longest_rest(gaps: np.ndarray, coincidences: np.ndarray) -> float:
    """The gap, as a share of the recording, beyond which nearly all lie between two molecules.

    Each lone place holds a second molecule with at most the chance in `coincidences`. A gap between
    two molecules exceeds the share g with the chance (1 - g)², so the longest tell their number.
    """
    unrelated = np.count_nonzero(gaps > _LONG_GAP) / (1 - _LONG_GAP) ** 2
    if unrelated > np.clip(coincidences, _MISSED_SHARE, 0.5).sum() + 2:
        return np.inf
    tried = np.r_[0, np.sort(gaps)]

    def between(shortest: np.ndarray | float, longest: np.ndarray | float) -> np.ndarray:
        return np.searchsorted(tried, longest, "right") - np.searchsorted(tried, shortest, "right")

    ends = np.maximum(_STRETCH * tried, _SHORTEST_STRETCH)
    by_chance = unrelated * 2 * (ends - tried)
    void = between(tried, ends) <= 2 * by_chance + _MISSED_SHARE * len(coincidences) + 1
    # A tail that only fades into chance, as a power law does, has no end.
    steep = between(tried / _STRETCH, tried) >= _STRETCH * between(tried, ends)
    longest = _DARK_MARGIN * tried[void & (steep | (tried == 0))].min(initial=np.inf)
    return longest if longest < _LONG_GAP else np.inf


@aside()
def merge_events(centres: np.ndarray, states: np.ndarray, limits: Limits) -> np.ndarray:
    """The molecule of each event, counted from 0 in the order of their first events."""
    centres, states = centres.copy(), states.copy()
    leader = active = np.arange(len(centres))
    leader, unions, swept = leader.copy(), np.full((len(centres), 2), -1), 0
    while len(active) != swept:
        # A group that found no partner sits out, until a further sweep offers it the new unions.
        swept = len(active)
        while len(active) > 1:
            report()
            tree = build_tree(centres[active])
            active = active[tree.order]
            own, partners = states[active], np.empty(len(active), np.int64)
            arguments = tree, own, 1 / own[:, WEIGHT].min(), limits.dark_time, partners
            run_chunks(_choose_partners, len(active), *arguments, scratch=search_scratch(tree))
            _unite(active, partners, centres, states, leader, unions)
            active = active[(partners >= 0) & (leader[active] == active)]
        active = np.flatnonzero(leader == np.arange(len(leader)))
    if np.isfinite(limits.events):
        neighbours = count_within(centres[active], _CROWD_RADIUS) - 1
        _part_busy(active, neighbours, states[:, EVENTS], limits.events, leader, unions)
    return (np.cumsum(leader == np.arange(len(leader))) - 1)[tree_roots(leader)]


def _part_busy(
    groups: np.ndarray,
    neighbours: np.ndarray,
    events: np.ndarray,
    most: float,
    leader: np.ndarray,
    unions: np.ndarray,
) -> None:
    """Undo the last union of each group with too many events, once for each neighbour it has."""
    while (busy := (events[groups] > most) & (neighbours > 0)).any():
        groups, neighbours = groups[busy], neighbours[busy] - 1
        parted = unions[groups, 0]
        leader[parted], unions[groups, 0] = parted, unions[parted, 1]
        events[groups] -= events[parted]
        groups, neighbours = np.r_[groups, parted], np.r_[neighbours, neighbours]


@inlined
def _most_scatter(freedom: float) -> float:
    """A high quantile of χ², by the formula of Wilson and Hilferty."""
    variance = 2 / (9 * freedom)
    root = 1 - variance + _DEVIATIONS * np.sqrt(variance)
    return _SLACK * freedom * (root * root * root)


@loop
def _choose_partners(
    start: int,
    stop: int,
    tree: KDTree,
    states: np.ndarray,
    widest: float,
    dark_time: float,
    partners: np.ndarray,
    scratch: Scratch,
) -> None:
    """The cheapest group to unite with, or -1. Costs are symmetric, so some choice is mutual."""
    stack, squared, dims = scratch.stack, scratch.gaps, tree.points.shape[1]
    for a in range(start, stop):
        variance, query = 1 / states[a, WEIGHT], tree.points[a]
        best, least, bound = -1, np.inf, _FARTHEST * _FARTHEST
        top = start_search(leaf_of(tree, a), stack)
        while top:
            first, hits, top = next_hits(tree, query, bound, stack, top, squared)
            while hits:
                lane, hits = pop_lane(hits)
                b = first + lane
                cost = squared[lane] / (variance + 1 / states[b, WEIGHT])
                # Ties go to the nearest in the tree, so that a pile halves in each round.
                if b == a or cost > least or (cost == least and a ^ b > a ^ best):
                    continue
                events = states[a, EVENTS] + states[b, EVENTS]
                gap = max(states[a, FIRST] - states[b, LAST], states[b, FIRST] - states[a, LAST])
                scatter = states[a, SCATTER] + states[b, SCATTER] + cost
                if gap - 1 > dark_time:
                    continue
                if scatter <= _most_scatter(dims * (events - 1)):
                    best, least = b, cost
                    bound = min(bound, cost * (variance + widest) * (1 + 1e-9))
        partners[a] = best


@kernel
def _unite(
    groups: np.ndarray,
    partners: np.ndarray,
    centres: np.ndarray,
    states: np.ndarray,
    leader: np.ndarray,
    unions: np.ndarray,
) -> None:
    """Groups that chose each other become one, under the earlier.

    `unions` holds the last group that each took in, and the one taken in before each.
    """
    for place in range(len(groups)):
        a, b = groups[place], groups[partners[place]]
        if partners[place] < 0 or partners[partners[place]] != place or a > b:
            continue
        share = states[b, WEIGHT] / (states[a, WEIGHT] + states[b, WEIGHT])
        for axis in range(centres.shape[1]):
            step = centres[b, axis] - centres[a, axis]
            states[a, SCATTER] += states[a, WEIGHT] * share * (step * step)
            centres[a, axis] += share * step
        states[a, WEIGHT] += states[b, WEIGHT]
        states[a, SCATTER] += states[b, SCATTER]
        states[a, EVENTS] += states[b, EVENTS]
        states[a, FIRST] = min(states[a, FIRST], states[b, FIRST])
        states[a, LAST] = max(states[a, LAST], states[b, LAST])
        leader[b], unions[b, 1], unions[a, 0] = a, unions[a, 0], b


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
    order = order_by_time(positions, frames)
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
    typical, weights = _weigh_rows(precision[rows])
    if traces is not None:
        events = np.unique(traces[rows], return_inverse=True)[1]
        measured = _error_within(events, points[:, -1])
    else:
        measured = None if distance or not len(rows) else estimate_error(points, times)
    if not (error := measured or typical) and not distance and not beads:
        return None
    distance = distance or (round_digits(ERRORS_IN_REACH * error) if error else None)

    error = distance / ERRORS_IN_REACH if distance else np.nan
    if traces is None and distance and len(rows):
        flicker = _FLICKER if dark_steps is None else min(dark_steps, _FLICKER)
        events = link_events(points, times, distance, flicker)
    elif not distance or not len(rows):
        events = np.arange(len(rows))
    centres, states = group_means(events, points, weights), _states(events, times, weights)
    molecule, drift = np.arange(len(states)), None
    if distance and len(rows):
        errors = np.full(points.shape[1], error)
        if len(errors) > 2:  # depth is known less well, and taken to be so where nothing tells
            errors[0] = max(error, _error_within(events, points[:, 0]) or 3 * error)
        middles = states[:, [FIRST, LAST]].mean(axis=1)
        if options.correct_drift and (drift := estimate_drift(centres, middles, errors, beads)):
            centres -= drift.at(middles)
        limits = find_limits_of_lone(centres / errors, states)
        if dark_steps is not None:
            limits = limits._replace(dark_time=float(dark_steps))
        elif np.isfinite(limits.dark_time):
            limits = limits._replace(dark_time=limits.dark_time // 1)
            dark_time = (int(limits.dark_time) + 1) * stride - 1
        # Where rows are kept, two molecules had better be taken for one than one for two.
        limits = Limits(limits.dark_time) if options.blinking == "keep" else limits
        molecule = merge_events(centres / errors, states, limits)

    places = np.vstack([group_means(molecule, centres, states[:, WEIGHT]), positions[untimed]])
    of_row = np.full(len(frames), -1)
    of_row[rows] = molecule[events]
    of_row[untimed] = np.arange(len(places) - len(untimed), len(places))
    states[:, [FIRST, LAST]] = states[:, [FIRST, LAST]] * stride + phase
    histories = _tabulate_histories(molecule, states, of_row, error, stride)
    shifts = np.nan_to_num(drift.at(frames // stride)) if drift else None
    length = extent(drift.path) if drift else 0.0
    return Molecules(of_row, places, distance, dark_time, len(beads), length, shifts, histories)


def _states(events: np.ndarray, frames: np.ndarray, weights: np.ndarray) -> np.ndarray:
    states = np.zeros((events.max(initial=-1) + 1, 5))
    states[:, WEIGHT] = 1 / (1 / np.bincount(events, weights) + _WOBBLE**2)
    states[:, EVENTS] = 1
    states[events, LAST], states[events[::-1], FIRST] = frames, frames[::-1]
    return states


def _tabulate_histories(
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


def _weigh_rows(precision: np.ndarray) -> tuple[float | None, np.ndarray]:
    """The typical stated precision, and each row's inverse variance relative to it."""
    if not (known := precision > 0).any():
        return None, np.ones(len(precision))
    typical = float(np.median(precision[known]))
    return typical, np.clip(np.where(known, precision / typical, 1), *_PRECISION_RANGE) ** -2.0


def _error_within(events: np.ndarray, values: np.ndarray) -> float | None:
    """The pooled deviation of the rows from their event's mean; None if that is 0 or unknown."""
    counts = np.bincount(events)
    squares = ((values - (np.bincount(events, values) / counts)[events]) ** 2).sum()
    return float(np.sqrt(squares / max(len(values) - len(counts), 1))) or None
