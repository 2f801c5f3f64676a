"""The method on the items: its parameters chosen, its run, and its runs on random fields."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.methods.peaks import tree_roots
from napari_density.methods.scale import ANY_SCALE
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.progress import report
from napari_density.model.settings import Settings
from napari_density.model.units import conversion, is_length
from napari_density.neighbours.threads import run_both
from napari_density.points.choice.scale import ChosenScale, choose_for_tracks, choose_scale
from napari_density.points.choice.views import Field
from napari_density.points.clustering.job import Chosen, Merging, PointJob, Selection
from napari_density.points.diameters import part_clusters
from napari_density.points.items import Items, TrackedItems, label_groups, loosen
from napari_density.points.members import Centred
from napari_density.points.significance import Chance, compare_with_chance, estimate_background
from napari_density.points.window import StudyWindow, find_window
from napari_density.running.plan import Plan, counts_for_share

_BANDWIDTH = 0.4  # diameters
_WORTH_A_NOTE = 1.25  # times as many rows, or as few

_ROWS_AT_ONCE = 100_000

CELL_SCALE_NM = 800.0
"""Among localisations, what varies over more than this is the cell's shape, and not a cluster."""

_CELL_SCALE_IN_BLINKS = 20  # blink distances, where the unit is unknown
_CELL_SCALE_IN_CLUSTERS = 3  # diameters, where one is set


def choose(
    items: Items,
    groups: list[Any],
    window: StudyWindow,
    method: Method,
    merging: Merging,
    cell_scale: float | None,
) -> Chosen:
    """The method with its unset parameters filled in, and the lengths that go with it."""
    options, per_radius = merging.options, method.radius_share
    xy_radius = method.own_radius if method.radius_parameter else options.xy_radius
    if not len(items):
        return Chosen(method, (xy_radius or 1.0) / per_radius, xy_radius or 1.0, True)
    unset = _is_unset(method)
    complete = method.is_complete and not unset
    if complete and xy_radius:
        filled = method.at_scale(ANY_SCALE)
        return Chosen(filled, xy_radius / per_radius, xy_radius, False, options.diameter)
    if options.diameter and per_radius < 1:  # a kernel under which a ring has one peak
        xy_radius = xy_radius or _BANDWIDTH * options.diameter
    count = method.own_count
    tried = method if unset else None

    def choose_on(vectors: np.ndarray, diameter: float | None, radius: float | None) -> ChosenScale:
        given: dict[str, Any] = {"radius": radius, "count": count, "method": tried}
        if isinstance(items, TrackedItems):
            by_frame = options.time == "frame"
            return choose_for_tracks(items, vectors, groups, window, by_frame=by_frame, **given)
        own = window if vectors is items.positions else find_window(vectors, None)
        background = None if items.extras.size else items.background
        fields = [Field(vectors, background).take(rows) for rows in groups]
        # Frames that show no blinking, and blinks that are merged, leave none to allow for.
        may_blink = not merging.merged and (items.frames is None or items.bodies is not None)
        given |= {"blur": merging.blur, "cell_scale": None if background is None else cell_scale}
        return choose_scale(fields, own, diameter=diameter, may_blink=may_blink, **given)

    # A width is estimated only where all else is, and for clusters in space alone.
    is_free = (
        unset
        and not method.given_n_clusters
        and items.vectors(1.0, options.z_radius) is items.positions
    )
    diameter = options.diameter if is_free else options.diameter or 0.0
    choice = choose_on(items.positions, diameter, radius=xy_radius and xy_radius / per_radius)
    radius = choice.scale.radius
    xy_radius = xy_radius or radius * per_radius
    vectors = items.vectors(xy_radius, options.z_radius)
    if vectors is not items.positions and not count:
        # Time, features and a radius in z change what a neighbourhood holds.
        choice = choose_on(vectors, 0.0 if items.extras.size else diameter, radius=radius)
    if unset and method.takes_n_clusters:  # the number holds at any density, and a small k does not
        method = method.filled(n_clusters=choice.clusters)
    filled = method.at_scale(ANY_SCALE if complete else choice.scale)
    nothing = unset and not (choice.clustered or diameter)
    diameter = diameter or choice.diameter or None
    return Chosen(filled, radius, xy_radius, nothing, diameter, choice.stable, choice.scale.count)


def _is_unset(method: Method) -> bool:
    """Whether the user left every parameter to the data that can be left to it."""
    open_ = (d for d in method.declarations() if d.default is None and d.unset != "usual")
    return all(getattr(method, d.name) is None for d in open_)


