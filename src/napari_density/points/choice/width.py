"""The width that the clusters share, if they do, among those at which they are stable."""

import numpy as np

from napari_density.points.choice.mixture import Memberships
from napari_density.points.choice.reference import Reference
from napari_density.points.choice.views import DensityView
from napari_density.points.diameters import Level, find_centres, find_stable_levels, list_widths
from napari_density.points.rings import FEWEST_ALIKE, find_ring_diameter, label_rings
from napari_density.points.sampling import pick_middle_rows

_SAMPLE, _MEMBERS = 2500, 30  # points in all, and in a cluster
_PACKED_STEPS, _PLATEAU_STEPS = 9, 3  # of the width
_CLEAR_Z, _FIRM_Z = 3.0, 4.0  # deviations
_DISTINCT, _FINER, _GATHERED = 1.5, 2.5, 5.0  # times as many clusters
_WIDEST_PACKED = 5.0  # pilot radii; any wider part is a cluster with the background around it
_RIM, _PACKED_SHARE = 0.65, 0.85  # diameters from a centre, and the points within that


def choose_width(
    view: DensityView, reference: Reference | None, diameter: float | None, cell_scale: float | None
) -> tuple[Reference | None, float | None, tuple[float, ...]]:
    """The reference for clusters that will be parted, their width, and all widths to offer."""
    view = reference.view if reference else view
    ring = diameter or find_ring_diameter(view.points, list_widths(view.points))
    rings = label_rings(view.points, ring) if ring else None
    widest = min(cell_scale or np.inf, _WIDEST_PACKED * reference.pilot if reference else np.inf)
    held = len(reference.memberships.clustered) if reference else 0
    packed = (rings, ring) if ring and rings is not None else _find_packed(view, reference, widest)
    if packed and np.count_nonzero(packed[0]) > held:
        reference = Reference(view, Memberships.certain(packed[0]), packed[1] / 2)
    if not reference:
        return None, None, ()

    rows, clusters, shares = memberships = reference.memberships
    swept = _pick_rows(view, memberships.clustered, memberships.sizes)
    known = len(set(clusters[np.isin(rows, swept) & (shares > 0.5)]) - {0}) or 1
    levels = find_stable_levels(view.points[swept])
    level = _pick_level(levels, known, cell_scale)
    diameter = diameter if rings is None else ring
    width = diameter or (level.diameter if level else None)
    offered = _list_offered(levels, width)
    if not diameter and (not level or known / _FINER < level.clusters < known):
        return reference, width, offered
    # The width alone divides the clusters, so the reference only tells them from the background.
    undivided = Memberships.summed(rows, np.sign(clusters), shares)
    return Reference(view, undivided, max(reference.pilot, (width or 0) / 4)), width, offered


def _find_packed(
    view: DensityView, reference: Reference | None, widest: float
) -> tuple[np.ndarray, float] | None:
    """Clusters that lie edge to edge pass for a background, but are stable and hold most points.

    Gives their labels and their diameter.
    """
    points, sizes = view.points, reference.memberships.sizes if reference else np.ones(1)
    swept = points[_pick_rows(view, np.arange(len(points)), sizes)]
    for level in find_stable_levels(swept, _PACKED_STEPS):
        if level.evidence >= (_CLEAR_Z if reference else _FIRM_Z) and level.diameter < widest:
            centres, parts = find_centres(points, level.diameter)
            parts *= np.linalg.norm(points - centres[parts - 1], axis=1) < _RIM * level.diameter
            if np.mean(parts > 0) > _PACKED_SHARE:
                return parts, level.diameter
    return None


def _is_firm(level: Level) -> bool:
    return level.evidence >= _FIRM_Z or level.steps >= _PLATEAU_STEPS


def _pick_level(levels: list[Level], known: int, cell_scale: float | None) -> Level | None:
    """The narrowest, unless a wider one gathers localisations as an origami does its sites.

    `known` clusters were found with no width.
    """
    widest = cell_scale or np.inf
    levels = [each for each in levels if each.clusters >= FEWEST_ALIKE and each.diameter <= widest]
    # A curve too has stable pieces now and then.
    finer = [e for e in levels if e.clusters > _FINER * known and e.evidence >= _FIRM_Z]
    alike = [each for each in levels if known / _FINER < each.clusters <= _FINER * known]
    alike = [each for each in alike if each.steps > 1 or each.evidence >= _CLEAR_Z]
    is_clear = any(each.evidence >= _CLEAR_Z or _is_firm(each) for each in alike)
    chosen = next(iter(finer + alike * is_clear), None)
    for level in filter(_is_firm, levels if cell_scale else ()):
        if level.clusters <= (chosen.clusters / _GATHERED if chosen else known / _FINER):
            chosen = level
    return chosen


def _list_offered(levels: list[Level], width: float | None) -> tuple[float, ...]:
    """The width, and those of the firm levels that differ clearly from it and from each other."""
    listed: list[Level] = []
    for level in filter(_is_firm, levels):
        listed += [level] if not listed or _DISTINCT * level.clusters <= listed[-1].clusters else []
    others = [d for d, *_ in listed if not width or max(d / width, width / d) > _DISTINCT]
    return tuple(sorted([*others, width] if width else others))


def _pick_rows(view: DensityView, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Enough of the rows to show clusters of these sizes."""
    most = _SAMPLE if view.is_whole else _SAMPLE // 2
    step = max(1, int(min(np.median(sizes) / _MEMBERS, len(rows) / most))) if len(sizes) else 1
    return rows[pick_middle_rows(view.points[rows], most, step)]
