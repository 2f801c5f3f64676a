"""The method for points with no background, in which every point belongs to some cluster.

Two signs tell how many clusters there are. The graph of nearest neighbours has one small eigenvalue
for each part that hangs loosely on the rest, whatever its shape. Clusters that overlap too much for
that still show as peaks of the density, in the same number at any smoothing.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_density.methods.agnes import AGNES, MAX_POINTS
from napari_density.methods.base import Method
from napari_density.methods.cloud import Cloud, usable_rows
from napari_density.methods.domains import LINK_COUNTS, find_domains, link_weights
from napari_density.methods.dwgdpc import DWGDPC
from napari_density.methods.peaks import count_peaks
from napari_density.model.progress import aside, report
from napari_density.neighbours.nearest import Neighbours, nearest_neighbours
from napari_density.neighbours.threads import one_blas_thread

CLASSES_BY_DEFAULT = DWGDPC()
"""The method that `classes_method` fills in."""
_FEWEST_POINTS, _MOST_POINTS = 100, 20_000
_MOST_SPATIAL_AXES = 3
_SMOOTHINGS = 10, 20, 40, 80  # neighbours
_MOST_NODES = 800  # of the graph whose eigenvalues are taken
_SMALLEST_CLUSTER = 12
_CLEAR_JUMP = 1.9  # from one merge's height to the next; a single blob rarely has one so large
_WEAKEST_LINK, _ZERO_EIGENVALUE = 1e-3, 2e-5
# Random points along a line have a gap of 2.0 and around a ring one of 2.4; in an area, less.
_CLEAR_GAP = 2.45
_MOST_JUMPS = 0.85
_FULL = 0.95  # of the points' box
_MOST_SPARE_PEAKS = 20  # more, at the finest smoothing, are the clumps of blinking molecules
_LARGEST_SHARE = 0.9  # a class that holds more is a background
_STRAY, _MOST_STRAYS = 16, 0.04  # times less dense than the cluster's median, and their share
_FLOOR, _ABOVE_FLOOR = 2.5, 4  # times the density of the sparsest points, and of the floor
_MOST_ON_FLOOR, _WIDEST_GAP_ON_FLOOR = 0.2, 3.3


class _Signs(NamedTuple):
    near: Neighbours
    peaks: list[int]
    """Their number at each smoothing."""
    gap: float
    """The clearest among the eigenvalues."""
    parts: int
    """The number of eigenvalues below that gap."""
    finest_parts: int
    """The number of eigenvalues after which they rise evenly, with few jumps left."""
    fills_box: bool

    @property
    def clusters(self) -> int:
        """The number that either sign leaves no doubt of; else 1."""
        runs = zip(self.peaks, self.peaks[1:], self.peaks[2:], strict=False)
        steady = max((a for a, b, c in runs if a == b == c), default=1)
        clear = self.gap > _CLEAR_GAP and max(self.peaks) > 1
        if self.fills_box:  # as random points do, so one sign is not enough
            return steady if clear and steady == self.parts else 1
        return self.parts if clear else steady


def partition_method(X: ArrayLike) -> Method | None:
    """DWG-DPC with its parameters set; None for points with a background, or with no classes.

    Positions that are very few or very many are taken for localisations, and give None too.
    """
    rows = usable_rows(X, None)
    if len(rows.points) < _FEWEST_POINTS:
        return None
    if rows.points.shape[1] > _MOST_SPATIAL_AXES:  # no even background fills so many dimensions
        method = classes_method(X)
        return method if method.given_n_clusters != 1 else None
    if len(rows.points) > _MOST_POINTS or len(cloud := rows.cloud) < _FEWEST_POINTS:
        return None
    signs = _signs(cloud)
    if signs.clusters == 1 or signs.peaks[0] > signs.clusters + _MOST_SPARE_PEAKS:
        return None
    fit = DWGDPC(n_clusters=signs.clusters).fit(X)
    labels = np.empty(len(cloud) + 1, np.int32)
    labels[cloud.point_of_row] = fit.labels
    return None if _has_background(cloud, signs, labels[:-1]) else fit.method


def classes_method(X: ArrayLike) -> Method:
    """A method with the likeliest number of clusters, for rows that each belong to some class."""
    rows = usable_rows(X, None)
    if not len(rows.points):
        return CLASSES_BY_DEFAULT
    if len(cloud := rows.cloud) < _FEWEST_POINTS:
        return _choose_for_few_rows(cloud, len(rows.points))
    if len(cloud) > _MOST_POINTS:
        sample = np.random.default_rng(0).choice(len(cloud), _MOST_POINTS, replace=False)
        cloud = usable_rows(cloud.points[sample], None).cloud
    signs = _signs(cloud)
    count = max(signs.clusters, int(np.median(signs.peaks)))
    if count > 1 and cloud.points.shape[1] > _MOST_SPATIAL_AXES:  # where most classes touch
        count = max(count, signs.finest_parts)
    return DWGDPC(n_clusters=count)


def _choose_for_few_rows(cloud: Cloud, rows: int) -> Method:
    """Too few to show a density: merge the closest, up to the clearest jump in distance."""
    from scipy.cluster.hierarchy import linkage

    if len(cloud) < 4 or rows > MAX_POINTS:  # nothing to compare, or a few values that repeat
        return CLASSES_BY_DEFAULT
    heights = linkage(cloud.points, "average")[::-1, 2][: max(2, len(cloud) // 4)]
    jumps = heights[:-1] / heights[1:]
    return AGNES(n_clusters=int(jumps.argmax()) + 2 if jumps.max() > _CLEAR_JUMP else 1)


@aside()
def _signs(cloud: Cloud) -> _Signs:
    smoothings = sorted({min(k, len(cloud) // 4) for k in _SMOOTHINGS})
    near = nearest_neighbours(cloud.tree, smoothings[-1])
    peaks = [_peaks_at(cloud, near, k) for k in smoothings]
    # Far more parts than peaks would be the chance gaps along a thin curve.
    gaps = _eigenvalue_gaps(cloud, near)[: len(cloud) // _SMALLEST_CLUSTER]
    few, more = (gaps[: times * max(peaks) + 1] for times in (2, 4))
    squares = np.cumsum(more**2 / np.arange(1, len(more) + 1))  # of the plain jumps
    finest = int(np.searchsorted(squares, _MOST_JUMPS * squares[-1])) + 1
    parts, fills_box = int(few.argmax()) + 1, _fills_box(cloud, near)
    return _Signs(near, peaks, float(few.max()), parts, finest, fills_box)


def _fills_box(cloud: Cloud, near: Neighbours) -> bool:
    """Each point covers its share of the ball that holds its nearest neighbours."""
    sides, count = np.ptp(cloud.points, axis=0), LINK_COUNTS[0]
    sides = sides[sides > 0]
    if len(sides) > _MOST_SPATIAL_AXES:
        return False
    balls = (2, np.pi, 4 * np.pi / 3)[len(sides) - 1] * near.distances[:, count - 1] ** len(sides)
    return bool(balls.sum() / count > _FULL * sides.prod())


def _peaks_at(cloud: Cloud, near: Neighbours, k: int) -> int:
    nearest = Neighbours(*(np.ascontiguousarray(table[:, :k]) for table in near))
    return count_peaks(cloud, nearest, find_domains(cloud, near, k, 1).of_point)


@one_blas_thread()
def _eigenvalue_gaps(cloud: Cloud, near: Neighbours) -> np.ndarray:
    """For 1, 2, ... clusters, how far the next eigenvalue of the graph's Laplacian jumps."""
    node, k = np.arange(len(cloud)), 2
    # Small domains stand in for their points.
    while node.max() >= _MOST_NODES and k < near.points.shape[1]:
        k = min(k + 1 + k // 4, near.points.shape[1])
        node = find_domains(cloud, near, k, 1).of_point.astype(np.int64)
    # A long curve's own eigenvalues fall with the square of its length, and must stay above this.
    as_zero = min(_ZERO_EIGENVALUE, (LINK_COUNTS[0] / len(cloud)) ** 2)
    size, logarithms = node.max() + 1, []
    for count in LINK_COUNTS:
        report()
        ends, weights = link_weights(near, count)
        pairs = (node[:, None] * size + node[ends]).ravel()
        graph = np.bincount(pairs, weights.ravel() + _WEAKEST_LINK, size**2).reshape(size, size)
        graph += graph.T
        scaling = graph.sum(axis=1) ** -0.5
        eigenvalues = 1 - np.linalg.eigvalsh(graph * scaling * scaling[:, None])[::-1]
        logarithms.append(np.log(eigenvalues.clip(0) + as_zero))
    # Eigenvalues crowd as they rise, so a late jump says more. The first is always 0.
    gaps = np.diff(np.mean(logarithms, axis=0)) * np.sqrt(np.arange(1, size))
    return np.append(0.0, gaps[1 : size // 3])


def _has_background(cloud: Cloud, signs: _Signs, labels: np.ndarray) -> bool:
    """Whether sparse points stray between the clusters, or an even floor ties them together."""
    squared = (signs.near.distances[:, : _SMOOTHINGS[0]] ** 2).mean(axis=1)
    density = pd.Series(cloud.weights / squared)
    by_cluster = density.groupby(labels)
    strays = _STRAY * density < by_cluster.transform("median")
    on_floor = density < _FLOOR * density.quantile(0.02)
    on_floor &= _ABOVE_FLOOR * density < by_cluster.transform("quantile", 0.9)
    if np.bincount(labels).max() > _LARGEST_SHARE * len(labels):
        return True
    tied = signs.gap < _WIDEST_GAP_ON_FLOOR
    return bool(strays.mean() > _MOST_STRAYS or (tied and on_floor.mean() > _MOST_ON_FLOOR))
