"""What the items are compared with: the background around each, and random fields like it."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_density.model.units import conversion, is_length
from napari_density.points.background import background_width, local_density
from napari_density.points.clustering.job import PointJob
from napari_density.points.clustering.labelling import Labelling
from napari_density.points.clustering.merging import Merging
from napari_density.points.clustering.selection import Selection
from napari_density.points.items import Items
from napari_density.points.significance import Chance, against_chance
from napari_density.points.window import StudyWindow

CELL_SCALE_NM = 800.0
"""Among localisations, what varies over more than this is the cell's shape, and not a cluster."""

_CELL_SCALE_IN_BLINKS = 20  # blink distances, where the unit is unknown
_CELL_SCALE_IN_CLUSTERS = 3  # diameters, where one is set


def cell_scale(rows: Selection, merging: Merging) -> float | None:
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


def with_background(
    items: Items,
    groups: list[Any],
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
        return local_density(plane, background_width(plane, scale), even)
    _, firsts, body = np.unique(bodies, return_index=True, return_inverse=True)
    rows_each = len(plane) / len(firsts)
    return _local(plane[firsts], None, scale, even[firsts] / rows_each)[body] * rows_each


def judge_against_chance(job: PointJob, labelling: Labelling) -> Chance | None:
    """None if there is nothing to test. A cluster that persists has its frames' least p-value."""
    if not job.options.chance_test or job.nothing_to_find:
        return None
    scales = job.xy_radius, job.options.z_radius, job.merging.blur
    chance = against_chance(
        job.items, job.groups, labelling.clusters, job.window, job.method, *scales
    )
    least = np.ones(labelling.ids.max() + 1)
    np.minimum.at(least, labelling.ids[1:], chance.p_values)
    return chance._replace(p_values=least[1:])
