"""The nearest point that outranks a point, however far away."""

import numpy as np

from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree, node_totals
from napari_density.neighbours.threads import run_chunks
from napari_density.neighbours.tree_search import (
    leaf_of,
    open_node,
    search_scratch,
    start_search,
)


def nearest_denser(
    tree: KDTree, ranks: np.ndarray, within: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the tree's points, the nearest of a lower rank and the distance to it.

    Of two at one distance, the lower rank wins. A point with none `within` gets itself.
    """
    best_rank = node_totals(tree, ranks, np.minimum, len(ranks))
    parent, squared = np.empty(len(ranks), np.int32), np.full(len(ranks), float(within) ** 2)
    run_chunks(_search, len(ranks), tree, ranks, best_rank, parent, squared, first=64)
    return parent, np.sqrt(squared)


@kernel
def _search(
    start: int,
    stop: int,
    tree: KDTree,
    ranks: np.ndarray,
    best_rank: np.ndarray,
    parent: np.ndarray,
    squared: np.ndarray,
) -> None:
    stack, gaps = search_scratch()
    for i in range(start, stop):
        parent[i], squared[i] = _search_from(i, tree, ranks, best_rank, squared[i], stack, gaps)


@inlined
def _search_from(
    i: int,
    tree: KDTree,
    ranks: np.ndarray,
    best_rank: np.ndarray,
    bound: float,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> tuple[int, float]:
    query, found, top = tree.points[i], i, start_search(leaf_of(tree, i), stack)
    while top:
        top -= 1
        node = stack[top]
        if best_rank[node] >= ranks[i]:
            continue
        hits, top = open_node(tree, node, query, bound, stack, top, gaps)
        while hits:
            lane, hits = pop_lane(hits)
            j, gap = tree.runs[node, 0] + lane, gaps[lane]
            if ranks[j] < ranks[i] and (gap < bound or (gap == bound and ranks[j] < ranks[found])):
                found, bound = j, gap
    return found, bound
