"""A balanced k-d tree, and the steps from which its searches are made, for one query or `LANES`.

Nodes are numbered as in a heap: the root is 1, and node i has the children 2i and 2i + 1. The
second half of the nodes are leaves, each small enough for one `lanes_within`.

A search keeps a stack of nodes that are still to be seen. Queries that follow one another in the
tree's order need much the same nodes, so one walk serves them all, and measures each box against
all of them in one step and without a branch.

A *packet* is a (d + 1, LANES) array: the queries' coordinates, and last each one's bound, a squared
distance. A lane whose bound is `CLOSED` finds nothing. Packet p holds the queries from p × `LANES`
on, so what is found does not depend on where the work is cut into chunks.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np

from napari_density.model.progress import aside
from napari_density.neighbours.arrays import quickselect
from napari_density.neighbours.intrinsics import (
    LANES,
    empty_columns,
    lanes_at_most,
    lanes_within,
    larger_lanes,
    load_lanes,
    repeat_in_lanes,
)
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

_LEVELS_PER_COPY = 6

STACK_SIZE = 72
"""Twice the depth of the deepest tree, and some."""

CLOSED = -1.0


class KDTree(NamedTuple):
    """Points in the tree's order, in which every node is one run."""

    points: np.ndarray
    """(n, d)"""
    columns: np.ndarray
    """The same points, laid out for `lanes_within`."""
    order: np.ndarray
    """The input row of each point."""
    runs: np.ndarray
    """(nodes, 2): where each node's points start and stop."""
    boxes: np.ndarray
    """(nodes, 2, d): the lower and upper corner around each node's points."""
    axes: np.ndarray
    """The axis along which each inner node is cut."""

    @property
    def n_leaves(self) -> int:
        return len(self.axes)


