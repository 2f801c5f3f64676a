"""Which cluster each point of a view is probably in, and the width that those clusters share.

Each point climbs to a peak, and peaks are united unless a valley between them is deeper than
chance makes one (as in ToMATo, by Chazal, Guibas, Oudot and Skraba). Densities are logarithms.

A reference can mistake the faint parts of rings and filaments for a background, so islands, which
empty space alone divides, are looked for directly.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.peaks import tree_roots
from napari_density.methods.scale import Scale
from napari_density.model.progress import aside, report
from napari_density.neighbours.balls import count_within
from napari_density.neighbours.nearest import nearest_neighbours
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

_NEIGHBOURS_A_ROOT = 1.2  # times the root of the number of points
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 6, 40
_COINCIDENT = 1e-3  # of a typical radius
_CROSSINGS = 30  # the shortest links between two peaks' slopes, on which their valley is sounded
_DEPTH, _DEPTH_A_DOUBLING = 4.0, 0.25  # deviations, for up to `_FEW_PATCHES` neighbourhoods
_FEW_PATCHES = 6
_LONG, _DEEPER = 2.2, 1.5  # no path leads round a chance valley in a basin so much longer than wide
_MOST_REGULAR = 0.4  # the least noise in the density, as a share of that among random points
_MOST_STRAYS = 0.03  # of the points, in the tails of clusters alone
_STRAY = 6.0  # over the dimension: by how many typical radii a stray point's radius is wider

_COUNT = 3
_STRAY_SHARE = 0.02
_SMALLEST_ISLAND, _SMALLEST_SHARE = 5, 0.01
_RADIUS_STEP, _RUNGS = 2 ** (1 / 6), 24
_STEADY_STEPS = 3
_MOST_COVERED = 0.7  # of the window
_WIDER = 3
_CURVE_DIMENSIONS, _ON_CURVE_SHARE = (0.45, 1.55), 0.8
_WIDEST_BALL = 0.4  # of all points; a ball that holds more is limited by the field, not by a curve
_FACING_GAPS, _FACING_SHARE = 1.8, 0.2
_RARE_GAP = 2.5  # chance leaves a gap of ln n + this many spacings in one curve of twelve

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


class Basins(NamedTuple):
    labels: np.ndarray
    """From 1, and 0 for a point that is far sparser than the rest of its basin."""
    radius: float
    """That of a typical neighbourhood."""
    flat: bool
    """Whether no peak stands clear of its basin's ordinary points."""

    @property
    def has_background(self) -> bool:
        return bool(np.mean(self.labels == 0) > _MOST_STRAYS)


