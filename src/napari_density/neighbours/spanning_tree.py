"""The exact minimum spanning tree under mutual reachability, by Borůvka's rounds.

An edge weighs the largest of its length and its two ends' core distances. In each round every
component finds its lightest edge out. Which of several equal edges is found may vary with the
threads, but every minimum spanning tree has the same components at every level.
"""

from typing import NamedTuple

import numpy as np

from napari_density.model.progress import stage
from napari_density.neighbours.blocks import Blocks
from napari_density.neighbours.disjoint_sets import flatten, singletons, unite
from napari_density.neighbours.intrinsics import (
    LANES,
    choose_lanes,
    lanes_at_most,
    load_lanes,
    pop_lane,
    repeat_in_lanes,
    smaller_lanes,
    store_lanes,
)
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.kdtree import (
    CLOSED,
    KDTree,
    Scratch,
    fill_packet,
    is_leaf,
    lanes_near_box,
    leaf_of,
    leaf_within,
    node_totals,
    packet_count,
    push_children,
    search_scratch,
    start_search,
)
from napari_density.neighbours.nearest import Neighbours, search_blocks
from napari_density.neighbours.threads import run_chunks

_MIXED = -1
_SLACK = 1 + 1e-15  # a squared bound must not fall short by rounding


class Links(NamedTuple):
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
    tree: KDTree, core: np.ndarray, near: Neighbours, blocks: Blocks | None = None
) -> Links:
    """The edges, in no order. The table of `near` points, of any width, only saves searches."""
    size, wanted = len(core), len(core) - 1
    edges = Links(np.empty(wanted, np.int32), np.empty(wanted, np.int32), np.empty(wanted))
    forest = _Forest(
        component=singletons(size),
        node_component=np.empty(len(tree.runs), np.int32),
        core=core,
        least_core=node_totals(tree, core, np.minimum, np.inf),
        floor=core.copy(),
        partner=np.full(size, -1, np.int32),
        lightest=np.full(size, np.inf),
    )
    count, done, room = 0, 0.0, search_scratch(tree, 3)
    while count < wanted:
        with stage("Building the spanning tree", done, done := done + (1 - done) / 4):
            run_chunks(_look_in_table, size, forest, near, first=4096)
            if blocks:
                _search_in_blocks(blocks, tree.order, forest)
            else:
                _label_nodes(tree, forest)
                run_chunks(_search_tree, packet_count(size), tree, forest, first=4, scratch=room)
            count = _add_lightest(forest, edges, count)
    return edges


def _search_in_blocks(blocks: Blocks, order: np.ndarray, forest: _Forest) -> None:
    """Find the lightest edge of each point that could beat the one that its component knows."""
    bounds = forest.lightest[forest.component]
    if len(asking := np.flatnonzero((forest.partner < 0) & (forest.floor < bounds))):
        known = bounds[asking, None], forest.component, forest.core
        partners, weights = search_blocks(blocks, order, asking, *known)
        forest.partner[asking] = partners[:, 0]
        forest.floor[asking] = np.maximum(weights[:, 0], forest.core[asking])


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


@loop
def _look_in_table(start: int, stop: int, forest: _Forest, near: Neighbours) -> None:
    """Settle a point from its row where that suffices, and bound its component's lightest edge."""
    for i in range(start, stop):
        own, floor = forest.component[i], forest.floor[i]
        if forest.partner[i] >= 0 and forest.component[forest.partner[i]] != own:
            forest.lightest[own] = min(forest.lightest[own], floor)
            continue
        forest.partner[i] = -1
        width = near.points.shape[1]
        beyond_row = max(forest.core[i], near.distances[i, width - 1]) if width else 0.0
        if floor > beyond_row:
            continue
        best, partner = np.inf, -1
        for column in range(width):
            j = near.points[i, column]
            weight = max(max(floor, near.distances[i, column]), forest.core[j])
            wins = (weight < best) & (forest.component[j] != own)  # a branch is hard to predict
            best, partner = weight if wins else best, j if wins else partner
        if best <= beyond_row:
            forest.floor[i], forest.partner[i] = best, partner
            forest.lightest[own] = min(forest.lightest[own], best)
        else:
            forest.floor[i] = beyond_row


