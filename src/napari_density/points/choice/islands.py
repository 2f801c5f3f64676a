"""Points with no background, which empty space alone divides: rings, filaments, lone blobs.

A reference can mistake the faint parts of these for a background, so they are looked for directly.
"""

from itertools import groupby

import numpy as np

from napari_density.methods.dbscan import DBSCAN
from napari_density.model.progress import aside
from napari_density.neighbours.balls import count_within
from napari_density.points.choice.views import DensityView

_COUNT = 3
_STRAY_SHARE = 0.02
_SMALLEST_ISLAND, _SMALLEST_SHARE = 5, 0.01
_RADIUS_STEP, _MOST_STEPS = 2 ** (1 / 6), 24
_STEADY_STEPS = 3
_MOST_COVERED = 0.7  # of the window
_WIDER = 3
_CURVE_DIMENSIONS, _ON_CURVE_SHARE = (0.45, 1.55), 0.8
_LONG = 0.4  # of all points; a ball that holds more is limited by the field, not by a curve
_FACING_GAPS, _FACING_SHARE = 1.8, 0.2
_RARE_GAP = 2.5  # chance leaves a gap of ln n + this many spacings in one curve of twelve


def islands(view: DensityView, expected: int) -> np.ndarray | None:
    """Labels of the islands, if they are curves or at least as many as the `expected` clusters."""
    radius = float(np.quantile(view.reach(_COUNT), 1 - _STRAY_SHARE))
    if not 0 < radius < np.inf:
        return None
    ladder: list[tuple[float, np.ndarray]] = []
    for _ in range(_MOST_STEPS):
        labels = _large_parts(view, radius)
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
def _large_parts(view: DensityView, radius: float) -> np.ndarray:
    labels = DBSCAN(eps=radius, min_samples=_COUNT).fit(view.points).labels
    large = np.bincount(labels) >= max(_SMALLEST_ISLAND, _SMALLEST_SHARE * len(labels))
    large[0] = False
    return (np.cumsum(large) * large)[labels]


def _counts_within_islands(view: DensityView, labels: np.ndarray, radius: float) -> np.ndarray:
    apart = np.column_stack([view.points, labels * 2 * radius])
    return count_within(apart, radius)[labels > 0]


def _side_by_side(view: DensityView, labels: np.ndarray, gap: float) -> bool:
    """Two rings face each other all along, and two pieces of one filament only at their ends."""
    radius = _FACING_GAPS * gap
    facing = count_within(view.points[labels > 0], radius) > _counts_within_islands(
        view, labels, radius
    )
    return bool(facing.mean() > _FACING_SHARE)


def _spacing_along_curves(view: DensityView, labels: np.ndarray, radius: float) -> float | None:
    """None unless, around nearly every point, a wider ball holds more in step with its radius."""
    if view.points.shape[1] == 1:
        return None
    near, far = (_counts_within_islands(view, labels, k * radius) for k in (1, _WIDER))
    dimensions = np.log(far / near) / np.log(_WIDER)
    low, high = _CURVE_DIMENSIONS
    on_curve = (low < dimensions) & (dimensions < high) & (far < _LONG * len(labels))
    if on_curve.mean() < _ON_CURVE_SHARE:
        return None
    return 2 * radius / float(np.quantile(near, 0.25))
