"""The k nearest neighbours of every point, and the nearest that outranks it."""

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
    compare_and_swap,
    lanes_at_most,
    lanes_before,
    larger_lanes,
    load_lanes,
    pop_lane,
    repeat_in_lanes,
    smaller_lanes,
    squared_gaps,
    store_lanes,
)
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    build_tree,
    fill_packet,
    leaf_of,
    next_leaf,
    node_totals,
    open_node,
    packet_count,
    search_scratch,
    start_search,
)
from napari_density.neighbours.threads import run_chunks

MAX_TABLE_ENTRIES = 500_000_000
"""The largest n × k, at 12 bytes an entry."""
_SHORT = 6  # places of a list, by which the search for an insertion steps back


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
        top = start_search(leaf_of(tree, first + count // 2), stack)
        while top:
            leaf, lanes, top = next_leaf(tree, packet, stack, top)
            # Sifting the leaf without a branch spares most points an insertion.
            base, wanted, bounds = tree.runs[leaf, 0], 0, load_lanes(packet[-1], 0)
            for j in range(base, tree.runs[leaf, 1] if lanes else 0):
                lanes = lanes_at_most(squared_gaps(packet, 0, tree.points[j]), bounds)
                wanted |= int(lanes != 0) << j - base
            while wanted:
                j, wanted = pop_lane(wanted)
                j += base
                gaps = squared_gaps(packet, 0, tree.points[j])
                if first <= j < first + LANES:
                    gaps = choose_lanes(~(1 << (j - first)), gaps, np.inf)
                _insert(squared, rows, gaps, repeat_in_lanes(tree.order[j]))
            store_lanes(packet[-1], 0, load_lanes(squared[-1], 0))
        for lane in range(count):
            for place in range(len(rows)):
                near.points[first + lane, place] = positions[np.uint32(rows[place, lane])]
                near.distances[first + lane, place] = np.sqrt(squared[place, lane])


@inlined
def _insert(squared: np.ndarray, rows: np.ndarray, gaps: Vector, row: Vector) -> None:
    """Insert one point into the sorted lists of all lanes. What it displaces is carried on."""
    start = max(len(rows) - _SHORT, 0)
    while start and lanes_at_most(gaps, load_lanes(squared[start - 1], 0)):
        start = max(start - _SHORT, 0)
    # Only two vectors last from step to step, which AVX2's registers can hold.
    for place in range(np.uint64(start), np.uint64(len(rows))):
        old_gaps, old_row = load_lanes(squared[place], 0), load_lanes(rows[place], 0)
        carried = choose_lanes(lanes_before(gaps, row, old_gaps, old_row), old_row, row)
        store_lanes(squared[place], 0, smaller_lanes(gaps, old_gaps))
        store_lanes(rows[place], 0, row + old_row - carried)  # as in `blend`, with no choice
        gaps, row = larger_lanes(gaps, old_gaps), carried


class _Lists(NamedTuple):
    """For each query the nearest so far, in their true order. Each square lies from low to high.

    A pair is measured only if its place is in doubt, or at the end, when most have dropped out.
    """

    points: np.ndarray
    scale: float
    doubt: np.ndarray
    order: np.ndarray
    groups: np.ndarray
    floors: np.ndarray
    queries: np.ndarray
    found: np.ndarray
    low: np.ndarray
    high: np.ndarray
    busy: np.ndarray
    """A lock for each query."""


def search_blocks(
    blocks: Blocks,
    order: np.ndarray,
    queries: np.ndarray,
    bounds: np.ndarray,
    groups: np.ndarray | None = None,
    floors: np.ndarray | None = None,
    earlier_only: bool = False,
) -> Neighbours:
    """For each query, the nearest points of other groups; -1 where none is within its `bounds`.

    Those are a row of k equal distances. No point counts as nearer than its floor, and ties go by
    `order`, in which it may have to be earlier than the query. With no groups, each point is one.
    The queries are in rising order.
    """
    both = groups is None and len(queries) == len(order)
    groups = order if groups is None else groups
    floors = np.zeros(len(order)) if floors is None else blocks.to_squares(floors)
    found, high = np.full(bounds.shape, -1, np.int32), blocks.to_squares(bounds)
    known = blocks.points, blocks.scale, blocks.doubt, order, groups, floors, queries
    lists = _Lists(*known, found, high.copy(), high, np.zeros(len(queries), np.int32))
    offer = partial(_offer_pairs, lists, both, earlier_only)
    blocks.sweep(queries, high[:, -1], offer, None if both else groups)
    run_chunks(_measure_lists, len(queries), lists)
    return Neighbours(found, blocks.to_distances(high))


@loop
def _offer_pairs(
    lists: _Lists, both: bool, earlier_only: bool, a: np.ndarray, b: np.ndarray, values: np.ndarray
) -> None:
    for pair in range(len(a)):
        row, j, low = a[pair], b[pair], values[pair] / lists.scale
        for _ in range(1 + both):
            i = lists.queries[row]
            is_barred = earlier_only and lists.order[j] > lists.order[i]
            if low <= lists.high[row, -1] and lists.groups[i] != lists.groups[j] and not is_barred:
                high = low + (lists.doubt[i] + lists.doubt[j]) / lists.scale
                while not compare_and_swap(lists.busy, row, 0, 1):
                    pass
                _offer(lists, row, j, max(low, lists.floors[j]), max(high, lists.floors[j]))
                compare_and_swap(lists.busy, row, 1, 0)
            row, j = j, row


@inlined
def _offer(lists: _Lists, row: int, j: int, low: float, high: float) -> None:
    """Insert point j into one row, if it belongs there."""
    found, lows, highs = lists.found[row], lists.low[row], lists.high[row]
    place = len(found)
    while place and low <= highs[place - 1]:
        if high >= lows[place - 1]:
            low = high = _measure(lists, row, j, low, high)
            above = found[place - 1], lows[place - 1], highs[place - 1]
            lows[place - 1] = highs[place - 1] = _measure(lists, row, *above)
            if (low, lists.order[j]) >= (lows[place - 1], lists.order[found[place - 1]]):
                break
        if place < len(found):
            found[place], lows[place] = found[place - 1], lows[place - 1]
            highs[place] = highs[place - 1]
        place -= 1
    if place < len(found):
        found[place], lows[place], highs[place] = j, low, high


@inlined
def _measure(lists: _Lists, row: int, j: int, low: float, high: float) -> float:
    if low == high:
        return low
    return max(squared_distance(lists.points, lists.queries[row], lists.points, j), lists.floors[j])


@loop
def _measure_lists(start: int, stop: int, lists: _Lists) -> None:
    for row in range(start, stop):
        lows, highs = lists.low[row], lists.high[row]
        for place in range(len(lows)):
            highs[place] = _measure(lists, row, lists.found[row, place], lows[place], highs[place])


@kernel
def measure_pairs(points: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The squared distances."""
    return np.array([squared_distance(points, a[k], points, b[k]) for k in range(len(a))])


def nearest_denser_among(points: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest_denser`, for a few points that have no tree yet, and in their order."""
    tree = build_tree(points)
    parent, delta = nearest_denser(tree, ranks[tree.order])
    return tree.order[parent][invert(tree.order)], delta[invert(tree.order)]


def nearest_denser(tree: KDTree, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the tree's points, the nearest of a lower rank and the distance to it.

    Of two at one distance, the lower rank wins. The point of the lowest gets itself.
    """
    if tree.points.shape[1] > MOST_TREE_DIMS:
        own, bounds = np.arange(len(ranks)), np.full((len(ranks), 1), np.inf)
        found, gaps = search_blocks(Blocks(tree.points), ranks, own, bounds, ranks, None, True)
        return np.where(found[:, 0] < 0, own, found[:, 0]), gaps[:, 0]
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
                if ranks[j] < ranks[i] and (gap, ranks[j]) < (bound, ranks[found]):
                    found, bound = j, gap
        near.points[i], near.distances[i] = found, np.sqrt(bound)
