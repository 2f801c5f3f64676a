"""Choosing the scale for tracks. Their rows lie close together even where nothing holds them.

So the clusters are the places where single tracks stay (`points.stays`), and those where more rows
gather than the same tracks bring together once each is shifted at random.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.progress import aside
from napari_density.model.units import round_digits
from napari_density.neighbours.balls import count_within
from napari_density.points.choice.mixture import Memberships
from napari_density.points.choice.scale import ChosenScale, choose_scale, find_best_scale
from napari_density.points.choice.views import DensityView, Field
from napari_density.points.sampling import draw_lots, find_nearest_rows
from napari_density.points.stays import TrackedItems, set_free
from napari_density.points.window import StudyWindow, find_window

# In the median distance of a stay's rows from its centre.
_PILOT, _REACH = 1.7, 2.5
_NARROWEST = 0.01  # of a free step, for rows that coincide
_LOOSEST = 3.0  # times the typical stay; a far wider one is a track between the cell's walls

_PATCHES, _PATCH = 4, 2500  # around stays, and as many anywhere
_LARGEST_SITE = 500  # rows, down to which the typical site is thinned

_SHIFTED_FIELDS, _MOST_DRAWS = 8, 12
_SHIFT = 6.0  # radii: out of a cluster, but not out of the cell
_TIMES_CHANCE = 3.0
_DENSER = 1.5  # times; shifting also spreads the tracks a little beyond the cell
_QUERIES = 20_000


@aside()
def choose_for_tracks(
    items: TrackedItems,
    vectors: np.ndarray,
    groups: list[np.ndarray | slice],
    window: StudyWindow,
    *,
    by_frame: bool,
    radius: float | None,
    count: float | None,
    method: Method | None,
) -> ChosenScale:
    """As `choose_scale`, for the `vectors` of items whose stays are known."""
    laid = _in_one_space(items, vectors, groups)
    shifts = partial(_draw_shifts, items, window)
    if stays := _list_stays(laid):
        if by_frame or items.extras.size:  # with few rows at a time, it takes a site's whole width
            radius = radius or round_digits(_REACH * stays.width)
        if not by_frame:
            view, memberships = _make_reference(laid, stays, window, shifts)
            pilot = _PILOT * stays.width
            return ChosenScale(
                find_best_scale(view, memberships, pilot, radius, count, method), True
            )
    fields = [Field(vectors[rows]) for rows in groups]
    own = window if vectors is items.positions else find_window(vectors, None)
    scale = choose_scale(
        fields, own, radius=radius, count=count, diameter=0.0, may_blink=not by_frame, method=method
    ).scale
    crowd = _least_crowd(laid, scale.radius, shifts(scale.radius))
    return ChosenScale(scale.holding(crowd) if crowd and not count else scale, bool(crowd))


def _in_one_space(
    items: TrackedItems, vectors: np.ndarray, groups: list[np.ndarray | slice]
) -> TrackedItems:
    """The vectors as items, with the groups out of each other's reach, shuffled by their values."""
    positions, extras = np.hsplit(vectors, [items.positions.shape[1]])
    if len(groups) > 1:
        extras = np.column_stack([extras, np.empty(len(items))])
        apart = _SHIFT * np.ptp(vectors, axis=0).max() or 1.0
        for place, rows in enumerate(groups):
            extras[rows, -1] = place * apart
    order = np.argsort(draw_lots(np.column_stack([vectors, items.frames, items.bodies])))
    return replace(items, positions=positions, extras=extras).take(order)


class _Stays(NamedTuple):
    rows: np.ndarray
    centres: np.ndarray
    """For each of the rows, its vector with the position moved to the middle of its stay."""
    width: float
    """The median distance of the rows from there."""


def _list_stays(items: TrackedItems) -> _Stays | None:
    if not len(rows := np.flatnonzero(items.stays)):
        return None
    positions, stay = items.positions[rows], items.stays[rows]
    centres = pd.DataFrame(positions).groupby(stay).transform("median").to_numpy()
    widths = pd.Series(np.linalg.norm(positions - centres, axis=1)).groupby(stay)
    width = max(widths.median().median(), _NARROWEST * items.free_steps[rows].max())
    tight = widths.transform("median").to_numpy() <= _LOOSEST * width
    return _Stays(rows[tight], np.column_stack([centres, items.extras[rows]])[tight], width or 1.0)


