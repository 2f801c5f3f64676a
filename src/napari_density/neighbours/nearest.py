"""The k nearest neighbours of every point, and the nearest that outranks it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_density.model.errors import InputError
from napari_density.model.progress import report, stage
from napari_density.neighbours.arrays import invert
from napari_density.neighbours.intrinsics import (
    LANES,
    Vector,
    choose_lanes,
    lanes_before,
    load_lanes,
    pop_lane,
    repeat_in_lanes,
    store_lanes,
)
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    build_tree,
    fill_packet,
    gaps_to_point,
    leaf_of,
    next_leaf,
    node_totals,
    open_node,
    packet_count,
    search_scratch,
    start_at_own_leaf,
    start_search,
)
from napari_density.neighbours.threads import run_chunks

MAX_TABLE_ENTRIES = 500_000_000
"""The largest n × k, at 12 bytes an entry."""
_MOST_TREE_DIMS = 24  # beyond, a tree prunes next to nothing
_BLOCK = 2048
_ENTRIES_AT_ONCE = 2**21


class Neighbours(NamedTuple):
    """Row i lists the nearest other points of the tree's point i, by rising distance.

    Of two points at one distance, the one from the earlier input row comes first.
    """

    points: np.ndarray
    """(n, k) positions in the tree."""
    distances: np.ndarray
    """(n, k), or (n, 0) in a table from `neighbours_without_distances`."""


def neighbours_without_distances(tree: KDTree, k: int) -> Neighbours:
    """A third of the memory, for kernels that go by `distance_to`."""
    points = np.empty((len(tree.points), k), np.int32)
    for rows, near in neighbour_blocks(tree, k):
        points[rows] = near.points
    return Neighbours(points, np.empty((len(points), 0)))


@inlined
def distance_to(near: Neighbours, points: np.ndarray, i: int, column: int) -> float:
    """From the tree's point i to one of its neighbours: looked up, or else measured again."""
    if near.distances.shape[1]:
        return near.distances[i, column]
    return np.sqrt(squared_distance(points, i, points, near.points[i, column]))


@inlined
def squared_distance(one: np.ndarray, i: int, other: np.ndarray, j: int) -> float:
    total = 0.0
    for axis in range(one.shape[1]):
        total += (one[np.uint32(i), axis] - other[np.uint32(j), axis]) ** 2
    return total


def nearest_neighbours(tree: KDTree, k: int) -> Neighbours:
    """The exact table for k below the number of points."""
    return next(neighbour_blocks(tree, k, len(tree.points) * k))[1]


