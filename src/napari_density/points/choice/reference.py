"""Which cluster each point of a view is probably in, and the width that those clusters share."""

from typing import NamedTuple

import numpy as np

from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.scale import Scale
from napari_density.model.progress import aside
from napari_density.points.choice.basins import Basins, find_basins, find_islands
from napari_density.points.choice.mixture import Memberships, fit_mixture
from napari_density.points.choice.views import (
    DensityView,
    choose_pilot_radius,
    find_clearest_radius,
    measure_clumping,
    weigh_evidence,
)
from napari_density.points.diameters import Level, find_centres, find_stable_levels
from napari_density.points.sampling import pick_middle_rows

SMALLEST_PILE = 4
_MOST_HELD = 0.2  # of a patch, by a cluster that lies whole in it
_NEAR_BLOBS = 0.8  # of the points; a real background has more of them far from every blob
_CHANCE_BLOBS = 3  # as many as a mixture may find on even ground
_FILLING = 0.15  # of the window: a blob with a pilot radius so large fills it
_LARGE = 4.0  # times the median cluster
_CLUMPED_SHARE = 0.4  # of the points
_MOST_BEADS, _SMALLEST_BEAD, _BEAD_SHARE = 8, 100, 1e-3  # blobs, points, and of the window

_MOST_SWEPT, _ENOUGH = 2500, 30  # points in all, and in a cluster
_PACKED_STEPS, _MOST_STEPS, _LASTING = 10, 32, 3  # of the width
_CLEAR, _OVERWHELMING = 3.0, 4.0  # deviations
_FEWEST_ALIKE = 6  # clusters; any square field is stable as four
_HANDFUL, _DISTINCT = 2.5, 1.5  # times as many clusters
_IN_PARTS = 6.0  # pilot radii; a reference that is finer still shows only parts of the clusters
_RIM, _PACKED_SHARE = 0.65, 0.85  # diameters from a centre, and the points within that


class Reference(NamedTuple):
    view: DensityView
    memberships: Memberships
    pilot: float
    """A radius to start the search from."""


def make_reference(view: DensityView, blur: float, may_blink: bool) -> Reference | None:
    """For clustered points in up to three dimensions; None if the view shows no whole cluster."""
    pilot, small = (
        find_clearest_radius(view, blur) if view.localised else choose_pilot_radius(view, 1.0)
    )
    if not view.is_whole and not small:
        return None
    memberships = fit_mixture(view, pilot, 1.0)
    blinks = may_blink and _could_be_molecules(memberships.sizes, len(view.points))
    clump = measure_clumping(view) if blinks else 1.0
    if view.is_whole and (bare := _drop_background(view, memberships, pilot, clump > 1)):
        return bare
    if clump > 1:
        wider = choose_pilot_radius(view, clump)[0]
        if len((again := fit_mixture(view, wider, clump)).sizes):
            memberships, pilot = again, wider
    if not len(memberships.sizes):
        return None
    if not view.is_whole and np.median(memberships.sizes) > _MOST_HELD * view.sizes.mean():
        return None
    reference = Reference(view, _drop_chance(view, memberships, blur), pilot)
    rest = _beside_beads(reference)
    if rest and weigh_evidence(rest, max(blur, pilot)):
        return make_reference(rest, blur, may_blink) or reference
    return reference


def reference_at_width(view: DensityView, diameter: float, blur: float) -> Reference | None:
    """For clusters of a given width; None if the view is too small for them, or shows none."""
    pilot = diameter / 2
    if not view.is_whole and view.neighbours_within(pilot).mean() > _MOST_HELD * view.sizes.mean():
        return None
    # Rings and arrays are found part by part, where a blob of their whole width fits badly.
    tried = (fit_mixture(view, radius, 1.0) for radius in (pilot, max(blur, pilot / 3)))
    memberships = max(tried, key=lambda each: len(each.clustered))
    return Reference(view, memberships, pilot) if len(memberships.clustered) else None


def reference_by_valleys(view: DensityView, blur: float) -> Reference | None:
    """For points with no dense spot: clusters that fill their hull evenly but for a narrow gap.

    In a region that the user drew, even ground is the background, and its gaps are the region's.
    Points that come in pairs within a `blur` have deeper valleys by chance.
    """
    telling = view.is_whole and not (blur or view.localised or view.windows[0].is_drawn)
    found = find_basins(view) if telling else None
    return found and _divide_by_basins(view, found)