def _make_reference(
    items: TrackedItems, stays: _Stays, window: StudyWindow, shifts: Callable[[float], np.ndarray]
) -> tuple[DensityView, Memberships]:
    """Some of the rows, and their sites: stays that overlap, with all rows around, and crowds."""
    from scipy.spatial import KDTree

    reach, pilot = _REACH * stays.width, _PILOT * stays.width
    site = DBSCAN(eps=reach, min_samples=1).fit(stays.centres).labels
    kept = min(1.0, _LARGEST_SITE / float(np.median(np.bincount(site)[1:])))
    vectors = items.vectors(1.0, None)
    thinned = vectors[: round(kept * len(items))]
    seeds = np.vstack([stays.centres[:_PATCHES], thinned[:_PATCHES]])
    rows = np.unique([find_nearest_rows(thinned, _PATCH, seed) for seed in seeds])
    if len(thinned) <= len(seeds) * _PATCH:
        rows = np.arange(len(thinned))
    points = vectors[rows]

    centres, first = np.unique(stays.centres, axis=0, return_index=True)
    nearest = KDTree(centres).query(points, distance_upper_bound=reach)[1]
    sites = np.zeros(len(items), np.int64)
    sites[rows] = np.r_[site[first], 0][nearest]
    sites[stays.rows] = site
    sites = sites[rows]
    # The sites' own rows would make a low count look rare, and every knot of free rows a crowd.
    elsewhere = np.setdiff1d(np.arange(len(thinned)), np.r_[rows[sites > 0], stays.rows])
    if len(elsewhere) and (crowd := _least_crowd(items.take(elsewhere), pilot, shifts(pilot))):
        crowds = DBSCAN(eps=pilot, min_samples=crowd).fit(points).labels
        new = (crowds > 0) & ~np.isin(crowds, crowds[sites > 0])
        sites[new] = site.max() + crowds[new]
    view = DensityView(points, [window], np.array([len(rows)]), kept, len(items), is_whole=False)
    # At another time, a site may hold a stay that is too brief to be told from chance.
    dims = items.positions.shape[1]
    away = KDTree(np.unique(centres[:, :dims], axis=0)).query(points[:, :dims])[0] > reach
    return view, Memberships(*(column[away | (sites > 0)] for column in Memberships.certain(sites)))


def _draw_shifts(items: TrackedItems, window: StudyWindow, radius: float) -> np.ndarray:
    """For each of several fields, a random shift of each track that keeps it in the window."""
    rng = np.random.default_rng(0)
    middles = pd.DataFrame(items.positions).groupby(items.bodies).median()
    homes = np.tile(middles.to_numpy(), (_SHIFTED_FIELDS, 1))
    deviations = np.minimum(_SHIFT * radius, np.ptp(items.positions, axis=0) / 2)
    moves, waiting = np.zeros_like(homes), np.arange(len(homes))
    for _ in range(_MOST_DRAWS):
        moves[waiting] = rng.normal(0, deviations, moves[waiting].shape)
        waiting = waiting[~window.contains(homes[waiting] + moves[waiting])]
    shifts = np.zeros((_SHIFTED_FIELDS, items.bodies.max() + 1, homes.shape[1]))
    shifts[:, middles.index] = moves.reshape(_SHIFTED_FIELDS, len(middles), -1)
    return shifts


def _least_crowd(items: TrackedItems, radius: float, shifts: np.ndarray) -> int | None:
    """The lowest count that far more neighbourhoods reach than do once the tracks are shifted."""
    rng = np.random.default_rng(0)

    def counts(positions: np.ndarray) -> np.ndarray:
        vectors = np.column_stack([positions, items.extras])
        return np.sort(count_within(vectors, radius, vectors[:_QUERIES]))

    def reaching(counts: np.ndarray, least: np.ndarray) -> np.ndarray:
        return len(counts) - np.searchsorted(counts, least)

    found = counts(items.positions)
    tried = np.arange(2, found[-1] + 1)
    by_chance = np.zeros(len(tried))
    for shift in shifts:
        shifted = counts(set_free(items, rng) + shift[items.bodies])
        by_chance = np.maximum(by_chance, reaching(shifted, np.round(tried / _DENSER)))
    # Chance may add one more crowd than any of these few fields had.
    beyond = reaching(found, tried) > _TIMES_CHANCE * by_chance + tried * len(found) / len(items)
    return int(tried[beyond][0]) if beyond.any() else None
