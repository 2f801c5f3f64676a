"""The exact minimum spanning tree under mutual reachability, by Borůvka's rounds.

An edge weighs the largest of its length and its two ends' core distances. In each round every
component finds its lightest edge out. Which of several equal edges is found may vary with the
threads, but every minimum spanning tree has the same components at every level.
"""

from typing import NamedTuple

import numpy as np

from napari_density.model.progress import stage
from napari_density.neighbours.disjoint_sets import flatten, singletons, unite
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree, node_totals
from napari_density.neighbours.nearest import Neighbours
from napari_density.neighbours.threads import run_chunks, run_in_order
from napari_density.neighbours.tree_search import (
    box_gap,
    is_leaf,
    leaf_of,
    leaf_within,
    push_children,
    search_scratch,
    start_search,
)

_MIXED = -1
_SLACK = 1 + 1e-15  # a squared bound must not fall short by rounding


class Edges(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    weight: np.ndarray


class _Forest(NamedTuple):
    """The state between rounds. A component is named by its root."""

    component: np.ndarray
    node_component: np.ndarray
    """The component that holds all of a node's points, or `_MIXED`."""
    core: np.ndarray
    least_core: np.ndarray
    """Of each node's points."""
    floor: np.ndarray
    """No edge from the point to another component is lighter. Components grow, so this holds on."""
    partner: np.ndarray
    """The far end of an edge that weighs just `floor`; -1 where none is known."""
    lightest: np.ndarray
    """For each component, the weight of some edge out of it. Threads race to lower it."""


def spanning_tree(
    tree: KDTree, core: np.ndarray, near: Neighbours, parent: np.ndarray | None = None
) -> Edges:
    """The edges that join the tree's points, or the disjoint sets in `parent`, in no order.

    The table of `near` points may have any width; it only saves searches. Sets are joined on one
    thread, so that the same one of several equal edges is found every time.
    """
    size, run = len(core), run_chunks if parent is None else run_in_order
    parent = singletons(size) if parent is None else flatten(parent.copy())
    wanted = int(np.count_nonzero(parent == np.arange(size))) - 1
    edges = Edges(np.empty(wanted, np.int32), np.empty(wanted, np.int32), np.empty(wanted))
    forest = _Forest(
        component=parent,
        node_component=np.empty(len(tree.runs), np.int32),
        core=core,
        least_core=node_totals(tree, core, np.minimum, np.inf),
        floor=core.copy(),
        partner=np.full(size, -1, np.int32),
        lightest=np.full(size, np.inf),
    )
    count, done = 0, 0.0
    while count < wanted:
        with stage("Building the spanning tree", done, done := done + (1 - done) / 4):
            _label_nodes(tree, forest)
            run(_look_in_table, size, forest, near, first=4096)
            run(_search_tree, size, tree, forest, first=64)
            count = _add_lightest(forest, edges, count)
    return edges


@kernel
def _label_nodes(tree: KDTree, forest: _Forest) -> None:
    component, labels, runs = forest.component, forest.node_component, tree.runs
    for node in range(len(runs) - 1, 0, -1):
        if node < len(runs) // 2:
            label, same = labels[2 * node], labels[2 * node] == labels[2 * node + 1]
        else:
            label, same = component[runs[node, 0]], True
            for i in range(runs[node, 0], runs[node, 1]):
                same &= component[i] == label
        labels[node] = label if same else _MIXED


@kernel
def _look_in_table(start: int, stop: int, forest: _Forest, near: Neighbours) -> None:
    for i in range(start, stop):
        _look_in_row(i, forest, near)


@inlined
def _look_in_row(i: int, forest: _Forest, near: Neighbours) -> None:
    """Settle a point from its row where that suffices, and bound its component's lightest edge."""
    own, floor = forest.component[i], forest.floor[i]
    if forest.partner[i] >= 0 and forest.component[forest.partner[i]] != own:
        forest.lightest[own] = min(forest.lightest[own], floor)
        return
    forest.partner[i] = -1
    width = near.points.shape[1]
    beyond_row = max(forest.core[i], near.distances[i, width - 1]) if width else 0.0
    if floor > beyond_row:
        return
    best, partner = np.inf, -1
    for column in range(width):
        j = near.points[i, column]
        weight = max(max(floor, near.distances[i, column]), forest.core[j])
        if weight < best and forest.component[j] != own:
            best, partner = weight, j
    if best <= beyond_row:
        forest.floor[i], forest.partner[i] = best, partner
        forest.lightest[own] = min(forest.lightest[own], best)
    else:
        forest.floor[i] = beyond_row


@kernel
def _search_tree(start: int, stop: int, tree: KDTree, forest: _Forest) -> None:
    stack, gaps = search_scratch()
    for i in range(start, stop):
        _search_from(i, tree, forest, stack, gaps)


@inlined
def _search_from(
    i: int, tree: KDTree, forest: _Forest, stack: np.ndarray, gaps: np.ndarray
) -> None:
    """Look for an edge from point i that is lighter than any its component knows."""
    own, floor = forest.component[i], forest.floor[i]
    best, partner = forest.lightest[own], -1
    if floor >= best or forest.partner[i] >= 0:
        return
    query, top = tree.points[i], start_search(leaf_of(tree, i), stack)
    while top and best > floor:
        top -= 1
        node = stack[top]
        if forest.node_component[node] == own or forest.least_core[node] >= best:
            continue
        # This is `open_node` spelled out, which makes the rounds about a tenth quicker.
        bound = best * best * _SLACK
        if box_gap(tree.boxes[node], query) > bound:
            continue
        if not is_leaf(tree, node):
            top = push_children(tree, node, query, stack, top)
            continue
        hits = leaf_within(tree, node, query, bound, gaps)
        while hits:
            lane, hits = pop_lane(hits)
            j = tree.runs[node, 0] + lane
            weight = max(max(forest.core[i], forest.core[j]), np.sqrt(gaps[lane]))
            if weight < best and forest.component[j] != own:
                best, partner = weight, j
    forest.floor[i], forest.partner[i] = best, partner
    forest.lightest[own] = min(forest.lightest[own], best)


@kernel
def _add_lightest(forest: _Forest, edges: Edges, count: int) -> int:
    """Add each component's lightest edge. A cycle among them has equal weights: drop any one."""
    component, floor, partner, lightest = (
        forest.component,
        forest.floor,
        forest.partner,
        forest.lightest,
    )
    source = np.full(len(component), -1, np.int32)
    for i in range(len(component)):
        own = component[i]
        if partner[i] >= 0 and (source[own] < 0 or floor[i] < floor[source[own]]):
            source[own] = i
    for own in range(len(component)):
        i = source[own]
        if i >= 0:
            lightest[own] = np.inf
            if unite(component, i, partner[i]):
                edges.a[count], edges.b[count], edges.weight[count] = i, partner[i], floor[i]
                count += 1
    flatten(component)
    return count