@aside()
def build_tree(points: np.ndarray) -> KDTree:
    """Index an (n, d) array of finite numbers. The array is left as it is."""
    size = len(points)
    depth = max(0, -(-size // LANES) - 1).bit_length()
    runs = np.zeros((2 << depth, 2), np.int64)
    for level in range(depth + 1):
        cuts = (np.arange((1 << level) + 1) * size) >> level
        runs[1 << level : 2 << level] = np.column_stack([cuts[:-1], cuts[1:]])
    axes = np.zeros(1 << depth, np.int32)
    source = np.array(points, np.float64, order="C"), np.arange(size, dtype=np.int32)
    target = np.empty_like(source[0]), np.empty_like(source[1])
    scratch = np.empty(size), np.empty(size, np.int32)
    level = 0
    while level < depth:
        # Near the root there are too few nodes to go round the cores with several levels each.
        levels = min(max(level, 1), _LEVELS_PER_COPY, depth - level)
        arguments = (1 << level, levels, runs, axes, *source, *target, *scratch)
        run_chunks(_halve_nodes, 1 << level, *arguments, first=max(1, (4096 << level) // size))
        source, target, level = target, source, level + levels
    return _add_boxes(*source, runs, axes)


def subtree(tree: KDTree, keep: np.ndarray) -> KDTree:
    """The same nodes around only the points to keep. Some may be left empty."""
    kept_before = np.concatenate([[0], np.cumsum(keep)])
    points = np.compress(keep, tree.points, axis=0)
    return _add_boxes(points, tree.order[keep], kept_before[tree.runs], tree.axes)


def _add_boxes(points: np.ndarray, order: np.ndarray, runs: np.ndarray, axes: np.ndarray) -> KDTree:
    size, dims = points.shape
    boxes = np.empty((len(runs), 2, dims))
    tree = KDTree(points, empty_columns(size, dims), order, runs, boxes, axes)
    run_chunks(_fill_leaves, len(axes), points, tree.columns, runs, boxes, first=1024)
    _combine_upwards(boxes[:, 0], np.minimum)
    _combine_upwards(boxes[:, 1], np.maximum)
    return tree


def node_totals(tree: KDTree, values: np.ndarray, combine: np.ufunc, empty: float) -> np.ndarray:
    """One value for each node: `combine` (such as np.add or np.minimum) over its points' values."""
    totals = np.full(len(tree.runs), empty, values.dtype)
    starts, stops = tree.runs[tree.n_leaves :].T
    totals[tree.n_leaves :][stops > starts] = combine.reduceat(values, starts[stops > starts])
    return _combine_upwards(totals, combine)


def _combine_upwards(values: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Give each inner node the value that its children combine to."""
    for level in reversed(range(len(values).bit_length() - 2)):
        children = values[2 << level : 4 << level]
        combine(children[::2], children[1::2], out=values[1 << level : 2 << level])
    return values


@kernel
def _halve_nodes(
    start: int,
    stop: int,
    first_node: int,
    levels: int,
    runs: np.ndarray,
    axes: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    new_points: np.ndarray,
    new_order: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Halve each node along its widest axis, so many levels down, and copy its points in order."""
    for top in range(first_node + start, first_node + stop):
        # Unsigned, so that no index is checked for -1.
        own = range(np.uint64(runs[top, 0]), np.uint64(runs[top, 1]))
        for i in own:
            rows[i] = i
        for level in range(levels):
            for node in range(top << level, top + 1 << level):
                low, high = runs[node, 0], runs[node, 1]
                axis = axes[node] = _widest_axis(points, rows, low, high)
                for i in range(np.uint64(low), np.uint64(high)):
                    keys[i] = points[np.uint32(rows[i]), axis]
                quickselect(keys, rows, low, high, runs[2 * node, 1])
        for i in own:
            new_order[i] = order[np.uint32(rows[i])]
            for a in range(points.shape[1]):
                new_points[i, a] = points[np.uint32(rows[i]), a]


@inlined
def _widest_axis(points: np.ndarray, rows: np.ndarray, low: int, high: int) -> int:
    """Judged by the spread of a sample, which one far outlier cannot mislead for long."""
    step = (high - low) // 16 | 1
    widest, best = 0, -1.0
    for axis in range(points.shape[1]):
        least, most = np.inf, -np.inf
        for i in range(low, high, step):
            value = points[np.uint32(rows[np.uint64(i)]), axis]
            least, most = value if value < least else least, value if value > most else most
        if most - least > best:
            widest, best = axis, most - least
    return widest


@kernel
def _fill_leaves(
    start: int,
    stop: int,
    points: np.ndarray,
    columns: np.ndarray,
    runs: np.ndarray,
    boxes: np.ndarray,
) -> None:
    for leaf in range(len(runs) // 2 + start, len(runs) // 2 + stop):
        for axis in range(points.shape[1]):
            least, most = np.inf, -np.inf
            for i in range(np.uint64(runs[leaf, 0]), np.uint64(runs[leaf, 1])):
                value = columns[axis, i] = points[i, axis]
                least, most = value if value < least else least, value if value > most else most
            boxes[leaf, 0, axis], boxes[leaf, 1, axis] = least, most


@inlined
def is_leaf(tree: KDTree, node: int) -> bool:
    return node >= len(tree.axes)


@inlined
def leaf_of(tree: KDTree, point: int) -> int:
    """The leaf that holds a point of a tree from `build_tree`."""
    leaves = len(tree.axes)
    return leaves + ((point + 1) * leaves - 1) // len(tree.points)


@inlined
def box_gap(box: np.ndarray, query: np.ndarray) -> float:
    """The squared distance from `query` to a box; infinite for an empty one."""
    total = 0.0
    for axis in range(len(query)):
        gap = max(max(box[0, axis] - query[axis], query[axis] - box[1, axis]), 0.0)
        total += gap * gap
    return total


@inlined
def start_search(leaf: int, stack: np.ndarray) -> int:
    """Stack the whole tree as a leaf and the siblings of its ancestors, the leaf on top.

    A search that starts at the query's own leaf finds near points first, and so prunes early.
    With 1 for `leaf`, it starts at the root. Returns the height of the stack.
    """
    depth = 0
    while leaf >> depth > 1:
        depth += 1
    for level in range(depth):
        stack[depth - 1 - level] = (leaf >> level) ^ 1
    stack[depth] = leaf
    return depth + 1


@inlined
def push_children(tree: KDTree, node: int, query: np.ndarray, stack: np.ndarray, top: int) -> int:
    """Stack both children, the one on the query's side on top."""
    axis = tree.axes[node]
    nearer = 2 * node + (query[axis] > tree.boxes[2 * node, 1, axis])
    stack[top], stack[top + 1] = nearer ^ 1, nearer
    return top + 2


@inlined
def leaf_within(tree: KDTree, leaf: int, query: np.ndarray, bound: float, out: np.ndarray) -> int:
    """`lanes_within` for the points of a leaf."""
    return lanes_within(tree.columns, tree.runs[leaf, 0], tree.runs[leaf, 1], query, bound, out)


@inlined
def open_node(
    tree: KDTree,
    node: int,
    query: np.ndarray,
    bound: float,
    stack: np.ndarray,
    top: int,
    out: np.ndarray,
) -> tuple[int, int]:
    """One step of a search, on a node just taken from the stack: measure it, or stack its children.

    Returns the lanes of a leaf's points within the squared distance `bound`, and the new height of
    the stack. `out` receives the lanes' squared distances.
    """
    if box_gap(tree.boxes[node], query) > bound:
        return 0, top
    if not is_leaf(tree, node):
        return 0, push_children(tree, node, query, stack, top)
    return leaf_within(tree, node, query, bound, out), top


@inlined
def next_hits(
    tree: KDTree, query: np.ndarray, bound: float, stack: np.ndarray, top: int, out: np.ndarray
) -> tuple[int, int, int]:
    """Search on to the next leaf with points within the squared distance `bound`.

    Returns the leaf's first point, the lanes of the hits (0 when the search is over) and the new
    height of the stack. `out` receives the lanes' squared distances.
    """
    while top:
        node = stack[top - 1]
        hits, top = open_node(tree, node, query, bound, stack, top - 1, out)
        if hits:
            return tree.runs[node, 0], hits, top
    return 0, 0, 0


class Scratch(NamedTuple):
    stack: np.ndarray
    gaps: np.ndarray
    """The squared distances of one leaf."""
    packet: np.ndarray
    more: np.ndarray


def search_scratch(tree: KDTree, rows: int = 0, width: int = LANES) -> Callable[[], Scratch]:
    """For `run_chunks`, with `more` of this shape."""
    shapes = (LANES,), (len(tree.columns) + 1, LANES), (rows, width)
    return lambda: Scratch(np.empty(STACK_SIZE, np.int64), *map(_empty_aligned, shapes))


def _empty_aligned(shape: tuple[int, ...]) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to store."""
    room = np.empty(prod(shape) + 8)
    return np.ndarray(shape, float, room, -room.ctypes.data % 64)


def packet_count(queries: int) -> int:
    return -(-queries // LANES)


@inlined
def fill_packet(packet: np.ndarray, queries: np.ndarray, first: int, bound: float) -> int:
    """Take the queries from `first` on, and return how many there are."""
    count = min(LANES, len(queries) - first)
    for lane in range(LANES):
        packet[-1, lane] = bound if lane < count else CLOSED
        for axis in range(len(packet) - 1):
            packet[axis, lane] = queries[first + min(lane, count - 1), axis]
    return count


@inlined
def lanes_near_box(packet: np.ndarray, box: np.ndarray) -> int:
    """The queries that have some of the box within their bounds; with its corners swapped, all."""
    total = zero = repeat_in_lanes(0.0)
    for axis in range(len(packet) - 1):
        places = load_lanes(packet[axis], 0)
        gap = larger_lanes(repeat_in_lanes(box[0, axis]) - places, places - box[1, axis])
        gap = larger_lanes(gap, zero)
        total = total + gap * gap
    return lanes_at_most(total, load_lanes(packet[-1], 0))


@inlined
def next_leaf(
    tree: KDTree, packet: np.ndarray, stack: np.ndarray, top: int
) -> tuple[int, int, int]:
    """Search on to the next leaf that lies within the bound of some query.

    Returns the leaf, those queries' lanes (0 when the search is over) and the height of the stack.
    """
    while top:
        top -= 1
        node = stack[top]
        lanes = lanes_near_box(packet, tree.boxes[node])
        if lanes and is_leaf(tree, node):
            return node, lanes, top
        if lanes:
            top = push_children(tree, node, packet[:, LANES // 2], stack, top)
    return 0, 0, 0
