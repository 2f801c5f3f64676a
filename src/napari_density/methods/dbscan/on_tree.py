"""DBSCAN on a k-d tree, for any number of dimensions."""

import numpy as np

from napari_density.methods.dbscan.naming import Renumber, number_cores, prefer_core
from napari_density.model.progress import stage
from napari_density.neighbours.arrays import gather
from napari_density.neighbours.balls import weight_within
from napari_density.neighbours.disjoint_sets import find, flatten, singletons, unite
from napari_density.neighbours.intrinsics import LANES, pop_lane
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree, subtree
from napari_density.neighbours.threads import run_chunks
from napari_density.neighbours.tree_search import (
    box_gap,
    fill_packet,
    is_leaf,
    leaf_within,
    next_leaf,
    packet_count,
    push_children,
    search_scratch,
    start_search,
)


def dbscan_on_tree(
    tree: KDTree,
    weights: np.ndarray,
    eps: float,
    enough: float,
    nearest: bool,
    renumber: Renumber | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The label of each of the tree's points, and whether it is core."""
    with stage("Finding core points", 0.2, 0.55):
        is_core = weight_within(tree, weights, eps, enough=enough) >= enough
    labels = np.zeros(len(is_core), np.int32)
    if not is_core.any():
        return labels, is_core
    with stage("Linking core points", 0.55, 0.9):
        cores = subtree(tree, is_core)
        parent, united = singletons(len(cores.points)), np.diff(cores.runs)[:, 0] <= 1
        run_chunks(_link, cores.n_leaves, cores, eps**2, parent, united, first=4)
        alone = singletons(len(parent) + 1)
        core_labels = number_cores(cores.columns, alone, flatten(parent))
        labels[is_core] = core_labels = renumber(core_labels, is_core) if renumber else core_labels
    with stage("Adding border points", 0.9, 1.0):
        others = np.flatnonzero(~is_core)
        labels[others] = border_labels(
            cores, core_labels, gather(tree.points, others), eps, nearest
        )
    return labels, is_core


def border_labels(
    cores: KDTree, core_labels: np.ndarray, points: np.ndarray, eps: float, nearest: bool
) -> np.ndarray:
    """The label that each point takes from the core points within `eps`; 0 if there is none."""
    labels = np.zeros(len(points), np.int32)
    arguments = (points, cores, core_labels, eps**2, nearest, labels)
    run_chunks(_attach, packet_count(len(points)), *arguments, first=4)
    return labels


@kernel
def _link(
    start: int, stop: int, cores: KDTree, bound: float, parent: np.ndarray, united: np.ndarray
) -> None:
    stack, gaps = search_scratch()
    runs, first_leaf = cores.runs, len(cores.axes)
    for leaf in range(first_leaf + start, first_leaf + stop):
        for i in range(runs[leaf, 0], runs[leaf, 1]):
            _link_point(cores, leaf, i, bound, parent, united, stack, gaps)


@inlined
def _link_point(
    cores: KDTree,
    leaf: int,
    i: int,
    bound: float,
    parent: np.ndarray,
    united: np.ndarray,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Unite a core point with its earlier neighbours.

    `united` marks nodes whose points are known to be one set. Such a node is skipped once the point
    has joined it, which keeps dense clusters from costing a visit for every pair.
    """
    query, root = cores.points[i], find(parent, i)
    top = start_search(leaf, stack)
    while top:
        top -= 1
        node = stack[top]
        first = cores.runs[node, 0]
        if first >= i or box_gap(cores.boxes[node], query) > bound:
            continue
        if united[node] and find(parent, first) == root:
            continue
        if not is_leaf(cores, node):
            united[node] |= _children_united(cores, node, parent, united)
            top = push_children(cores, node, query, stack, top)
            continue
        hits = leaf_within(cores, node, query, bound, gaps)
        while hits:
            lane, hits = pop_lane(hits)
            if parent[first + lane] != root and unite(parent, root, first + lane):
                root = find(parent, i)
            if united[node]:
                break
        if not united[node]:
            last = cores.runs[node, 1] - 1
            while last >= first and find(parent, last) == root:
                last -= 1
            united[node] |= last < first


@inlined
def _children_united(cores: KDTree, node: int, parent: np.ndarray, united: np.ndarray) -> bool:
    if not (united[2 * node] and united[2 * node + 1]):
        return False
    return find(parent, cores.runs[node, 0]) == find(parent, cores.runs[node, 1] - 1)


@kernel
def _attach(
    start: int,
    stop: int,
    points: np.ndarray,
    cores: KDTree,
    core_labels: np.ndarray,
    bound: float,
    nearest: bool,
    labels: np.ndarray,
) -> None:
    stack, gaps = search_scratch()
    packet = np.empty((points.shape[1] + 1, LANES))
    for first in range(start * LANES, stop * LANES, LANES):
        fill_packet(packet, points, first, bound)
        _attach_packet(points, first, cores, core_labels, nearest, labels, packet, stack, gaps)


@inlined
def _attach_packet(
    points: np.ndarray,
    first: int,
    cores: KDTree,
    core_labels: np.ndarray,
    nearest: bool,
    labels: np.ndarray,
    packet: np.ndarray,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> None:
    top, bounds = start_search(1, stack), packet[-1]
    while top:
        leaf, lanes, top = next_leaf(cores, packet, stack, top)
        while lanes:
            lane, lanes = pop_lane(lanes)
            i = first + lane
            hits = leaf_within(cores, leaf, points[i], bounds[lane], gaps)
            labels[i], bounds[lane] = prefer_core(
                hits, cores.runs[leaf, 0], gaps, core_labels, nearest, labels[i], bounds[lane]
            )