def is_open(method: Method) -> bool:
    """Whether the method's radius or count is still to be chosen."""
    names = filter(None, (method.radius_parameter, method.count_parameter))
    return _is_unset(method) or any(getattr(method, name) is None for name in names)


def rescale_point_settings(settings: Settings, rows: int) -> Settings:
    """Settings whose counts mean on `rows` rows of the same field what they meant when made."""
    if not settings.sampling.rows:
        raise InputError("These settings do not say how many rows they were made on.")
    method = settings.reusing("all").restore(method_named(settings.method), settings.unit)
    counts = counts_for_share(method, rows / settings.sampling.rows)
    return settings.model_copy(
        update={
            "requested": _change_where_set(settings.requested, counts),
            "resolved": _change_where_set(settings.resolved, counts),
            "sampling": settings.sampling.model_copy(update={"rows": rows}),
        }
    )


def _change_where_set(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`values` with the changes, except where they are left to the data."""
    return values | {name: new for name, new in changes.items() if values.get(name) is not None}


def drop_saved_blinking(plan: Plan[PointOptions]) -> PointOptions:
    """The options, without what an earlier run measured of its own recording's blinks.

    Another recording has another precision, and merging it at the wrong one fakes clusters.
    """
    if not plan.saved or plan.saved.reuse == "all" or plan.options.blinking != "merge":
        return plan.options
    names = "blinking", "blink_distance", "dark_time"
    return plan.options.replace(**{name: None for name in names if plan.requested[name] is None})


def adapt_plan(
    plan: Plan[PointOptions], points: PointTable, rescale: bool
) -> tuple[Plan[PointOptions], tuple[str, ...]]:
    """The plan as it applies to these points, and the notes on settings that it reuses."""
    counts, notes = carry_counts_over(plan, len(points), rescale)
    adapted = replace(
        plan,
        requested=_change_where_set(plan.requested, counts),
        method=plan.method.replace(**counts),
        options=drop_saved_blinking(plan).filled(frame_interval=points.frame_interval),
    )
    return adapted, (*notes, *(plan.saved.version_notes() if plan.saved else ()))


def carry_counts_over(
    plan: Plan[PointOptions], rows: int, rescale: bool
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The counts to change if `rescale`, and a note that says so, or else offers to."""
    saved = plan.saved
    if not saved or not saved.sampling.rows or not rows or saved.method != plan.method.name:
        return {}, ()
    used = dict(plan.method)
    equivalent = counts_for_share(plan.method, rows / saved.sampling.rows)
    counts = {name: count for name, count in equivalent.items() if name in plan.inherited}
    changes = ", ".join(f"{n} {count:g} in place of {used[n]:g}" for n, count in counts.items())
    made_on = f"The settings were made on {saved.sampling.rows:,} rows, and these are {rows:,}"
    if counts and rescale:
        return counts, (f"{made_on}, so they were rescaled: {changes}.",)
    if counts and not 1 / _WORTH_A_NOTE < rows / saved.sampling.rows < _WORTH_A_NOTE:
        return {}, (
            f"{made_on}. If that comes from sampling, not from biology or a larger field, "
            f"rescale them for {changes}.",
        )
    return {}, ()


def make_ids_last(
    items: Items, positions: np.ndarray, labels: np.ndarray, radius: float
) -> np.ndarray:
    """The lasting id of each label, 0 included, where every frame has rising labels of its own.

    Each member votes for the cluster of its nearest member in the frame before, within `radius`. A
    cluster inherits the id of the one it votes for most, unless that one gets more from another.
    """
    if items.frames is None or not labels.any():
        return np.arange(labels.max(initial=0) + 1, dtype=np.int32)
    steps = np.unique(items.frames, return_inverse=True)[1]
    if items.channels is not None:
        steps += items.channels * (steps.max() + 2)
    clustered = labels > 0
    own, apart = labels[clustered], 2 * radius
    stacked = np.column_stack([positions[clustered], steps[clustered] * apart])
    tree = KDTree(stacked, balanced_tree=False, copy_data=True)
    stacked[:, -1] -= apart
    earlier = np.zeros_like(own)
    for start in range(0, len(own), _ROWS_AT_ONCE):
        report(start / len(own))
        part = slice(start, start + _ROWS_AT_ONCE)
        nearest = tree.query(stacked[part], distance_upper_bound=np.nextafter(radius, np.inf))[1]
        earlier[part] = np.where(nearest < len(own), own.take(nearest, mode="clip"), 0)
    votes = pd.DataFrame({"own": own, "earlier": earlier})[earlier > 0].value_counts(sort=False)
    pairs = votes.sort_index().sort_values(ascending=False, kind="stable").index.to_frame(False)
    heirs = pairs.drop_duplicates("own").drop_duplicates("earlier")
    origin = np.arange(labels.max(initial=0) + 1)
    origin[heirs["own"]] = heirs["earlier"]
    return np.unique(tree_roots(origin), return_inverse=True)[1].astype(labels.dtype)


class Labelling(NamedTuple):
    clusters: Centred
    """The clusters of items as the method found them, which may be frame by frame."""
    ids: np.ndarray
    """The label of noise and then of each of those. A cluster that persists keeps its label."""
    item_labels: np.ndarray
    row_labels: np.ndarray


def label_items(job: PointJob) -> tuple[PointJob, Labelling]:
    """The labels, and the job with any parameter that the method chose only as it ran."""
    found, vectors, merged = np.zeros(len(job.items), np.int32), job.vectors(), job.merging.merged

    def part(rows: np.ndarray | slice, labels: np.ndarray) -> np.ndarray:
        if not job.diameter or not labels.any():
            return labels
        # A stray row counts for less than a molecule, and a bright molecule not for a cluster.
        weights = np.sqrt(merged.histories["rows"].to_numpy()[rows]) if merged else None
        space = vectors[rows, : len(job.rows.points.axes)]
        return part_clusters(space, labels, job.diameter, weights)

    if not job.nothing_to_find:
        found, used = label_groups(job.method, vectors, job.groups, part)
        job = job.completed(used)
    ids, item_labels = np.arange(found.max(initial=0) + 1, dtype=np.int32), found
    if job.options.time == "frame":
        ids = make_ids_last(job.items, vectors, found, job.radius)
        item_labels = ids.take(found)
    clusters, row_labels = run_both(
        lambda: Centred.of(job.items.positions, found),
        lambda: np.r_[item_labels, np.int32(0)].take(job.item_of),
    )
    return job, Labelling(clusters, ids, item_labels, row_labels)


def choose_cell_scale(rows: Selection, merging: Merging) -> float | None:
    """`CELL_SCALE_NM` in the points' unit; None unless they are pooled localisations."""
    points, molecules = rows.points, merging.molecules
    tracked = points.tracks is not None and not merging.traces
    if tracked or merging.options.time != "pool" or len(points.axes) not in (2, 3):
        return None
    scale = _CELL_SCALE_IN_BLINKS * molecules.distance if molecules and molecules.distance else None
    known = molecules or points.precision is not None or points.unit == "nm"
    if is_length(points.unit) and known:
        scale = CELL_SCALE_NM * conversion("nm", points.unit)
    return scale and max(scale, _CELL_SCALE_IN_CLUSTERS * (merging.options.diameter or 0))


def add_background(
    items: Items,
    groups: list[np.ndarray | slice],
    window: StudyWindow,
    region_sizes: np.ndarray,
    scale: float | None,
) -> Items:
    """The items with their `background`, unless it is the same throughout each group."""
    if (len(region_sizes) < 2 and not scale) or len(window.sides) < 2:
        return items
    background = np.empty(len(items))
    for rows in groups:
        plane = items.positions[rows, -2:]
        even = np.full(len(plane), len(plane) / window.area)
        if items.regions is not None:
            own = items.regions[rows]
            shares = np.maximum(region_sizes / region_sizes.sum(), 1e-12)
            even = np.bincount(own)[own] / (window.area * shares[own])
        if scale:
            even = _local(plane, None if items.bodies is None else items.bodies[rows], scale, even)
        background[rows] = even
    return replace(items, background=background)


def _local(
    plane: np.ndarray, bodies: np.ndarray | None, scale: float, even: np.ndarray
) -> np.ndarray:
    """The rows of one molecule are one piece of evidence for the density."""
    if bodies is None:
        return estimate_background(plane, scale, even)
    _, firsts, body = np.unique(bodies, return_index=True, return_inverse=True)
    rows_each = len(plane) / len(firsts)
    return _local(plane[firsts], None, scale, even[firsts] / rows_each)[body] * rows_each


def judge_against_chance(job: PointJob, labelling: Labelling) -> Chance | None:
    """None if there is nothing to test. A cluster that persists has its frames' least p-value."""
    if not job.options.chance_test or job.nothing_to_find:
        return None
    scales = job.xy_radius, job.options.z_radius, job.merging.blur
    chance = compare_with_chance(
        job.items, job.groups, labelling.clusters, job.window, loosen(job.method), *scales
    )
    least = np.ones(labelling.ids.max() + 1)
    np.minimum.at(least, labelling.ids[1:], chance.p_values)
    return chance._replace(p_values=least[1:])
