"""The k nearest neighbours of every point, and the nearest that outranks it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_density.model.errors import InputError
from napari_density.neighbours.arrays import invert
from napari_density.neighbours.blocks import MOST_TREE_DIMS, Blocks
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
_RUN = 64  # values of a block that are compared at once


class Neighbours(NamedTuple):
    """Row i lists the nearest other points of the tree's point i, by rising distance.

    Of two points at one distance, the one from the earlier input row comes first.
    """

    points: np.ndarray
    """(n, k) positions in the tree."""
    distances: np.ndarray


@inlined
def squared_distance(one: np.ndarray, i: int, other: np.ndarray, j: int) -> float:
    total = 0.0
    for axis in range(one.shape[1]):
        total += (one[np.uint32(i), axis] - other[np.uint32(j), axis]) ** 2
    return total


def nearest_neighbours(tree: KDTree, k: int, blocks: Blocks | None = None) -> Neighbours:
    """The exact table for k below the number of points; by the metric of their `blocks`, if any."""
    size, dims = tree.points.shape
    if size * k > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{k:,} neighbours for each of {size:,} points would take {size * k * 12e-9:.0f} GB. "
            f"Use at most {MAX_TABLE_ENTRIES // size} neighbours, or fewer points."
        )
    if k and (blocks or dims > MOST_TREE_DIMS):
        bounds = np.full((size, k), np.inf)
        return search_blocks(blocks or Blocks(tree.points), tree.order, np.arange(size), bounds)
    near = Neighbours(np.empty((size, k), np.int32), np.empty((size, k)))
    packets, room = packet_count(size) if k else 0, search_scratch(tree, 2 * k)
    run_chunks(_search_tree, packets, tree, invert(tree.order), near, first=4, scratch=room)
    return near


@loop
def _search_tree(
    start: int, stop: int, tree: KDTree, positions: np.ndarray, near: Neighbours, scratch: Scratch
) -> None:
    """Each lane of `squared` and `rows` is the sorted list of one point's nearest."""
    stack, _, packet, lists = scratch
    squared, rows = lists[: len(lists) // 2], lists[len(lists) // 2 :]
    for first in range(start * LANES, stop * LANES, LANES):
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
                near.points[first + lane, place] = positions[np.uint32(rows[place, lane])]
                near.distances[first + lane, place] = np.sqrt(squared[place, lane])


@inlined
def _insert(squared: np.ndarray, rows: np.ndarray, gaps: Vector, row: Vector) -> None:
    """Insert one point into the sorted lists of all lanes, from their ends up."""
    place = len(rows) - 1
    gap_here, row_here = load_lanes(squared[place], 0), load_lanes(rows[place], 0)
    moving = lanes_before(gaps, row, gap_here, row_here)
    while moving:
        gap_here = choose_lanes(moving, gaps, gap_here)
        row_here = choose_lanes(moving, row, row_here)
        above = max(place - 1, 0)
        gap_above, row_above = load_lanes(squared[above], 0), load_lanes(rows[above], 0)
        moving = lanes_before(gaps, row, gap_above, row_above) if place else 0
        store_lanes(squared[place], 0, choose_lanes(moving, gap_above, gap_here))
        store_lanes(rows[place], 0, choose_lanes(moving, row_above, row_here))
        place, gap_here, row_here = above, gap_above, row_above


def search_blocks(
    blocks: Blocks,
    order: np.ndarray,
    queries: np.ndarray,
    bounds: np.ndarray,
    groups: np.ndarray | None = None,
    floors: np.ndarray | None = None,
) -> Neighbours:
    """For each query, the nearest points of other groups; -1 where none is within its `bounds`.

    Those are a row of k equal distances. No point counts as nearer than its floor, and ties go by
    `order`. With no groups, each point is one.
    """
    near = Neighbours(np.full(bounds.shape, -1, np.int32), blocks.to_squares(bounds))
    groups = order if groups is None else groups
    floors = np.zeros(len(order)) if floors is None else blocks.to_squares(floors)
    points = blocks.points[:0] if blocks.metric else blocks.points
    sift = partial(_sift, _Sifted(points, blocks.scale, order, groups, floors, queries), near)
    blocks.sweep(queries, near.distances[:, -1], sift, groups)
    return near._replace(distances=blocks.to_distances(near.distances))


def pairs_within(blocks: Blocks, radius: float, exact: bool, take: Callable[..., None]) -> None:
    """Give `take` each pair once, as arrays of ends and of squares that are rough or `exact`."""
    size, bound = len(blocks.points), blocks.to_squares(np.array(radius))

    def visit(rows: np.ndarray, others: np.ndarray, block: np.ndarray) -> None:
        hits = np.flatnonzero(block <= float(bound * blocks.scale))
        a, b = rows[hits // len(others)], others[hits % len(others)]
        squares = block.take(hits).astype(float)
        if not blocks.metric:
            unsure = exact | (squares + blocks.doubt[a] + blocks.doubt[b] > bound * blocks.scale)
            squares /= blocks.scale
            squares[unsure] = _measure_pairs(blocks.points, a[unsure], b[unsure])
        kept = (squares <= bound) & (blocks.place[a] < blocks.place[b])
        take(a[kept], b[kept], squares[kept])

    blocks.sweep(np.arange(size), np.full(size, bound), visit)


@kernel
def _measure_pairs(points: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([squared_distance(points, a[k], points, b[k]) for k in range(len(a))])


class _Sifted(NamedTuple):
    points: np.ndarray
    """Empty if the blocks are exact."""
    scale: float
    order: np.ndarray
    groups: np.ndarray
    floors: np.ndarray
    queries: np.ndarray


@loop
def _sift(
    known: _Sifted, near: Neighbours, rows: np.ndarray, others: np.ndarray, block: np.ndarray
) -> None:
    points, scale, order, groups, floors, queries = known
    for row in range(len(rows)):
        i, found, squares = queries[rows[row]], near.points[rows[row]], near.distances[rows[row]]
        for first in range(0, len(others), _RUN):
            run, bound, hits = block[row, first : first + _RUN], squares[-1] * scale, 0
            for column in range(len(run)):  # a loop of its own, which is vectorised
                hits |= int(run[column] <= bound) << column
            while hits:
                column, hits = pop_lane(hits)
                j = others[first + column]
                if groups[j] != groups[i] and run[column] <= squares[-1] * scale:
                    square = squared_distance(points, i, points, j) if len(points) else run[column]
                    _offer(found, squares, order, j, max(square, floors[j]))


@inlined
def _offer(found: np.ndarray, squares: np.ndarray, order: np.ndarray, j: int, gap: float) -> None:
    """Insert point j into one sorted row, if it belongs there."""
    place = len(found)
    while place and (gap, order[j]) < (squares[place - 1], order[found[place - 1]]):
        if place < len(found):
            found[place], squares[place] = found[place - 1], squares[place - 1]
        place -= 1
    if place < len(found):
        found[place], squares[place] = j, gap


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
