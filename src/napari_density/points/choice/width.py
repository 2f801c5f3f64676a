"""The width that the clusters of a reference share, among those at which they are stable."""

from typing import NamedTuple

import numpy as np

from napari_density.points.choice.mixture import Memberships
from napari_density.points.choice.reference import Reference, reference_at_width
from napari_density.points.diameters import Level, find_centres, stable_levels
from napari_density.points.sampling import middle_rows

_MOST_SWEPT, _ENOUGH = 2500, 30  # points in all, and in a cluster
_PACKED_STEPS, _MOST_STEPS, _LASTING = 10, 32, 3  # of the width
_CLEAR, _OVERWHELMING = 2.0, 4.0  # deviations
_FEWEST_ALIKE = 6  # clusters; any square field is stable as four
_HANDFUL, _DISTINCT = 2.5, 1.5  # times as many clusters
_IN_PARTS = 6.0  # pilot radii; a reference that is finer still shows only parts of the clusters
_RIM, _PACKED_SHARE = 0.65, 0.85  # diameters from a centre, and the points within that


class Width(NamedTuple):
    diameter: float | None = None
    stable: tuple[float, ...] = ()


def choose_width(
    reference: Reference, diameter: float | None, blur: float, cell_scale: float | None
) -> tuple[Reference, Width]:
    """The given or estimated width, and the reference for clusters that will be parted at it."""
    reference = _include_packed(reference)
    levels, known = _sweep(reference, reference.memberships.clustered, _MOST_STEPS)
    level, stable = _pick_level(levels, known, cell_scale)
    width = Width(diameter or (level.diameter if level else None), stable)
    if not diameter:
        if level and cell_scale and level.diameter > _IN_PARTS * reference.pilot:
            reference = reference_at_width(reference.view, level.diameter, blur) or reference
        elif not level or known / _HANDFUL < level.clusters < known:
            return reference, width
    # The width alone divides the clusters, so the reference only tells them from the background.
    rows, clusters, shares = reference.memberships
    undivided = Memberships.summed(rows, np.sign(clusters), shares)
    return reference._replace(memberships=undivided), width


def _include_packed(reference: Reference) -> Reference:
    """Clusters that lie edge to edge pass for a background, but are stable and hold most points."""
    view, points = reference.view, reference.view.points
    fewest = max(_PACKED_SHARE * len(points), len(reference.memberships.clustered))
    for level in _sweep(reference, np.arange(len(points)), _PACKED_STEPS)[0]:
        if level.evidence >= _OVERWHELMING:
            centres, parts = find_centres(points, level.diameter)
            parts *= np.linalg.norm(points - centres[parts - 1], axis=1) < _RIM * level.diameter
            if np.count_nonzero(parts) > fewest:
                return Reference(view, Memberships.certain(parts), level.diameter / 2)
    return reference


def _pick_level(
    levels: list[Level], known: int, cell_scale: float | None
) -> tuple[Level | None, tuple[float, ...]]:
    """The narrowest, unless a wider one gathers localisations as a pore does its corners.

    `known` clusters were found with no width. Also gives the diameters that are worth offering.
    """
    chosen: Level | None = None
    listed: list[Level] = []
    for level in levels:
        is_firm = level.evidence >= _OVERWHELMING or level.steps >= _LASTING
        finer = chosen.clusters if chosen else known
        if _HANDFUL * level.clusters <= finer:
            is_taken = is_firm and cell_scale is not None
        elif level.clusters > _HANDFUL * finer:  # a curve too has stable pieces now and then
            is_taken = not chosen and level.evidence >= _OVERWHELMING
        else:
            is_taken = not chosen and (is_firm or level.evidence >= _CLEAR)
        is_taken &= level.clusters >= _FEWEST_ALIKE and level.diameter <= (cell_scale or np.inf)
        chosen = level if is_taken else chosen
        is_new = not listed or _DISTINCT * level.clusters <= listed[-1].clusters
        listed += [level] if is_taken or (is_firm and is_new) else []
    return chosen, tuple(level.diameter for level in listed)


def _sweep(reference: Reference, rows: np.ndarray, steps: int) -> tuple[list[Level], int]:
    """The levels of some of these rows, and how many of the reference's clusters they are in."""
    view, memberships, pilot = reference
    if not len(rows) or not len(memberships.sizes):
        return [], 0
    most = _MOST_SWEPT if view.is_whole else _MOST_SWEPT // 2
    step = max(1, int(min(np.median(memberships.sizes) / _ENOUGH, len(rows) / most)))
    rows = rows[middle_rows(view.points[rows], most, step)]
    own = memberships.clusters[np.isin(memberships.rows, rows) & (memberships.shares > 0.5)]
    return stable_levels(view.points[rows], pilot / 2**0.5, steps), len(set(own) - {0}) or 1
