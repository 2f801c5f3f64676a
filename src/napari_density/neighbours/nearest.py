"""The k nearest neighbours of every point."""

from typing import NamedTuple

import numpy as np

from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.neighbours.arrays import LIGHT_CHUNK
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree
from napari_density.neighbours.threads import map_threads, run_chunks
from napari_density.neighbours.tree_search import leaf_of, next_hits, search_scratch, start_search

MAX_TABLE_ENTRIES = 500_000_000
"""The largest n × k, at 12 bytes an entry."""
_MOST_TREE_DIMS = 24  # beyond, a tree prunes next to nothing
_BLOCK = 2048


class Neighbours(NamedTuple):
    """Row i lists the nearest other points of the tree's point i, by rising distance.

    Of two points at one distance, the one from the earlier input row comes first.
    """

    points: np.ndarray
    """(n, k) positions in the tree."""
    distances: np.ndarray


def nearest_neighbours(tree: KDTree, k: int) -> Neighbours:
    """The exact table for k below the number of points."""
    size, dims = tree.points.shape
    if size * k > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{k:,} neighbours for each of {size:,} points would take {size * k * 12e-9:.0f} GB. "
            f"Use at most {MAX_TABLE_ENTRIES // size} neighbours, or fewer points."
        )
    found, squared = np.zeros((size, k), np.int32), np.empty((size, k))
    if k and dims <= _MOST_TREE_DIMS:
        run_chunks(_search_tree, size, tree, found, squared, first=64)
    elif k:
        squared[:] = np.inf
        _search_products(tree, found, squared)
    map_threads(
        lambda part: np.sqrt(part, out=part), np.array_split(squared, size // LIGHT_CHUNK + 1)
    )
    return Neighbours(found, squared)


@inlined
def _offer(found: np.ndarray, squared: np.ndarray, order: np.ndarray, j: int, gap: float) -> None:
    """Insert point j into one sorted row, if it belongs there."""
    place = len(found) - 1
    if gap > squared[place] or (gap == squared[place] and order[j] > order[found[place]]):
        return
    while place > 0 and squared[place - 1] > gap:
        found[place], squared[place] = found[place - 1], squared[place - 1]
        place -= 1
    while place > 0 and squared[place - 1] == gap and order[found[place - 1]] > order[j]:
        found[place], squared[place] = found[place - 1], gap
        place -= 1
    found[place], squared[place] = j, gap


@kernel
def _search_tree(
    start: int, stop: int, tree: KDTree, found: np.ndarray, squared: np.ndarray
) -> None:
    stack, gaps = search_scratch()
    for i in range(start, stop):
        _search_from(tree, i, found, squared, stack, gaps)


@inlined
def _search_from(
    tree: KDTree,
    i: int,
    found: np.ndarray,
    squared: np.ndarray,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> None:
    query, found, squared = tree.points[i], found[i], squared[i]
    for place in range(len(squared)):
        squared[place] = np.inf
    top = start_search(leaf_of(tree, i), stack)
    while top:
        first, hits, top = next_hits(tree, query, squared[-1], stack, top, gaps)
        while hits:
            lane, hits = pop_lane(hits)
            if first + lane != i:
                _offer(found, squared, tree.order, first + lane, gaps[lane])


def _search_products(tree: KDTree, found: np.ndarray, squared: np.ndarray) -> None:
    """Compare all pairs, block by block.

    Single-precision products only rule pairs out, with a margin for their worst rounding. Every
    pair that remains is measured exactly.
    """
    size, dims = tree.points.shape
    centred = tree.points - np.median(tree.points[:: size // 256 + 1], axis=0)
    unit = np.abs(centred).max() or 1.0
    rough = np.divide(centred, unit, out=centred).astype(np.float32)
    single = np.finfo(np.float32)
    margin = (dims + 8) * float(single.eps)
    norms = np.einsum("ij,ij->i", centred, centred) * (1 - margin) - dims * float(single.tiny)
    del centred
    starts = range(0, size, _BLOCK)
    # Blocks on the diagonal come first: they hold near points, which tighten the bounds.
    pairs = sorted(((a, b) for a in starts for b in starts if a <= b), key=lambda p: p[1] - p[0])
    for done, (a, b) in enumerate(pairs):
        report(done / len(pairs))
        products = rough[a : a + _BLOCK] @ rough[b : b + _BLOCK].T
        _sift_products(products, a, b, norms, unit**-2, tree, found, squared)


@kernel
def _sift_products(
    products: np.ndarray,
    first_row: int,
    first_column: int,
    norms: np.ndarray,
    scale: float,
    tree: KDTree,
    found: np.ndarray,
    squared: np.ndarray,
) -> None:
    bounds = np.empty(products.shape[1])
    for column in range(len(bounds)):
        bounds[column] = squared[first_column + column, -1] * scale
    for row in range(len(products)):
        i = first_row + row
        bound = squared[i, -1] * scale
        for column in range(max(0, i + 1 - first_column), len(bounds)):
            j = first_column + column
            if norms[i] + norms[j] - 2.0 * products[row, column] <= max(bound, bounds[column]):
                _measure_pair(tree, i, j, found, squared)
                bound, bounds[column] = squared[i, -1] * scale, squared[j, -1] * scale


@inlined
def _measure_pair(tree: KDTree, i: int, j: int, found: np.ndarray, squared: np.ndarray) -> None:
    gap = 0.0
    for axis in range(tree.points.shape[1]):
        gap += (tree.points[i, axis] - tree.points[j, axis]) ** 2
    _offer(found[i], squared[i], tree.order, j, gap)
    _offer(found[j], squared[j], tree.order, i, gap)
