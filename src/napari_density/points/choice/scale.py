"""The radius and count at which a method agrees best with a reference, if there are clusters.

The rows of a track are not independent. So among tracks the reference is the places where single
tracks stay, and those where more rows gather than do once each track is shifted at random.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from math import log
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import gammaincinv, pdtrik

from napari_density.methods.base import Method
from napari_density.methods.cloud import usable_rows
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.scale import Scale, rim_scale
from napari_density.model.progress import aside, stage
from napari_density.model.units import round_digits
from napari_density.neighbours.balls import count_within
from napari_density.points.choice.mixture import Memberships
from napari_density.points.choice.reference import (
    LARGE,
    SMALLEST_PILE,
    make_reference,
    reference_at_width,
    reference_by_classes,
)
from napari_density.points.choice.views import (
    MOST_SPATIAL_AXES,
    DensityView,
    Field,
    make_views,
    weigh_evidence,
)
from napari_density.points.choice.width import choose_width
from napari_density.points.diameters import find_centres
from napari_density.points.items import TrackedItems, labels_or_noise, loosen, set_free
from napari_density.points.members import Centred
from napari_density.points.rings import label_rings
from napari_density.points.sampling import draw_lots, find_nearest_rows
from napari_density.points.window import StudyWindow, find_window

Place = tuple[int, int, int]
"""Steps of the radius from the pilot, of the count from the fewest, and of the smallest size."""

_RADIUS_STEP, _COUNT_STEP, _SMALLEST_STEP = 2 ** (1 / 4), 2 ** (1 / 6), 3.0
# Steps of the radius, and shares of the clustered points that are core. Clusters that touch come
# apart where only their middles are core, and a wide radius takes in the rest as border points.
_GUESSES = (-4, -1, 2), (0.4, 0.75, 0.98)
_WIDE_GUESSES = (-6, -4, -2, -1, 0, 2, 5, 8), (0.1, 0.3, 0.6, 0.98)
_ANY_RADII = range(-12, 13, 2)
# A larger radius holds more, so the best pairs lie along a diagonal ridge.
_MOVES, _MOST_MOVES = ((0, 1, 0), (0, 2, 0), (1, 0, 0), (1, 2, 0), (2, 4, 0)), 12
_WIDE_MOVES, _MOST_WIDE_MOVES = ((0, 3, 0), (2, 0, 0), (2, 4, 0), (0, 0, 1)), 3
_SMALLER = (-2, -5)  # steps of the smallest size that other methods also start from
_LEAST_COUNT = 3  # points in a neighbourhood
_COUNT_PENALTY = 0.002  # of two scales that do as well, the lower count loses fewer faint clusters
_SMALL_QUANTILE = 0.1  # of the sizes in the reference: a small cluster
_SMALLEST_SHARE = 0.5  # of a small cluster

_PSEUDO_NOISE = 0.1  # of the points
_F1_WEIGHT = 0.3

_SPARSE_NEIGHBOURHOOD = 2.0  # points, by chance
_CHANCE_CORES = 0.03  # in the whole field

# In the median distance of a stay's rows from its centre.
_PILOT, _REACH = 1.7, 2.5
_NARROWEST = 0.01  # of a free step, for rows that coincide
_LOOSEST = 3.0  # times the typical stay; a far wider one is a track between the cell's walls

_PATCHES, _PATCH = 4, 2500  # around stays, and as many anywhere
_LARGEST_SITE = 500  # rows, down to which the typical site is thinned

_SHIFTED_FIELDS, _MOST_DRAWS = 8, 12
_SHIFT = 6.0  # radii: out of a cluster, but not out of the cell
_LEAST_ENRICHMENT = 3.0
_DENSER = 1.5  # times; shifting also spreads the tracks a little beyond the cell
_QUERIES = 20_000


def find_best_scale(
    view: DensityView,
    memberships: Memberships,
    pilot: float,
    radius: float | None,
    count: float | None,
    method: Method | None,
    diameter: float | None = None,
    by_chance: Callable[[float], Scale] | None = None,
) -> Scale:
    """Climb from a few first guesses, with DBSCAN, which is quick, and then on with `method`.

    The scale is for all points, not just those in view. A given `radius` or `count` is kept.
    Any other count is at least that of the scale `by_chance` for the radius.
    """
    part_of = np.zeros(len(view.points), np.int64)

    def parted(rows: np.ndarray | slice, labels: np.ndarray) -> np.ndarray:
        return (labels * np.int64(len(part_of)) + part_of[rows]) * (labels > 0)

    if diameter:  # the clusters will be parted, so the method need not keep them apart
        own = view.points[memberships.clustered]
        parts = label_rings(own, diameter)
        parts = find_centres(own, diameter)[1] if parts is None else parts
        part_of = KDTree(Centred.of(own, parts).centres).query(view.points)[1]
        rows, clusters, chances = memberships
        memberships = Memberships.summed(rows, parted(rows, clusters), chances)
    agreement = _make_scorer(memberships, memberships.is_certain or view.localised)
    alone, on_background = len(memberships.sizes) == 1, memberships.has_background
    small = _SMALLEST_SHARE * float(np.quantile(memberships.sizes, _SMALL_QUANTILE, method="lower"))
    # In many dimensions a little more radius holds a lot more.
    radius_step = _RADIUS_STEP ** (1 if view.points.shape[1] <= MOST_SPATIAL_AXES else 0.5)

    def scale_at(place: Place) -> Scale:
        reach = radius or round_digits(pilot * radius_step ** place[0])
        least = view.thinned(by_chance(reach).count) if by_chance else 1
        held = max(_LEAST_COUNT * _COUNT_STEP ** place[1], least)
        held = max(1, round(view.thinned(count) if count else held))
        smallest = max(held, small * _SMALLEST_STEP ** place[2])
        return Scale(reach, held, smallest, alone, on_background)

    @cache
    @aside()
    def agreement_of(filled: Method) -> float:
        labels = labels_or_noise(loosen(filled), view.points)
        return agreement(pd.factorize(np.r_[0, parted(slice(None), labels)])[0][1:])

    def climb(tried: Method, places: list[Place], moves: tuple[Place, ...], most: int) -> Place:
        def score(place: Place) -> float:
            scale = scale_at(place)
            cost = _COUNT_PENALTY * np.log2(scale.count)
            return agreement_of(tried.at_scale(scale)) - cost

        best = max(places, key=score)
        for _ in range(most):
            steps = (np.add(best, sign * np.array(move)) for move in moves for sign in (1, -1))
            around = [(int(r), max(int(c), 0), min(int(s), 0)) for r, c, s in steps]
            best, before = max([best, *around], key=score), best
            if best == before:
                break
        return best

    steps, shares = _WIDE_GUESSES if memberships.is_certain else _GUESSES
    guesses = []
    for step in _ANY_RADII if count else steps:
        held = 1 + view.neighbours_within(scale_at((step, 0, 0)).radius)
        core = np.quantile(held, 1 - memberships.sizes.sum() / len(view.points) * np.array(shares))
        guesses += [(step, max(0, round(log(n / _LEAST_COUNT, _COUNT_STEP))), 0) for n in core]
    place = climb(DBSCAN(), guesses, _MOVES, _MOST_MOVES)
    if method is not None and not isinstance(method, DBSCAN):
        # A low count suits DBSCAN where there is no background, but smooths too little for others.
        tiny = [(*place[:2], steps) for steps in _SMALLER]
        place = climb(
            method, [place, *guesses[1 :: len(shares)], *tiny], _WIDE_MOVES, _MOST_WIDE_MOVES
        )
    return scale_to_all_points(scale_at(place), view, count)


def scale_to_all_points(scale: Scale, view: DensityView, count: float | None) -> Scale:
    """A scale that was found in a view, with its thinning undone."""
    count = count or 1 + (scale.count - 1) / view.kept
    smallest = max(count, scale.smallest / view.kept)
    return Scale(scale.radius, count, smallest, scale.alone and view.is_whole, scale.on_background)


def _make_scorer(memberships: Memberships, counted: bool) -> Callable[[np.ndarray], float]:
    """From labels to a score of at most 1. If `counted`, false and lost clusters cost extra."""
    # Pairs grow as the square of a size, so one bright bead would outvote all other clusters.
    most = LARGE * np.quantile(memberships.sizes, 0.5, method="lower")
    weights = np.r_[1.0, np.minimum(1.0, most / memberships.sizes)]
    weighed = memberships._replace(shares=memberships.shares * weights[memberships.clusters])
    likeliest = Memberships(*(column[memberships.shares > 0.5] for column in memberships))

    def score(labels: np.ndarray) -> float:
        if not labels.any():
            return -1.0
        miscounted = _measure_miscount(likeliest, labels) if counted else 0.0
        return agreement(weighed, labels) - _F1_WEIGHT * miscounted

    return score


def _measure_miscount(memberships: Memberships, labels: np.ndarray) -> float:
    """1 - F1 over clusters. Pairs of points hardly tell of small false or lost ones."""
    found = labels[memberships.rows]
    stride = memberships.clusters.max() + 1
    pairs, shared = np.unique(found * stride + memberships.clusters, return_counts=True)
    own, expected = np.divmod(pairs, stride)
    mutual = 2 * shared > np.maximum(
        np.bincount(found)[own], np.bincount(memberships.clusters)[expected]
    )
    matched = np.count_nonzero(mutual & (own > 0) & (expected > 0))
    both = np.count_nonzero(np.unique(own)) + max(len(memberships.sizes), 1)
    return float(1 - 2 * matched / both)


def agreement(memberships: Memberships, labels: np.ndarray) -> float:
    """The adjusted Rand index that `labels` can expect if the reference is right, noise as a class.

    Some imagined noise, on which both agree, gives the index a meaning for a single cluster.
    """
    total = float(memberships.shares.sum())
    imagined, alone = _PSEUDO_NOISE * total, float(memberships.shares @ memberships.shares)

    def pairs(classes: np.ndarray) -> float:
        sizes = np.bincount(classes, memberships.shares)
        sizes[0] += imagined
        return float(sizes @ sizes) - alone

    found = labels[memberships.rows].astype(np.int64)
    in_both = pairs(found * (memberships.clusters.max() + 1) + memberships.clusters)
    in_reference, in_labels = pairs(memberships.clusters), pairs(found)
    by_chance = in_reference * in_labels / ((total + imagined) ** 2 - alone)
    return (in_both - by_chance) / ((in_reference + in_labels) / 2 - by_chance)


class ChosenScale(NamedTuple):
    scale: Scale
    clustered: bool
    """If not, the scale is one at which chance would rarely make a cluster."""
    diameter: float | None = None
    """The width that the clusters share, if they do."""
    stable: tuple[float, ...] = ()
    clusters: int | None = None
    """How many there are, where a thinned field with no background shows them all."""


def choose_scale(
    fields: list[Field],
    window: StudyWindow,
    *,
    radius: float | None = None,
    count: float | None = None,
    diameter: float | None = None,
    blur: float = 0.0,
    may_blink: bool = False,
    cell_scale: float | None = None,
    method: Method | None = None,
) -> ChosenScale:
    """One scale for fields of finite points that each fill the same window.

    A `radius` or `count` that is given is kept. Closeness within `blur` is no sign of clustering.
    With `may_blink`, many small clumps are taken for molecules of the background.
    Localisations have a `cell_scale`, beyond which a shape, however sharp, is no cluster.
    A `diameter` is estimated if it is None, and 0 stands for none.
    A `method` with nothing set is tried out, so that the scale suits it in particular.
    """
    largest, background = max(fields, key=lambda field: len(field.points))
    scattered = len(largest) if background is None else round(np.median(background) * window.area)
    if not len(window.sides):
        pile = count or SMALLEST_PILE
        return ChosenScale(Scale(radius or 1.0, pile, pile, alone=True), len(largest) >= pile)
    localised, is_spatial = cell_scale is not None, len(window.sides) <= MOST_SPATIAL_AXES
    for place, view in enumerate(make_views(fields, window)):
        view = replace(view, localised=localised)
        with stage("Choosing parameters", 1 - 0.5**place, 1 - 0.5 ** (place + 1)):
            sign, reference = weigh_evidence(view, blur), None
            if sign and not is_spatial:
                scale = _choose_in_many_axes(view, radius, count, method)
                return ChosenScale(scale, True, diameter)
            if diameter:
                reference = reference_at_width(view, diameter, blur)
            elif sign:
                reference = make_reference(view, blur, may_blink)
            elif view.is_whole and not (blur or localised or window.is_drawn):
                # Even ground may still have a narrow gap, unless a region drew it. Points that
                # come in pairs within a blur have such gaps by chance.
                reference = reference_by_classes(view)
            width, stable = None, tuple[float, ...]()
            if diameter != 0 and is_spatial and (reference or not place):
                reference, width, stable = choose_width(view, reference, diameter, cell_scale)
            if reference:
                if method is not None and not isinstance(method, DBSCAN):  # each trial costs more
                    reference = reference.in_one_patch()
                # Where clusters are rare, the reference has too few to tell them from chance.
                is_lone = sign == "spot" and not blur and reference.memberships.has_background
                by_chance = partial(_beyond_chance, scattered, window)
                floor = by_chance if view.is_densest or is_lone else None
                scale = find_best_scale(*reference, radius, count, method, width, floor)
                shows_all = view.is_whole and len(fields) == 1 and not scale.on_background
                clusters = len(reference.memberships.sizes) if shows_all and view.kept < 1 else None
                return ChosenScale(scale, True, width, stable, clusters)
    radius = radius or (diameter or 0) / 2 or (0 if count else 2 * blur)
    return ChosenScale(_beyond_chance(scattered, window, radius, count), False, diameter)


def _choose_in_many_axes(
    view: DensityView, radius: float | None, count: float | None, method: Method | None
) -> Scale:
    """No even background fills so many dimensions, so the knee of the k-distances mostly serves."""
    scale = rim_scale(usable_rows(view.points, None).cloud, count and view.thinned(count))
    if (reference := reference_by_classes(view, True)) and len(reference.memberships.sizes) > 1:
        return find_best_scale(*reference, radius, count, method)
    if radius and not count:
        typical = float(np.median(view.neighbours_within(radius)))
        scale = scale._replace(count=max(SMALLEST_PILE, 1 + typical / 2))
    scale = scale._replace(radius=radius or round_digits(scale.radius))
    return scale_to_all_points(scale, view, count)


def _beyond_chance(
    size: int, window: StudyWindow, radius: float | None, count: float | None = None
) -> Scale:
    """A count that an even spread of `size` points rarely reaches within the radius."""
    rarely = _CHANCE_CORES / size
    if not radius:
        expected = gammaincinv(max(count - 1, 1), rarely) if count else _SPARSE_NEIGHBOURHOOD
        radii = window.sides[0] * np.geomspace(1e-12, 1, 500)
        within = np.searchsorted(window.log_share_within(radii), np.log(expected / size))
        radius = round_digits(radii[max(within - 1, 0)])
    if not count:
        expected = size * float(np.exp(window.log_share_within(np.array(radius))))
        count = float(np.ceil(pdtrik(1 - rarely, expected))) + 2
    return Scale(radius, count, count)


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
            scale = find_best_scale(view, memberships, pilot, radius, count, method)
            return ChosenScale(scale, True)
    fields = [Field(vectors[rows]) for rows in groups]
    own = window if vectors is items.positions else find_window(vectors, None)
    scale = choose_scale(
        fields, own, radius=radius, count=count, diameter=0.0, may_blink=not by_frame, method=method
    ).scale
    least = _rare_count(laid, scale.radius, shifts(scale.radius))
    return ChosenScale(scale.holding(least) if least and not count else scale, bool(least))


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
    """Some of the rows, and their sites: overlapping stays with the rows around, and clusters."""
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
    # The sites' own rows would make a low count look rare, and every knot of free rows a site.
    elsewhere = np.setdiff1d(np.arange(len(thinned)), np.r_[rows[sites > 0], stays.rows])
    if len(elsewhere) and (least := _rare_count(items.take(elsewhere), pilot, shifts(pilot))):
        dense = DBSCAN(eps=pilot, min_samples=least).fit(points).labels
        new = (dense > 0) & ~np.isin(dense, dense[sites > 0])
        sites[new] = site.max() + dense[new]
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


def _rare_count(items: TrackedItems, radius: float, shifts: np.ndarray) -> int | None:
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
    # Chance may add one more cluster than any of these few fields had.
    one_more = tried * len(found) / len(items)
    beyond = reaching(found, tried) > _LEAST_ENRICHMENT * by_chance + one_more
    return int(tried[beyond][0]) if beyond.any() else None
