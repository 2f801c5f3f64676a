"""The walk of OPTICS: always on to the point that is easiest to reach."""

from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.neighbours.balls import radius_holding
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree
from napari_density.neighbours.threads import run_in_order
from napari_density.neighbours.tree_search import (
    box_gap,
    is_leaf,
    leaf_of,
    leaf_within,
    search_scratch,
)


class Walk(NamedTuple):
    """One entry for each visit. A point with copies is visited twice: for itself, then for them."""

    points: np.ndarray
    reach: np.ndarray
    source: np.ndarray
    """The point from which it was reached, or -1."""


class _Frontier(NamedTuple):
    """The k-d tree doubles as the priority queue: every node knows its best waiting point."""

    visits_left: np.ndarray
    reach: np.ndarray
    source: np.ndarray
    best: np.ndarray
    """Of each node; -1 where none waits."""
    worst_reach: np.ndarray
    """Of each node's waiting points. A node that a visit cannot improve is skipped."""


def order_by_reachability(
    cloud: Cloud, min_samples: int, max_eps: float
) -> tuple[Walk, np.ndarray]:
    """The walk, in which ties go to the lexicographically first point, and the core distances."""
    core = radius_holding(cloud.tree, cloud.weights, min_samples)
    core[core > max_eps] = np.inf
    visits, nodes = np.minimum(cloud.copies, 2), len(cloud.tree.runs)
    total = int(visits.sum())
    walk = Walk(np.empty(total, np.int32), np.empty(total), np.empty(total, np.int32))
    frontier = _Frontier(
        visits,
        np.full(len(cloud), np.inf),
        np.full(len(cloud), -1, np.int32),
        np.full(nodes, -1, np.int32),
        np.empty(nodes),
    )
    run_in_order(_walk, total, cloud.tree, core, max_eps**2, frontier, walk)
    return walk, core


@kernel
def _walk(
    start: int,
    stop: int,
    tree: KDTree,
    core: np.ndarray,
    bound: float,
    frontier: _Frontier,
    walk: Walk,
) -> None:
    stack, gaps = search_scratch()
    for leaf in range(len(tree.axes), 2 * len(tree.axes) if start == 0 else 0):
        _refresh(tree, frontier, leaf)
    for step in range(start, stop):
        i = walk.points[step] = frontier.best[1]
        walk.reach[step], walk.source[step] = frontier.reach[i], frontier.source[i]
        frontier.visits_left[i] -= 1
        _refresh(tree, frontier, leaf_of(tree, i))
        _reach_out(i, tree, core[i], bound, frontier, stack, gaps)


@inlined
def _reach_out(
    i: int,
    tree: KDTree,
    core: float,
    bound: float,
    frontier: _Frontier,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> None:
    query, top, stack[0] = tree.points[i], 1, 1
    while top:
        top -= 1
        node = stack[top]
        gap = box_gap(tree.boxes[node], query)
        if gap > bound or max(core, np.sqrt(gap)) >= frontier.worst_reach[node]:
            continue
        if not is_leaf(tree, node):
            stack[top], stack[top + 1], top = 2 * node, 2 * node + 1, top + 2
            continue
        hits, improved = leaf_within(tree, node, query, bound, gaps), False
        while hits:
            lane, hits = pop_lane(hits)
            j, reach = tree.runs[node, 0] + lane, max(core, np.sqrt(gaps[lane]))
            if frontier.visits_left[j] and reach < frontier.reach[j]:
                frontier.reach[j], frontier.source[j], improved = reach, i, True
        if improved:
            _refresh(tree, frontier, node)


@inlined
def _refresh(tree: KDTree, frontier: _Frontier, leaf: int) -> None:
    """Work out `best` and `worst_reach` anew, from a leaf up to the root."""
    best, worst = -1, -1.0
    for j in range(tree.runs[leaf, 0], tree.runs[leaf, 1]):
        if frontier.visits_left[j]:
            best, worst = _earlier(tree, frontier, best, j), max(worst, frontier.reach[j])
    node = leaf
    while node:
        frontier.best[node], frontier.worst_reach[node] = best, worst
        if node > 1 and frontier.best[node ^ 1] >= 0:
            best = _earlier(tree, frontier, best, frontier.best[node ^ 1])
            worst = max(worst, frontier.worst_reach[node ^ 1])
        node >>= 1


@inlined
def _earlier(tree: KDTree, frontier: _Frontier, one: int, other: int) -> int:
    """Which of two points is due first; `one` may be -1 for none."""
    if one < 0 or frontier.reach[other] < frontier.reach[one]:
        return other
    tied = frontier.reach[other] == frontier.reach[one]
    return other if tied and tree.order[other] < tree.order[one] else one
