"""A balanced k-d tree.

Nodes are numbered as in a heap: the root is 1, and node i has the children 2i and 2i + 1. The
second half of the nodes are leaves, each small enough for one `lanes_within`.
"""

from typing import NamedTuple

import numpy as np

from napari_density.model.progress import aside
from napari_density.neighbours.arrays import quickselect
from napari_density.neighbours.intrinsics import LANES, empty_columns
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

_LEVELS_PER_COPY = 6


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
    for level in reversed(range(len(axes).bit_length() - 1)):
        own, children = boxes[1 << level : 2 << level], boxes[2 << level : 4 << level]
        np.minimum(children[::2, 0], children[1::2, 0], out=own[:, 0])
        np.maximum(children[::2, 1], children[1::2, 1], out=own[:, 1])
    return tree


def node_totals(tree: KDTree, values: np.ndarray, combine: np.ufunc, empty: float) -> np.ndarray:
    """One value for each node: `combine` (such as np.add or np.minimum) over its points' values."""
    totals = np.full(len(tree.runs), empty, values.dtype)
    starts, stops = tree.runs[tree.n_leaves :].T
    totals[tree.n_leaves :][stops > starts] = combine.reduceat(values, starts[stops > starts])
    width = tree.n_leaves
    while width > 1:
        children = totals[width : 2 * width]
        totals[width // 2 : width] = combine(children[::2], children[1::2])
        width //= 2
    return totals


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
            for i in own:
                new_points[i, a] = points[np.uint32(rows[i]), a]


@inlined
def _widest_axis(points: np.ndarray, rows: np.ndarray, low: int, high: int) -> int:
    """Judged by the spread of a sample, which one far outlier cannot mislead for long."""
    step = (high - low) // 64 | 1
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
