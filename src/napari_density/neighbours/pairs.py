"""How many pairs of points lie at each distance."""

import numpy as np

from napari_density.neighbours.jit import kernel
from napari_density.neighbours.kdtree import KDTree, build_tree
from napari_density.neighbours.threads import run_chunks
from napari_density.neighbours.tree_search import STACK_SIZE

_BATCH = 1024
_TALLIES = 4  # so that successive pairs at one distance do not wait for each other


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