@aside()
def reference_in_many_axes(view: DensityView, scale: Scale) -> Reference | None:
    """The basins, unless DBSCAN at this scale finds as many clusters and keeps out a background."""
    sizes = np.bincount(DBSCAN().at_scale(scale).fit(view.points).labels)[1:]
    sizes = sizes[sizes >= scale.smallest]
    found = _basins_like(view, sizes)
    if found and (found.labels.max() > len(sizes) or not found.has_background):
        return _divide_by_basins(view, found)
    return None


def _drop_background(
    view: DensityView, memberships: Memberships, pilot: float, clumped: bool
) -> Reference | None:
    """Nearly every point in a cluster, unless the background of the mixture is real.

    It is not where it is just the fringe of the blobs, or a flat cluster on which they are chance.
    """
    sizes = memberships.sizes
    if (labels := find_islands(view, len(sizes))) is not None:
        return Reference(view, Memberships.certain(labels), pilot)
    if view.localised:
        return None
    near = np.unique(memberships.rows[memberships.clusters > 0])
    fringe = len(near) > _NEAR_BLOBS * len(view.points)
    if (fringe and not clumped) or len(sizes) <= _CHANCE_BLOBS:
        found = _basins_like(view, sizes)
        flat = found and found.flat and not view.windows[0].is_drawn
        if found and (fringe or flat) and not found.has_background:
            return _divide_by_basins(view, found)
    if len(sizes) == 1 and pilot > _FILLING * view.windows[0].sides[0]:
        return Reference(view, Memberships.certain(np.ones(len(view.points), np.int64)), pilot)
    return None


def _basins_like(view: DensityView, sizes: np.ndarray) -> Basins | None:
    """The basins, unless they blur clusters of these `sizes` into far fewer."""
    most = np.median(sizes) / 2 if len(sizes) > _CHANCE_BLOBS else np.inf
    found = find_basins(view, most) or find_basins(view, most, finer=True)
    blurred = found and not found.flat and len(sizes) > found.labels.max() + _CHANCE_BLOBS
    return None if blurred else found


def _divide_by_basins(view: DensityView, found: Basins) -> Reference:
    return Reference(view, Memberships.certain(found.labels), found.radius)


def _beside_beads(reference: Reference) -> DensityView | None:
    """The other points, if the clusters are a few beads, which hide the scale of all else."""
    view, memberships, pilot = reference
    tiny = len(memberships.sizes) * pilot ** view.points.shape[1] < _BEAD_SHARE * view.volume
    if not tiny or len(memberships.sizes) > _MOST_BEADS or memberships.sizes.max() < _SMALLEST_BEAD:
        return None
    rest = view.only(~np.isin(np.arange(len(view.points)), memberships.clustered))
    return rest if rest.sizes.min() > SMALLEST_PILE else None


def _drop_chance(view: DensityView, memberships: Memberships, blur: float) -> Memberships:
    """A few large clusters can be all that is not random, and the many small ones then chance."""
    sizes = memberships.sizes
    usual = _LARGE * np.median(sizes)
    for least in sorted({usual, max(usual, sizes.max() / 2)}, reverse=True):
        large = np.r_[False, sizes > least][memberships.clusters]
        rest = view.only(np.bincount(memberships.rows, memberships.shares * large) < 0.5)
        if large.any() and rest.sizes.min() > SMALLEST_PILE and not weigh_evidence(rest, blur):
            kept = np.unique(memberships.clusters * large, return_inverse=True)[1]
            return memberships._replace(clusters=kept)
    return memberships


def _could_be_molecules(sizes: np.ndarray, points: int) -> bool:
    """Blinking molecules leave few points alone. Most blink little, and some a lot."""
    if sizes.sum() < _CLUMPED_SHARE * points:
        return False
    small, large = np.quantile(sizes, (0.2, 0.9))
    return bool(large > 2 * small)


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
    rows = rows[pick_middle_rows(view.points[rows], most, step)]
    own = memberships.clusters[np.isin(memberships.rows, rows) & (memberships.shares > 0.5)]
    return find_stable_levels(view.points[rows], pilot / 2**0.5, steps), len(set(own) - {0}) or 1