def neighbour_blocks(
    tree: KDTree, k: int, entries: int = _ENTRIES_AT_ONCE
) -> Iterator[tuple[slice, Neighbours]]:
    """The table in runs of rows, of about so many `entries`, for a caller that keeps little."""
    size, dims = tree.points.shape
    if size * k > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{k:,} neighbours for each of {size:,} points would take {size * k * 12e-9:.0f} GB. "
            f"Use at most {MAX_TABLE_ENTRIES // size} neighbours, or fewer points."
        )
    if not k or dims > _MOST_TREE_DIMS:
        found, squared = np.zeros((size, k), np.int32), np.full((size, k), np.inf)
        if k:
            _search_products(tree, found, squared)
        yield slice(0, size), Neighbours(found, np.sqrt(squared, out=squared))
        return
    step, positions = packet_count(max(1, entries // k)) * LANES, invert(tree.order)
    for first in range(0, size, step):
        rows = min(step, size - first)
        near = Neighbours(np.empty((rows, k), np.int32), np.empty((rows, k)))
        with stage("Finding neighbours", first / size, (first + rows) / size):
            arguments, room = (tree, positions, first, near), search_scratch(tree, 2 * k)
            run_chunks(_search_tree, packet_count(rows), *arguments, first=4, scratch=room)
        yield slice(first, first + rows), near


@loop
def _search_tree(
    start: int,
    stop: int,
    tree: KDTree,
    positions: np.ndarray,
    first_row: int,
    near: Neighbours,
    scratch: Scratch,
) -> None:
    """Each lane of `squared` and `rows` is the sorted list of one point's nearest."""
    stack, _, packet, lists = scratch
    squared, rows = lists[: len(lists) // 2], lists[len(lists) // 2 :]
    for first in range(first_row + start * LANES, first_row + stop * LANES, LANES):
        count = fill_packet(packet, tree.points, first, np.inf)
        for place in range(len(rows)):
            store_lanes(squared[place], 0, load_lanes(packet[-1], 0))
            store_lanes(rows[place], 0, repeat_in_lanes(-1.0))
        top = start_at_own_leaf(tree, first, count, stack)
        while top:
            leaf, lanes, top = next_leaf(tree, packet, stack, top)
            for j in range(tree.runs[leaf, 0], tree.runs[leaf, 1] if lanes else 0):
                others = ~(1 << (j - first)) if first <= j < first + LANES else -1
                gaps = choose_lanes(others, gaps_to_point(packet, tree.points[j]), np.inf)
                _insert(squared, rows, gaps, repeat_in_lanes(tree.order[j]))
            store_lanes(packet[-1], 0, load_lanes(squared[-1], 0))
        for lane in range(count):
            for place in range(len(rows)):
                near.points[first - first_row + lane, place] = positions[
                    np.uint32(rows[place, lane])
                ]
                near.distances[first - first_row + lane, place] = np.sqrt(squared[place, lane])


@inlined
def _insert(squared: np.ndarray, rows: np.ndarray, gaps: Vector, row: Vector) -> None:
    """Insert one point into the sorted lists of all lanes, from their ends up."""
    place = len(rows) - 1
    gap_here, row_here = load_lanes(squared[place], 0), load_lanes(rows[place], 0)
    moving = lanes_before(gaps, row, gap_here, row_here)
    while moving:
        gap_here, row_here = (
            choose_lanes(moving, gaps, gap_here),
            choose_lanes(moving, row, row_here),
        )
        above = max(place - 1, 0)
        gap_above, row_above = load_lanes(squared[above], 0), load_lanes(rows[above], 0)
        moving = lanes_before(gaps, row, gap_above, row_above) if place else 0
        store_lanes(squared[place], 0, choose_lanes(moving, gap_above, gap_here))
        store_lanes(rows[place], 0, choose_lanes(moving, row_above, row_here))
        place, gap_here, row_here = above, gap_above, row_above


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
    gap = squared_distance(tree.points, i, tree.points, j)
    _offer(found[i], squared[i], tree.order, j, gap)
    _offer(found[j], squared[j], tree.order, i, gap)


def nearest_denser_among(points: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest_denser`, for a few points that have no tree yet, and in their order."""
    tree = build_tree(points)
    parent, delta = nearest_denser(tree, ranks[tree.order])
    return tree.order[parent][invert(tree.order)], delta[invert(tree.order)]


def nearest_denser(tree: KDTree, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the tree's points, the nearest of a lower rank and the distance to it.

    Of two at one distance, the lower rank wins. The point of the lowest gets itself.
    """
    best_rank = node_totals(tree, ranks, np.minimum, ranks.max())
    near = Neighbours(np.empty(len(ranks), np.int32), np.empty(len(ranks)))
    run_chunks(_search, len(ranks), tree, ranks, best_rank, near, scratch=search_scratch(tree))
    return near


@loop
def _search(
    start: int,
    stop: int,
    tree: KDTree,
    ranks: np.ndarray,
    best_rank: np.ndarray,
    near: Neighbours,
    scratch: Scratch,
) -> None:
    stack, gaps, _, _ = scratch
    for i in range(start, stop):
        query, found, bound, top = tree.points[i], i, np.inf, start_search(leaf_of(tree, i), stack)
        while top:
            top -= 1
            node = stack[top]
            if best_rank[node] >= ranks[i]:
                continue
            hits, top = open_node(tree, node, query, bound, stack, top, gaps)
            while hits:
                lane, hits = pop_lane(hits)
                j, gap = tree.runs[node, 0] + lane, gaps[lane]
                if ranks[j] < ranks[i] and (
                    gap < bound or (gap == bound and ranks[j] < ranks[found])
                ):
                    found, bound = j, gap
        near.points[i], near.distances[i] = found, np.sqrt(bound)
