"""The steps from which searches of the k-d tree are made, for one query or for `LANES` at once.

A search keeps a stack of nodes that are still to be seen. Queries that follow one another in the
tree's order need much the same nodes, so one walk serves them all, and measures each box against
all of them in one step and without a branch.

A *packet* is a (d + 1, LANES) array: the queries' coordinates, and last each one's bound, a squared
distance. A lane whose bound is `CLOSED` finds nothing. Packet p holds the queries from p × `LANES`
on, so what is found does not depend on where the work is cut into chunks.
"""

import numpy as np

from napari_density.neighbours.intrinsics import (
    LANES,
    Vector,
    lanes_at_most,
    lanes_within,
    larger_lanes,
    load_lanes,
    repeat_in_lanes,
)
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree

STACK_SIZE = 72
"""Twice the depth of the deepest tree, and some."""

CLOSED = -1.0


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
def start_search_around(tree: KDTree, query: np.ndarray, radius: float, stack: np.ndarray) -> int:
    """Stack the smallest node that holds all the points within `radius` of any place."""
    node, radius = 1, radius * (1 + 1e-9)
    while not is_leaf(tree, node):
        axis = tree.axes[node]
        if tree.boxes[2 * node + 1, 0, axis] - query[axis] > radius:
            node = 2 * node
        elif query[axis] - tree.boxes[2 * node, 1, axis] > radius:
            node = 2 * node + 1
        else:
            break
    stack[0] = node
    return 1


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


@kernel
def search_scratch() -> tuple[np.ndarray, np.ndarray]:
    """A stack, and room for the squared distances of one leaf."""
    return np.empty(STACK_SIZE, np.int64), np.empty(LANES)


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
def start_at_own_leaf(tree: KDTree, first: int, count: int, stack: np.ndarray) -> int:
    """`start_search` for a packet of the tree's own points."""
    return start_search(leaf_of(tree, first + count // 2), stack)


@inlined
def lanes_near_box(packet: np.ndarray, box: np.ndarray) -> int:
    """The queries that have some of the box within their bounds."""
    total = zero = repeat_in_lanes(0.0)
    for axis in range(len(packet) - 1):
        places = load_lanes(packet[axis], 0)
        gap = larger_lanes(repeat_in_lanes(box[0, axis]) - places, places - box[1, axis])
        gap = larger_lanes(gap, zero)
        total = total + gap * gap
    return lanes_at_most(total, load_lanes(packet[-1], 0))


@inlined
def lanes_around_box(packet: np.ndarray, box: np.ndarray) -> int:
    """The queries that have all of the box within their bounds."""
    total = repeat_in_lanes(0.0)
    for axis in range(len(packet) - 1):
        places = load_lanes(packet[axis], 0)
        gap = larger_lanes(places - box[0, axis], repeat_in_lanes(box[1, axis]) - places)
        total = total + gap * gap
    return lanes_at_most(total, load_lanes(packet[-1], 0))


@inlined
def gaps_to_point(packet: np.ndarray, point: np.ndarray) -> Vector:
    """The vector of the queries' squared distances from one point."""
    total = repeat_in_lanes(0.0)
    for axis in range(len(point)):
        gap = load_lanes(packet[axis], 0) - point[axis]
        total = total + gap * gap
    return total


@inlined
def nearer_child(tree: KDTree, node: int, packet: np.ndarray) -> int:
    """The child on the side of the packet's middle query."""
    axis = tree.axes[node]
    return 2 * node + (packet[axis, LANES // 2] > tree.boxes[2 * node, 1, axis])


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
            nearer = nearer_child(tree, node, packet)
            stack[top], stack[top + 1] = nearer ^ 1, nearer
            top += 2
    return 0, 0, 0