def find_basins(view: DensityView, most: float = np.inf, finer: bool = False) -> Basins | None:
    """None unless a field has several. Neighbourhoods hold at `most` so many points.

    `finer` halves them, which finds narrow gaps and misses shallow ones.
    """
    from scipy.spatial import KDTree

    points = view.tree.points
    k = min(_NEIGHBOURS_A_ROOT * len(points) ** 0.5, most, _MOST_NEIGHBOURS)
    k = max(int(k / 2 if finer else k), _FEWEST_NEIGHBOURS)
    if len(points) < 3 * k:
        return None
    near, distances = nearest_neighbours(view.tree, k)
    if not (least := _COINCIDENT * np.median(distances[:, -1])):  # most points are in piles
        return None
    shares = np.log(np.maximum(distances, least) / np.maximum(distances[:, -1:], least))
    # The dimension that the points fill, by maximum likelihood (Levina and Bickel).
    dims = 1 / max(-np.median(shares[:, :-1].mean(axis=1)), 1 / points.shape[1])

    def radii(distances: np.ndarray) -> np.ndarray:
        return np.maximum(distances[:, -(k // 2) :].mean(axis=1), least)

    radius = radii(distances)
    density = -dims * np.log(radius)
    peak = _climb_to_peaks(density, near[:, : max(4, k // 3)])
    a, b = _find_crossings(peak, near, distances)
    report()
    midway = radii(KDTree(points).query((points[a] + points[b]) / 2, k + 1)[0])
    levels = -dims * np.log(np.max([radius[a], radius[b], midway], axis=0))

    passes = pd.Series(levels).groupby([peak[a], peak[b]]).max()
    depth = _beyond_chance(dims * shares)
    basin = _unite_peaks(points, peak, density, passes, depth, k)
    tops, groups = np.unique(basin, return_inverse=True)
    if len(tops) <= len(view.windows):
        return None
    typical = pd.Series(radius).groupby(groups).transform("median").to_numpy()
    labels = np.empty(len(points), np.int64)
    labels[view.tree.order] = (groups + 1) * (radius < (1 + _STRAY / dims) * typical)
    flat = (dims * np.log(typical / radius[basin])).max() < depth
    return Basins(labels, float(np.median(radius)), bool(flat))


def _beyond_chance(log_shares: np.ndarray) -> float:
    """The least depth of a valley, from each neighbour's share of its neighbourhood's volume.

    Points that keep their distance, as nuclei do, have a less noisy density than random ones.
    """
    size, k = log_shares.shape
    among_random = np.sqrt(np.pi**2 / 6 - 1 - 1 / k)  # the deviation for the second neighbour
    noise = np.clip(np.std(log_shares[:, 1]) / among_random, _MOST_REGULAR, 1) / np.sqrt(k)
    return float(noise * (_DEPTH + _DEPTH_A_DOUBLING * max(0, np.log2(size / k / _FEW_PATCHES))))


def _climb_to_peaks(density: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Where each point ends up by stepping to the nearest denser of its `near` points."""
    rows = np.arange(len(density))
    denser = density[near] > density[:, None]
    return tree_roots(np.where(denser.any(axis=1), near[rows, denser.argmax(axis=1)], rows))


def _find_crossings(peak: np.ndarray, near: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The two ends of the shortest links from each peak's slopes to each other's."""
    a, column = np.nonzero(peak[near] != peak[:, None])
    ends = np.array([a, near[a, column]])[:, np.argsort(distances[a, column], kind="stable")]
    pairs = pd.Series(peak[ends].min(axis=0) * len(peak) + peak[ends].max(axis=0))
    return ends[:, pairs.groupby(pairs).cumcount() < _CROSSINGS]


def _unite_peaks(
    points: np.ndarray,
    peak: np.ndarray,
    density: np.ndarray,
    passes: pd.Series,
    depth: float,
    smallest: int,
) -> np.ndarray:
    """Each point's highest peak, once shallow and small ones have joined across their passes."""
    leader, sizes = np.arange(len(peak)), np.bincount(peak, minlength=len(peak))

    def is_long(top: int) -> bool:
        own = points[leader[peak] == top]
        spreads = np.linalg.svd(own - own.mean(axis=0), compute_uv=False)
        return len(spreads) == 1 or spreads[0] > _LONG * spreads[1]

    for (a, b), level in passes.sort_values(ascending=False, kind="stable").items():
        low, high = sorted((leader[a], leader[b]), key=density.__getitem__)
        if low == high:
            continue
        dip = (density[low] - level) / depth
        if sizes[low] < smallest or dip < 1 or (dip < _DEEPER and (is_long(low) or is_long(high))):
            leader[leader == low] = high
            sizes[high] += sizes[low]
    return leader[peak]


def find_islands(view: DensityView, expected: int) -> np.ndarray | None:
    """Labels of the islands, if they are curves or at least as many as the `expected` clusters."""
    radius = float(np.quantile(view.reach(_COUNT), 1 - _STRAY_SHARE))
    if not 0 < radius < np.inf:
        return None
    ladder: list[tuple[float, np.ndarray]] = []
    for _ in range(_RUNGS):
        labels = _find_large_parts(view, radius)
        if np.mean(labels == 0) <= _STRAY_SHARE:
            if not ladder and _covered_share(view, radius) > _MOST_COVERED:
                return None
            ladder.append((radius, labels))
            if labels.max() == 1:
                break
        radius *= _RADIUS_STEP
    runs = [list(run) for _, run in groupby(ladder, key=lambda rung: rung[1].max())]
    steady = [run for run in runs if len(run) >= _STEADY_STEPS and run[0][1].max() > 1]
    if steady:
        run = max(steady, key=len)
        labels = run[len(run) // 2][1]
        spacing = _spacing_along_curves(view, labels, run[0][0])
        if spacing is None:
            return labels if labels.max() >= expected else None
        gap = run[-1][0] * _RADIUS_STEP
        if gap > spacing * (np.log(len(labels)) + _RARE_GAP) or _side_by_side(view, labels, gap):
            return labels
    if ladder and ladder[-1][1].max() == 1 and _spacing_along_curves(view, *ladder[-1][::-1]):
        return ladder[-1][1]
    return None


def _covered_share(view: DensityView, radius: float) -> float:
    """About how much of the window has points in it. Each point has its share of its own ball."""
    held = 1 + view.neighbours_within(radius)
    return float(np.mean(1 / held) * view.by_chance(np.array(radius)).mean())


@aside()
def _find_large_parts(view: DensityView, radius: float) -> np.ndarray:
    labels = DBSCAN(eps=radius, min_samples=_COUNT).fit(view.points).labels
    large = np.bincount(labels) >= max(_SMALLEST_ISLAND, _SMALLEST_SHARE * len(labels))
    large[0] = False
    return (np.cumsum(large) * large)[labels]


def _count_within_islands(view: DensityView, labels: np.ndarray, radius: float) -> np.ndarray:
    apart = np.column_stack([view.points, labels * 2 * radius])
    return count_within(apart, radius)[labels > 0]


def _side_by_side(view: DensityView, labels: np.ndarray, gap: float) -> bool:
    """Two rings face each other all along, and two pieces of one filament only at their ends."""
    radius = _FACING_GAPS * gap
    around = count_within(view.points[labels > 0], radius)
    return bool(np.mean(around > _count_within_islands(view, labels, radius)) > _FACING_SHARE)


def _spacing_along_curves(view: DensityView, labels: np.ndarray, radius: float) -> float | None:
    """None unless, around nearly every point, a wider ball holds more in step with its radius."""
    if view.points.shape[1] == 1:
        return None
    near, far = (_count_within_islands(view, labels, k * radius) for k in (1, _WIDER))
    dimensions = np.log(far / near) / np.log(_WIDER)
    low, high = _CURVE_DIMENSIONS
    on_curve = (low < dimensions) & (dimensions < high) & (far < _WIDEST_BALL * len(labels))
    if on_curve.mean() < _ON_CURVE_SHARE:
        return None
    return 2 * radius / float(np.quantile(near, 0.25))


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