@loop
def _search_tree(start: int, stop: int, tree: KDTree, forest: _Forest, scratch: Scratch) -> None:
    """Look for edges from a packet's points that are lighter than any their components know."""
    stack, gaps, packet, state = scratch
    owners, floors, best = state[0], state[1], state[2]
    for first in range(start * LANES, stop * LANES, LANES):
        count, searching = min(LANES, len(tree.points) - first), 0
        for lane in range(LANES):
            i = first + min(lane, count - 1)
            own = owners[lane] = forest.component[i]
            floors[lane], best[lane] = forest.floor[i], forest.lightest[own]
            could_win = (floors[lane] < best[lane]) & (forest.partner[i] < 0)
            searching |= int(could_win & (lane < count)) << lane
        if not searching:
            continue
        fill_packet(packet, tree.points, first, CLOSED)
        lanes_open, top = searching, start_search(leaf_of(tree, first + count // 2), stack)
        while top and lanes_open:
            top -= 1
            node, bests = stack[top], load_lanes(best, 0)
            lanes = lanes_open & ~_lanes_equal(owners, forest.node_component[node])
            lanes &= ~lanes_at_most(bests, forest.least_core[node])
            if not lanes:
                continue
            store_lanes(packet[-1], 0, bests * bests * _SLACK)
            lanes &= lanes_near_box(packet, tree.boxes[node])
            if lanes and not is_leaf(tree, node):
                top = push_children(tree, node, packet[:, LANES // 2], stack, top)
                continue
            while lanes:
                lane, lanes = pop_lane(lanes)
                i = first + lane
                weight, partner = _lightest_in_leaf(i, node, best[lane], tree, forest, gaps)
                if partner >= 0:  # the component's other points need only beat this edge too
                    forest.floor[i], forest.partner[i] = weight, partner
                    same = _lanes_equal(owners, owners[lane])
                    offered = choose_lanes(same, repeat_in_lanes(weight), np.inf)
                    store_lanes(best, 0, smaller_lanes(load_lanes(best, 0), offered))
                    lanes_open &= ~lanes_at_most(load_lanes(best, 0), load_lanes(floors, 0))
                    lanes &= lanes_open
        while searching:
            lane, searching = pop_lane(searching)
            i, own = first + lane, forest.component[first + lane]
            if forest.floor[i] != best[lane]:  # its own edge, if any, may not be its lightest
                forest.floor[i], forest.partner[i] = max(floors[lane], best[lane]), -1
            forest.lightest[own] = min(forest.lightest[own], best[lane])


@inlined
def _lanes_equal(values: np.ndarray, value: float) -> int:
    vector = load_lanes(values, 0)
    return lanes_at_most(vector, value) & lanes_at_most(repeat_in_lanes(value), vector)


@inlined
def _lightest_in_leaf(
    i: int, leaf: int, best: float, tree: KDTree, forest: _Forest, gaps: np.ndarray
) -> tuple[float, int]:
    """The weight and far end of an edge from point i that beats `best`; -1 if there is none."""
    hits, partner = leaf_within(tree, leaf, tree.points[i], best * best * _SLACK, gaps), -1
    while hits:
        lane, hits = pop_lane(hits)
        j = tree.runs[leaf, 0] + lane
        weight = max(max(forest.core[i], forest.core[j]), np.sqrt(gaps[lane]))
        wins = (weight < best) & (forest.component[j] != forest.component[i])
        best, partner = weight if wins else best, j if wins else partner
    return best, partner


@kernel
def _add_lightest(forest: _Forest, edges: Links, count: int) -> int:
    """Add each component's lightest edge. A cycle among them has equal weights: drop any one."""
    component, floor, partner = forest.component, forest.floor, forest.partner
    source = np.full(len(component), -1, np.int32)
    for i in range(len(component)):
        own = component[i]
        if partner[i] >= 0 and (source[own] < 0 or floor[i] < floor[source[own]]):
            source[own] = i
    for own in range(len(component)):
        i = source[own]
        if i >= 0:
            forest.lightest[own] = np.inf
            if unite(component, i, partner[i]):
                edges.a[count], edges.b[count], edges.weight[count] = i, partner[i], floor[i]
                count += 1
    flatten(component)
    return count
