"""How much a ball holds, how large one must be to hold a weight, and pairs by their distance."""

import numpy as np

from napari_density.neighbours.intrinsics import LANES, count_lanes, pop_lane
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.kdtree import (
    STACK_SIZE,
    KDTree,
    Scratch,
    build_tree,
    fill_packet,
    is_leaf,
    lanes_near_box,
    leaf_of,
    leaf_within,
    next_hits,
    node_totals,
    packet_count,
    push_children,
    search_scratch,
    start_search,
)
from napari_density.neighbours.threads import run_chunks

UNWEIGHTED = np.empty(0)
"""Stands in a kernel's arguments for weights that are all 1."""

_BATCH = 1024
_TALLIES = 4  # so that successive pairs at one distance do not wait for each other


def at_least(weight: float) -> float:
    """The threshold for a sum of weights to count as `weight`, whatever order it was added in."""
    return weight * (1 - 1e-12)


def count_within(
    points: np.ndarray,
    radius: float,
    queries: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The weight of the points within `radius` of each query, or of each point, in input order."""
    tree = build_tree(points)
    ordered = UNWEIGHTED if weights is None else np.asarray(weights, np.float64)[tree.order]
    if queries is not None:
        return weight_within(tree, ordered, radius, np.ascontiguousarray(queries, np.float64))
    counts = np.empty(len(points))
    counts[tree.order] = weight_within(tree, ordered, radius)
    return counts


def weight_within(
    tree: KDTree,
    weights: np.ndarray,
    radius: float,
    queries: np.ndarray | None = None,
    enough: float = np.inf,
) -> np.ndarray:
    """The weight in the closed ball around each query, or each of the tree's own points.

    A count may stop once it reaches `enough`.
    """
    sizes = np.diff(tree.runs)[:, 0].astype(np.float64)
    totals = node_totals(tree, weights, np.add, 0.0) if len(weights) else sizes
    centres = tree.points if queries is None else queries
    held = np.zeros(len(centres))
    own, bound = queries is None, float(radius) * float(radius)
    arguments = tree, weights, totals, centres, own, bound, float(enough), held
    packets = packet_count(len(centres))
    run_chunks(_weigh_balls, packets, *arguments, first=4, scratch=search_scratch(tree))
    return held


@inlined
def weigh_lanes(hits: int, first: int, weights: np.ndarray) -> float:
    """The weight of the points that `lanes_within` found."""
    if not len(weights):
        return float(count_lanes(hits))
    total = 0.0
    while hits:
        lane, hits = pop_lane(hits)
        total += weights[first + lane]
    return total


@loop
def _weigh_balls(
    start: int,
    stop: int,
    tree: KDTree,
    weights: np.ndarray,
    totals: np.ndarray,
    queries: np.ndarray,
    own: bool,
    bound: float,
    enough: float,
    held: np.ndarray,
    scratch: Scratch,
) -> None:
    """Above a node's number, the stack names the lanes that have counted all its points already."""
    stack, gaps, packet, _ = scratch
    for first in range(start * LANES, stop * LANES, LANES):
        count = fill_packet(packet, queries, first, bound)
        top = start_search(leaf_of(tree, first + count // 2) if own else 1, stack)
        unfinished = (1 << count) - 1
        while top and unfinished:
            top -= 1
            node, counted = stack[top] & 0xFFFFFFFF, stack[top] >> 32
            lanes = lanes_near_box(packet, tree.boxes[node]) & unfinished & ~counted
            at_leaf = is_leaf(tree, node)
            if lanes and not at_leaf:
                box, axis = tree.boxes[node], tree.axes[node]
                is_small = (box[1, axis] - box[0, axis]) ** 2 <= bound
                whole = lanes_near_box(packet, box[::-1]) & lanes if is_small else 0
                push_children(tree, node, packet[:, LANES // 2], stack, top)
                for pushed in (top, top + 1):
                    stack[pushed] |= (counted | whole) << 32
                top, lanes = top + 2 * (whole != lanes), whole
            while lanes:
                lane, lanes = pop_lane(lanes)
                if at_leaf:
                    hits = leaf_within(tree, node, queries[first + lane], bound, gaps)
                    held[first + lane] += weigh_lanes(hits, tree.runs[node, 0], weights)
                else:
                    held[first + lane] += totals[node]
                unfinished &= ~(int(held[first + lane] >= enough) << lane)


def radius_holding(
    tree: KDTree, weights: np.ndarray, weight: float, points: np.ndarray | None = None
) -> np.ndarray:
    """The smallest radius that holds `weight` around the tree's points, each counting itself.

    `points` picks positions in the tree. The radius is infinite where all points weigh too little.
    """
    points = np.arange(len(weights)) if points is None else points.astype(np.int64)
    capacity = int(min(len(weights), weight / weights.min() + 1)) + 2
    squared = np.empty(len(points))
    arguments = tree, weights, points, at_least(weight), squared
    room = search_scratch(tree, capacity, 2)
    run_chunks(_grow_balls, len(points), *arguments, first=16, scratch=room)
    return np.sqrt(squared, out=squared)


@loop
def _grow_balls(
    start: int,
    stop: int,
    tree: KDTree,
    weights: np.ndarray,
    points: np.ndarray,
    wanted: float,
    squared: np.ndarray,
    scratch: Scratch,
) -> None:
    """Invariant: the heap has the nearest points seen, and no more of them than `wanted` needs."""
    stack, gaps, _, heap = scratch
    for i in range(start, stop):
        query, size, held, bound = tree.points[points[i]], 0, 0.0, np.inf
        top = start_search(leaf_of(tree, points[i]), stack)
        while top:
            first, hits, top = next_hits(tree, query, bound, stack, top, gaps)
            while hits:
                lane, hits = pop_lane(hits)
                if gaps[lane] >= bound:
                    continue
                # No point counts for more than is wanted, which keeps the running sum accurate.
                weight = min(weights[first + lane], 2 * wanted)
                _push(heap, size, gaps[lane], weight)
                size, held = size + 1, held + weight
                while held - heap[0, 1] >= wanted:
                    size, held = size - 1, held - heap[0, 1]
                    _pop(heap, size)
                if held >= wanted:
                    bound = heap[0, 0]
            if bound == 0:
                break
        squared[i] = bound


@inlined
def _push(heap: np.ndarray, size: int, gap: float, weight: float) -> None:
    """Add a (squared distance, weight) row to a heap that has the farthest on top."""
    place = size
    while place and heap[(place - 1) >> 1, 0] < gap:
        above = (place - 1) >> 1
        heap[place, 0], heap[place, 1] = heap[above, 0], heap[above, 1]
        place = above
    heap[place, 0], heap[place, 1] = gap, weight


@inlined
def _pop(heap: np.ndarray, size: int) -> None:
    """Drop the top row of a heap, leaving `size` rows."""
    place, gap, weight = 0, heap[size, 0], heap[size, 1]
    while 2 * place + 1 < size:
        below = 2 * place + 1
        below += heap[below + 1, 0] > heap[below, 0]
        if heap[below, 0] <= gap:
            break
        heap[place, 0], heap[place, 1] = heap[below, 0], heap[below, 1]
        place = below
    heap[place, 0], heap[place, 1] = gap, weight


def count_pairs(
    points: np.ndarray, others: np.ndarray | None, reach: float, bins: int
) -> np.ndarray:
    """The pairs in each of equal bins from 0 up to `reach`, for up to three dimensions.

    They are the pairs of a point and one of the `others`, or else the unordered pairs of points.
    """
    tree = build_tree(points)
    other = tree if others is None else build_tree(others)
    counts = np.zeros((tree.n_leaves, bins), np.int64)
    run_chunks(_count, tree.n_leaves, tree, other, others is None, float(reach), counts, first=8)
    return counts.sum(axis=0)


@kernel
def _tally(
    points: np.ndarray, near: np.ndarray, size: int, per_bin: float, tallies: np.ndarray
) -> None:
    """Add the pairs of some points and the first columns of `near`. The last bin takes the rest."""
    bins, last = np.empty(size, np.uint32), float(tallies.shape[1] - 1)
    us, vs, ws = near[0, :size], near[1, :size], near[2, :size]
    dims = points.shape[1]
    for row in range(len(points)):
        u, v = points[row, 0], points[row, 1] if dims > 1 else 0.0
        w = points[row, 2] if dims > 2 else 0.0
        for i in range(size):  # a loop of its own, which is vectorised
            squared = (us[i] - u) ** 2 + (vs[i] - v) ** 2 + (ws[i] - w) ** 2
            bins[i] = np.int32(min(np.sqrt(squared) * per_bin, last))
        for i in range(size):
            tallies[i & (_TALLIES - 1), bins[i]] += 1


@kernel
def _count(
    start: int, stop: int, tree: KDTree, other: KDTree, same: bool, reach: float, counts: np.ndarray
) -> None:
    """Each leaf meets the leaves within its reach; within one tree, only those after it."""
    bins, dims = counts.shape[1], tree.points.shape[1]
    near, stack = np.zeros((3, 2 * _BATCH)), np.empty(STACK_SIZE, np.int64)
    for place in range(start, stop):
        leaf = len(tree.axes) + place
        box, own = tree.boxes[leaf], tree.points[tree.runs[leaf, 0] : tree.runs[leaf, 1]]
        tallies = np.zeros((_TALLIES, bins + 1), np.int64)
        stack[0], top, size = 1, 1, 0
        while top:
            top -= 1
            node, gap = stack[top], 0.0
            for axis in range(dims):
                below, above = other.boxes[node, 0, axis], other.boxes[node, 1, axis]
                gap += max(below - box[1, axis], box[0, axis] - above, 0.0) ** 2
            if gap > reach * reach or (same and other.runs[node, 1] <= tree.runs[leaf, 1]):
                continue
            if node < len(other.axes):
                stack[top], stack[top + 1], top = 2 * node, 2 * node + 1, top + 2
                continue
            for row in range(other.runs[node, 0], other.runs[node, 1]):
                for axis in range(dims):
                    near[axis, size] = other.points[row, axis]
                size += 1
            if size >= _BATCH:
                _tally(own, near, size, bins / reach, tallies)
                size = 0
        _tally(own, near, size, bins / reach, tallies)
        for row in range(len(own) if same else 0):
            _tally(own[row : row + 1], near, row, bins / reach, tallies)
            for axis in range(dims):
                near[axis, row] = own[row, axis]
        for column in range(bins):
            for tally in range(_TALLIES):
                counts[place, column] += tallies[tally, column]
