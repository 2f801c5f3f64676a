"""Searching the k-d tree for `LANES` queries at once.

Queries that follow one another in the tree's order need much the same nodes. One walk serves them
all, and measures each box against all of them in one step and without a branch.

A *packet* is a (d + 1, LANES) array: the queries' coordinates, and last each one's bound, a squared
distance. A lane whose bound is `CLOSED` finds nothing. Packet p holds the queries from p × `LANES`
on, so what is found does not depend on where the work is cut into chunks.
"""

from typing import Any

import numpy as np

from napari_density.neighbours.intrinsics import (
    LANES,
    lanes_at_most,
    larger_lanes,
    load_lanes,
    repeat_in_lanes,
)
from napari_density.neighbours.jit import inlined
from napari_density.neighbours.kdtree import KDTree
from napari_density.neighbours.tree_search import is_leaf, leaf_of, start_search

CLOSED = -1.0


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
def gaps_to_point(packet: np.ndarray, point: np.ndarray) -> Any:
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
