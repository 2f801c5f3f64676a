"""Samples of points that do not depend on the order of the rows."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from napari_density.neighbours.arrays import hash_rows

_FOUND_IN_SAMPLE = 100
_COARSE_GRID = 20  # values along an axis; with fewer, the grid itself is the pattern
_ENOUGH_FOR_AXES = 10_000  # rows


def put_in_fixed_order(points: np.ndarray) -> np.ndarray:
    """The rows sorted by their coordinates, so that sums round alike however they came."""
    return points[np.lexsort(points.T[::-1])]


def order_by_time(points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The rows by frame, and within a frame from the middle outwards. Those with none come last."""
    outwards = _squares_from_middle(points)
    return np.argsort(frames + outwards / (2 * outwards.max() or 1))


def pick_middle_rows(points: np.ndarray, size: int, step: int = 1) -> np.ndarray:
    """In order, every `step`th row from the middle outwards, up to `size`, in any unit and pose."""
    if len(points) <= size:
        return np.arange(len(points))
    squares = _squares_from_middle(points)
    near = np.argpartition(squares, min(size * step, len(points)) - 1)[: size * step]
    return np.sort(near[np.argsort(squares[near])[::step]])


def _squares_from_middle(points: np.ndarray) -> np.ndarray:
    return np.add.reduce([(along - along.mean()) ** 2 for along in points.T])


def draw_sample(points: np.ndarray, size: int) -> np.ndarray:
    """About `size` of the points, picked as if at random, in a fixed order."""
    if len(points) > size:
        lots = draw_lots(points)
        # Coincident points draw the same lot, so the lowest is always taken.
        points = points.compress(lots <= max(size / len(points), lots.min()), axis=0)
    return put_in_fixed_order(points)


def drop_strays(points: np.ndarray, share: float) -> np.ndarray:
    """Without failed fits far outside the field, of which there may be this share on each side."""
    if not len(points):
        return points
    lower, upper = np.quantile(points.T, [share, 1 - share], axis=1, method="nearest")
    margin = (upper - lower).max() / 2
    ends = zip(points.T, lower - margin, upper + margin, strict=True)
    near = np.logical_and.reduce([(low <= along) & (along <= high) for along, low, high in ends])
    return points.compress(near, axis=0) if margin else points


def project(points: np.ndarray, count: int) -> np.ndarray:
    """The first `count` principal components; NaN in a row that holds one."""
    from sklearn.decomposition import PCA

    usable = np.flatnonzero(np.isfinite(points.sum(axis=1)))
    sample = points[usable[np.argsort(draw_lots(points)[usable])[:_ENOUGH_FOR_AXES]]]
    axes, centre = np.zeros((count, points.shape[1])), np.zeros(points.shape[1])
    if (sample != sample[:1]).any():
        model = PCA(min(count, *sample.shape), random_state=0).fit(sample)
        axes[: model.n_components_], centre = model.components_, model.mean_
    # Single precision, so that equal rows stay equal however the product rounds.
    return (points @ axes.T - centre @ axes.T).astype(np.float32).astype(float)


def draw_lots(points: np.ndarray) -> np.ndarray:
    """For each point a number from 0 to 1 that looks random, and follows from its coordinates."""
    return (hash_rows(points) >> np.uint64(32)) / 2.0**32


def find_nearest_rows(points: np.ndarray, size: int, centre: np.ndarray) -> np.ndarray:
    """The rows of the `size` points in the smallest cube around `centre`."""
    if len(points) <= size:
        return np.arange(len(points))
    distances = cdist([centre], points, "chebyshev")[0]
    # Partitioning an even sample first spares moving a million numbers about.
    step = max(1, size // _FOUND_IN_SAMPLE)
    rank = min(2 * size // step, len(distances[::step]) - 1)
    near = np.flatnonzero(distances <= np.partition(distances[::step], rank)[rank])
    near = near if len(near) >= size else np.arange(len(points))
    return near[np.lexsort((draw_lots(points[near]), distances[near]))[:size]]


def grid_step(values: np.ndarray) -> float:
    """What coordinates were rounded to, which makes points coincide; 0 if none do."""
    distinct = np.unique(values)
    rounded = _COARSE_GRID <= len(distinct) < len(values)
    return float(np.median(np.diff(distinct))) if rounded else 0.0


def pick_spaced(points: np.ndarray, spacing: float) -> list[int]:
    """In their order, the rows that are not within the spacing of one picked before."""
    tree, is_free, picked = KDTree(points, balanced_tree=False), np.ones(len(points), bool), []
    for row in range(len(points)):
        if is_free[row]:
            picked.append(row)
            is_free[tree.query_ball_point(points[row], spacing)] = False
    return picked
