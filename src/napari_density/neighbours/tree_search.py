"""The steps from which searches of the k-d tree are made.

A search keeps a stack of nodes that are still to be seen.
"""

import numpy as np

from napari_density.neighbours.intrinsics import LANES, lanes_within
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree

STACK_SIZE = 72
"""Twice the depth of the deepest tree, and some."""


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
