"""Points divided along the valleys of their density, or by empty space, whatever their shape.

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
from napari_density.model.progress import aside, report
from napari_density.neighbours.balls import count_within
from napari_density.neighbours.nearest import nearest_neighbours
from napari_density.points.choice.views import DensityView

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
_RADIUS_STEP, _MOST_STEPS = 2 ** (1 / 6), 24
_STEADY_STEPS = 3
_MOST_COVERED = 0.7  # of the window
_WIDER = 3
_CURVE_DIMENSIONS, _ON_CURVE_SHARE = (0.45, 1.55), 0.8
_WIDEST_BALL = 0.4  # of all points; a ball that holds more is limited by the field, not by a curve
_FACING_GAPS, _FACING_SHARE = 1.8, 0.2
_RARE_GAP = 2.5  # chance leaves a gap of ln n + this many spacings in one curve of twelve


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
    for _ in range(_MOST_STEPS):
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
    facing = count_within(view.points[labels > 0], radius) > _count_within_islands(
        view, labels, radius
    )
    return bool(facing.mean() > _FACING_SHARE)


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
