"""DBSCAN on a k-d tree, for any number of dimensions, and the ids that its clusters get."""

from collections.abc import Callable

import numpy as np

from napari_density.model.progress import stage
from napari_density.neighbours.arrays import gather, invert, lexicographic_order
from napari_density.neighbours.balls import weight_within
from napari_density.neighbours.disjoint_sets import find, flatten, singletons, unite
from napari_density.neighbours.intrinsics import LANES, pop_lane
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    box_gap,
    fill_packet,
    is_leaf,
    leaf_within,
    next_leaf,
    packet_count,
    push_children,
    search_scratch,
    start_search,
    subtree,
)
from napari_density.neighbours.threads import run_chunks

Renumber = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the core points' labels and which points those are, and gives their new int32 labels."""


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
        arguments = cores, eps**2, parent, united
        run_chunks(_link, cores.n_leaves, *arguments, first=4, scratch=search_scratch(cores))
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
    run_chunks(
        _attach, packet_count(len(points)), *arguments, first=4, scratch=search_scratch(cores)
    )
    return labels


@loop
def _link(
    start: int,
    stop: int,
    cores: KDTree,
    bound: float,
    parent: np.ndarray,
    united: np.ndarray,
    scratch: Scratch,
) -> None:
    """Unite a core point with its earlier neighbours.

    `united` marks nodes whose points are known to be one set. Such a node is skipped once the point
    has joined it, which keeps dense clusters from costing a visit for every pair.
    """
    stack, gaps, _, _ = scratch
    for leaf in range(len(cores.axes) + start, len(cores.axes) + stop):
        for i in range(cores.runs[leaf, 0], cores.runs[leaf, 1]):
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


@loop
def _attach(
    start: int,
    stop: int,
    points: np.ndarray,
    cores: KDTree,
    core_labels: np.ndarray,
    bound: float,
    nearest: bool,
    labels: np.ndarray,
    scratch: Scratch,
) -> None:
    stack, gaps, packet, _ = scratch
    for first in range(start * LANES, stop * LANES, LANES):
        fill_packet(packet, points, first, bound)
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


def number_cores(columns: np.ndarray, starts: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Each core point's label, with clusters numbered by their smallest core point.

    The points come in runs that begin at `starts`, and `roots` names each run's cluster by the
    first run in it.
    """
    clusters, smallest = _smallest_members(columns, starts, roots)
    return gather(invert(lexicographic_order(columns[:, smallest].T)[0]) + 1, clusters)


@kernel
def _smallest_members(
    columns: np.ndarray, starts: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    clusters, smallest = np.empty(starts[-1], np.int32), np.empty(len(roots), np.int32)
    run, count = -1, 0
    for i in range(len(clusters)):
        run += i == starts[run + 1]
        first = starts[roots[run]]
        if first == i:
            clusters[i], smallest[count] = count, i
            count += 1
            continue
        cluster = clusters[i] = clusters[first]
        best, axis = smallest[cluster], 0
        while axis < len(columns) - 1 and columns[axis, i] == columns[axis, best]:
            axis += 1
        smallest[cluster] = i if columns[axis, i] < columns[axis, best] else best
    return clusters, smallest[:count]


@inlined
def prefer_core(
    hits: int,
    first: int,
    gaps: np.ndarray,
    core_labels: np.ndarray,
    nearest: bool,
    label: int,
    bound: float,
) -> tuple[int, float]:
    """A border point's label and search bound, after it has seen some more core points."""
    while hits:
        lane, hits = pop_lane(hits)
        offered = core_labels[first + lane]
        if nearest and gaps[lane] < bound:
            label, bound = offered, gaps[lane]
        elif gaps[lane] <= bound and (label == 0 or offered < label):
            label = offered
    return label, bound
