"""Searches where a tree does not help, in many dimensions or by any metric: block against block.

Points gather in cells around centres, and a query skips a cell that lies too far away along the
line between the two centres. The other blocks are matrix products in single precision. Those only
rule pairs out, with a margin for their worst rounding. What is in doubt is measured exactly.
"""

from collections.abc import Callable

import numpy as np

from napari_density.neighbours.arrays import group_means, invert
from napari_density.neighbours.intrinsics import keys_below, pop_lane
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import map_threads, one_blas_thread

MOST_TREE_DIMS = 15
FAR = 1e150
"""The distance between points that have none."""
_CELL, _MOST_CELLS, _BLOCK = 256, 4096, 1024  # points
_STEPS = 3

Metric = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From two arrays of points to the matrix of their distances."""


def cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The `Metric` for points of length 1, which is half their squared Euclidean distance."""
    return 1 - a @ b.T


class Blocks:
    """What is compared are *squares*: of the Euclidean distance for the cosine, else of its own."""

    def __init__(self, points: np.ndarray, metric: Metric | None = None) -> None:
        from scipy.spatial.distance import cdist

        self.points, self.is_cosine, (size, dims) = points, metric is cosine, points.shape
        self.metric = None if self.is_cosine else metric
        rough = points - np.median(points[:: size // _CELL + 1], axis=0)
        unit = max(rough.max(), -rough.min(), 1 / FAR) if rough.any() else 1.0
        rough = np.divide(rough, unit, out=rough).astype(np.float32)
        self.scale = 1.0 if self.metric else unit**-2
        seeds = rough[:: size if self.metric else max(_CELL, size // _MOST_CELLS + 1)]
        self._centres, cell = _find_cells(rough, _move_centres(rough[::4], seeds))
        self._order = np.argsort(cell, kind="stable")
        self.place, self._cell, rough = invert(self._order), cell[self._order], rough[self._order]
        self._starts = np.searchsorted(self._cell, np.arange(len(self._centres) + 1))

        margin, norms = (dims + 8) * np.finfo(np.float32).eps, np.einsum("ij,ij->i", rough, rough)
        self.doubt = (3 * margin * norms[self.place] + 1e-30) * (not self.metric)
        """For each point. A block's value is below the scaled square by at most that of both."""
        norms, ones = norms * (1 - margin) - 1e-32, np.ones_like(norms)
        self._left = np.column_stack([rough, norms, ones])
        self._right = np.column_stack([-2 * rough, ones, norms])
        cells = np.split(np.arange(size), self._starts[1:-1])
        insets = [self._along(own).min(axis=0) for own in cells]
        self._insets = np.transpose(insets) - 4 * self.doubt.max()
        self._apart = (cdist(self._centres, self._centres) + 1e-15).astype(np.float32)

    def _along(self, places: np.ndarray) -> np.ndarray:
        """Each point's product with the step from each centre to its own."""
        products = self._left[places, :-2] @ self._centres.T
        return products[np.arange(len(places)), self._cell[places], None] - products

    def to_squares(self, distances: np.ndarray) -> np.ndarray:
        return 2 * distances if self.is_cosine else distances**2

    def to_distances(self, squares: np.ndarray) -> np.ndarray:
        return squares / 2 if self.is_cosine else np.sqrt(squares)

    def sweep(
        self,
        queries: np.ndarray,
        reach: np.ndarray,
        visit: Callable[[np.ndarray, np.ndarray, np.ndarray], object],
        groups: np.ndarray | None = None,
    ) -> None:
        """Show `visit` pairs: the indices of queries, other points, and the blocks' values.

        A query meets all points of other groups within its `reach`, a square that `visit` may
        lower. With no `groups` all points are queries, and a pair within the reach of either comes
        once, which halves the products.
        """

        def work(rows: np.ndarray) -> None:
            places = self.place[queries[rows]]
            left, own = self._left[places], self._cell[places]
            gaps = np.maximum(self._along(places) + self._insets[own], 0) / self._apart[own]
            gaps, least = np.square(gaps.T, order="C"), gaps.min(axis=0) ** 2
            # Each query starts in its own cell, which lowers its reach the most. NaN asks nothing.
            for cell in np.unique(own):
                meet(rows, left, cell, np.where(own == cell, 0, np.nan))
            widest = np.zeros(len(least))
            if groups is None:
                least[: own[0]], widest = np.nan, np.maximum.reduceat(reach[self._order], starts)
            for cell in np.argsort(least, kind="stable"):
                if least[cell] <= max(widest[cell], reach[rows].max()) * self.scale:
                    meet(rows, left, cell, np.where(own == cell, np.nan, gaps[cell]))

        def meet(rows: np.ndarray, left: np.ndarray, cell: int, gaps: np.ndarray) -> None:
            places = self.place[queries[rows]]
            first = max(self._starts[cell], places[0] if groups is None else 0)
            for start in range(first, self._starts[cell + 1], _BLOCK):
                part = slice(start, min(start + _BLOCK, self._starts[cell + 1]))
                others, own = self._order[part], reach[rows] * self.scale
                theirs = reach[others] * self.scale if groups is None else np.zeros(1)
                asks = gaps <= np.maximum(own, theirs.max())
                if groups is None:
                    asks &= places < part.stop
                elif not np.ptp(groups[others]):
                    asks &= groups[queries[rows]] != groups[others[0]]
                if not len(asking := rows[asks]):
                    continue
                if self.metric:
                    found = self.metric(self.points[queries[asking]], self.points[others])
                    block = np.fmin(found, FAR, dtype=float, order="C") ** 2
                else:
                    block = (left if asks.all() else left[asks]) @ self._right[part].T
                after = (places[asks] + 1 - start) * (groups is None)
                visit(*_pick_pairs(block, asking, others, own[asks], theirs, after))

        by_place, starts = np.argsort(self.place[queries]), self._starts[:-1]
        with one_blas_thread():
            map_threads(work, np.array_split(by_place, -(-len(queries) // _BLOCK))[::-1])


@kernel
def _pick_pairs(
    block: np.ndarray,
    rows: np.ndarray,
    others: np.ndarray,
    own: np.ndarray,
    theirs: np.ndarray,
    after: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries within the reach of their row or column, in each row from a column on."""
    a, b = np.empty(block.size, np.int32), np.empty(block.size, np.int32)
    values, limits = np.empty(block.size, block.dtype), np.zeros(len(others), block.dtype)
    limits[:], count = theirs, 0
    beyond, bounds = np.ones(len(others) + 64, np.int8), own.astype(block.dtype)
    for row in range(len(rows)):
        bound = bounds[row]
        for column in range(len(others)):  # a loop of its own, which is vectorised
            beyond[column] = block[row, column] > max(bound, limits[column])
        for first in range(0, len(others), 64):
            hits = keys_below(beyond, first, 1)
            while hits:
                lane, hits = pop_lane(hits)
                a[count], b[count] = rows[row], others[first + lane]
                values[count] = block[row, first + lane]
                count += first + lane >= after[row]
    return a[:count], b[:count], values[:count]


def _move_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A few steps of k-means. Loose cells come first, so later ones seldom widen a reach."""
    for _ in range(_STEPS):
        cell = _find_cells(points, centres)[1]
        centres = group_means(cell, points, np.ones(len(points))).astype(np.float32)
    spreads = np.bincount(cell, np.square(points - centres[cell]).sum(axis=1)) / np.bincount(cell)
    return centres[np.argsort(-spreads)]


def _find_cells(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres that are the nearest to some point, and which of them is to each."""
    halves = np.einsum("ij,ij->i", centres, centres) / 2
    parts = np.array_split(points, len(points) // _BLOCK + 1)
    nearest = np.concatenate([(halves - part @ centres.T).argmin(axis=1) for part in parts])
    used, cell = np.unique(nearest, return_inverse=True)
    return centres[used], cell
