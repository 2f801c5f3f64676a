"""The method run on the items, and on random fields like them. Ids persist from frame to frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.methods.peaks import tree_roots
from napari_density.model.progress import report
from napari_density.model.units import conversion, is_length
from napari_density.neighbours.threads import run_both
from napari_density.points.clustering.job import Merging, PointJob, Selection
from napari_density.points.diameters import part_clusters
from napari_density.points.items import Items, label_groups
from napari_density.points.members import Centred
from napari_density.points.significance import (
    Chance,
    background_width,
    compare_with_chance,
    estimate_background,
)
from napari_density.points.window import StudyWindow

_ROWS_AT_ONCE = 100_000

CELL_SCALE_NM = 800.0
"""Among localisations, what varies over more than this is the cell's shape, and not a cluster."""

_CELL_SCALE_IN_BLINKS = 20  # blink distances, where the unit is unknown
_CELL_SCALE_IN_CLUSTERS = 3  # diameters, where one is set


def make_ids_last(
    items: Items, vectors: np.ndarray, labels: np.ndarray, radius: float
) -> np.ndarray:
    """The lasting id of each label, 0 included, for items that were clustered frame by frame."""
    if items.frames is None or not labels.any():
        return np.arange(labels.max(initial=0) + 1, dtype=np.int32)
    steps = np.unique(items.frames, return_inverse=True)[1]
    if items.channels is not None:
        steps += items.channels * (steps.max() + 2)
    return _inherit_ids(vectors, labels, steps, radius)


def _inherit_ids(
    positions: np.ndarray, labels: np.ndarray, steps: np.ndarray, radius: float
) -> np.ndarray:
    """The lasting id of each label, 0 included, where every frame has labels of its own.

    `steps` rises by one from a frame to the next, and labels rise with it. Each member votes for
    the cluster of its nearest member in the step before, within `radius`. A cluster inherits the
    id of the one it votes for most, unless that one gets more votes from another.
    """
    from scipy.spatial import KDTree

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
    found = np.zeros(len(job.items), np.int32)
    if not job.nothing_to_find:
        found, used = label_groups(job.method, job.vectors(), job.groups)
        job = job.completed(used)
        if job.diameter and found.any():
            merged, space = job.merging.merged, job.vectors()[:, : len(job.rows.points.axes)]
            # A stray row counts for less than a molecule, and a bright molecule not for a cluster.
            weights = np.sqrt(merged.histories["rows"].to_numpy()) if merged else None
            found = part_clusters(space, found, job.diameter, weights)
    ids, item_labels = np.arange(found.max(initial=0) + 1, dtype=np.int32), found
    if job.options.time == "frame":
        ids = make_ids_last(job.items, job.vectors(), found, job.radius)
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
        return estimate_background(plane, background_width(plane, scale), even)
    _, firsts, body = np.unique(bodies, return_index=True, return_inverse=True)
    rows_each = len(plane) / len(firsts)
    return _local(plane[firsts], None, scale, even[firsts] / rows_each)[body] * rows_each


def judge_against_chance(job: PointJob, labelling: Labelling) -> Chance | None:
    """None if there is nothing to test. A cluster that persists has its frames' least p-value."""
    if not job.options.chance_test or job.nothing_to_find:
        return None
    scales = job.xy_radius, job.options.z_radius, job.merging.blur
    chance = compare_with_chance(
        job.items, job.groups, labelling.clusters, job.window, job.method, *scales
    )
    least = np.ones(labelling.ids.max() + 1)
    np.minimum.at(least, labelling.ids[1:], chance.p_values)
    return chance._replace(p_values=least[1:])
