"""DBSCAN on points in a tree, in blocks or in a grid. In a grid, whole cells are united."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_density.model.progress import aside, stage
from napari_density.neighbours.arrays import gather, invert, lexicographic_order
from napari_density.neighbours.balls import UNWEIGHTED, weigh_lanes, weight_within
from napari_density.neighbours.blocks import Blocks
from napari_density.neighbours.disjoint_sets import find, flatten, singletons, unite, unite_pairs
from napari_density.neighbours.grid import (
    CellGrid,
    Sweep,
    cells_around,
    start_sweep,
    subgrid,
    sweep_scratch,
)
from napari_density.neighbours.intrinsics import LANES, lanes_within, pop_lane
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    box_gap,
    build_tree,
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
from napari_density.neighbours.nearest import measure_pairs
from napari_density.neighbours.threads import run_chunks

Renumber = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the core points' labels and which points those are, and gives their new int32 labels."""
Labelled = tuple[np.ndarray, np.ndarray]
"""The label of each point, and whether it is core."""

_ALONE, _NEAR_OTHERS, _CORE = 0, 1, 2
_APART, _TOUCH, _UNDECIDED = 0, 1, 2
_MOST_TRIES = 2048  # of one cell's points against a crowded cell; then a tree is quicker
_CROWDED = 4 * LANES  # from here on, a cell's box is worth measuring before its points


class Rules(NamedTuple):
    weights: np.ndarray
    """Of the points, in the order in which they are stored."""
    eps: float
    enough: float
    nearest: bool


def dbscan_on_tree(tree: KDTree, rules: Rules, renumber: Renumber | None) -> Labelled:
    weights, eps, enough, _ = rules
    with stage("Finding core points", 0.2, 0.55):
        is_core = weight_within(tree, weights, eps, enough=enough) >= enough
    labels = np.zeros(len(is_core), np.int32)
    if not is_core.any():
        return labels, is_core
    with stage("Linking core points", 0.55, 0.9):
        cores = subtree(tree, is_core)
        parent, united = singletons(len(cores.points)), np.diff(cores.runs)[:, 0] <= 1
        arguments = cores, eps * eps, parent, united
        run_chunks(_link, cores.n_leaves, *arguments, first=4, scratch=search_scratch(cores))
        alone = singletons(len(parent) + 1)
        core_labels = number_cores(cores.columns, alone, flatten(parent))
        labels[is_core] = core_labels = renumber(core_labels, is_core) if renumber else core_labels
    with stage("Adding border points", 0.9, 1.0):
        others = np.flatnonzero(~is_core)
        labels[others] = border_labels(cores, core_labels, gather(tree.points, others), rules)
    return labels, is_core


def dbscan_in_blocks(blocks: Blocks, rules: Rules, renumber: Renumber | None) -> Labelled:
    """In one pass over the pairs. Those wait that have an end which is not yet known to be core."""
    size, enough, lock = len(blocks.points), rules.enough, threading.Lock()
    weights = rules.weights if len(rules.weights) else np.ones(size)
    held, parent, waiting = weights.copy(), singletons(size), []
    bound = blocks.to_squares(np.array(rules.eps))

    def take(a: np.ndarray, b: np.ndarray, values: np.ndarray) -> None:
        squares = values.astype(float) / blocks.scale
        if not blocks.metric:
            most = squares + (blocks.doubt[a] + blocks.doubt[b]).astype(float) / blocks.scale
            unsure = rules.nearest | (most > bound)
            squares[unsure] = measure_pairs(blocks.points, a[unsure], b[unsure])
        a, b, squares = (each[squares <= bound] for each in (a, b, squares))
        with lock:
            np.add.at(held, a, weights[b])
            np.add.at(held, b, weights[a])
            waits = np.minimum(held[a], held[b]) < enough
            waiting.append((a[waits], b[waits], squares[waits]))
        unite_pairs(parent, a[~waits], b[~waits])

    with stage("Finding neighbours", 0.2, 0.95):
        blocks.sweep(np.arange(size), np.full(size, bound), take)
    labels, is_core = np.zeros(size, np.int32), held >= enough
    if not is_core.any():
        return labels, is_core
    a, b, squares = map(np.concatenate, zip(*waiting, strict=True))
    unite_pairs(parent, a[is_core[a] & is_core[b]], b[is_core[a] & is_core[b]])
    roots = np.cumsum(is_core, dtype=np.int32)[flatten(parent)[is_core]] - 1  # among the cores
    core_labels = number_cores(blocks.points[is_core].T, singletons(len(roots) + 1), roots)
    labels[is_core] = renumber(core_labels, is_core) if renumber else core_labels
    a, b, squares = (each[is_core[a] != is_core[b]] for each in (a, b, squares))
    offered, border = labels[a] + labels[b], np.where(is_core[a], b, a)
    best_last = np.lexsort((offered, squares * rules.nearest))[::-1]
    labels[border[best_last]] = offered[best_last]
    return labels, is_core


def border_labels(
    cores: KDTree, core_labels: np.ndarray, points: np.ndarray, rules: Rules
) -> np.ndarray:
    """The label that each point takes from the core points within `eps`; 0 if there is none."""
    labels, room = np.zeros(len(points), np.int32), search_scratch(cores)
    arguments = points, cores, core_labels, rules, labels
    run_chunks(_attach, packet_count(len(points)), *arguments, first=4, scratch=room)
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
    rules: Rules,
    labels: np.ndarray,
    scratch: Scratch,
) -> None:
    stack, gaps, packet, _ = scratch
    for first in range(start * LANES, stop * LANES, LANES):
        fill_packet(packet, points, first, rules.eps**2)
        top, bounds = start_search(1, stack), packet[-1]
        while top:
            leaf, lanes, top = next_leaf(cores, packet, stack, top)
            while lanes:
                lane, lanes = pop_lane(lanes)
                i = first + lane
                hits = leaf_within(cores, leaf, points[i], bounds[lane], gaps)
                best = labels[i], bounds[lane]
                offered = core_labels[cores.runs[leaf, 0] :]
                labels[i], bounds[lane] = prefer_core(hits, offered, gaps, rules.nearest, best)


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
    hits: int, labels: np.ndarray, gaps: np.ndarray, nearest: bool, best: tuple[int, float]
) -> tuple[int, float]:
    """A border point's `best` label and search bound, after it has seen some more core points."""
    label, bound = best
    while hits:
        lane, hits = pop_lane(hits)
        offered = labels[lane]
        if nearest and gaps[lane] < bound:
            label, bound = offered, gaps[lane]
        elif gaps[lane] <= bound and (label == 0 or offered < label):
            label = offered
    return label, bound


def dbscan_on_grid(grid: CellGrid, rules: Rules, renumber: Renumber | None) -> Labelled:
    kinds, room = np.empty(grid.starts[-1], np.uint8), sweep_scratch(grid)
    with stage("Finding core points", 0.2, 0.6):
        run_chunks(_classify, grid.n_cells, grid, rules, kinds, scratch=room)
    is_core = kinds == _CORE
    labels = np.zeros(len(kinds), np.int32)
    if not is_core.any():
        return labels, is_core
    with stage("Linking core points", 0.6, 0.85):
        cores = subgrid(grid, is_core)
        parent = singletons(cores.n_cells)
        forwards = cores._replace(rows=cores.rows[cores.rows >= 0])
        undecided = np.zeros(cores.n_cells, bool)
        arguments = forwards, rules.eps * rules.eps, parent, undecided
        run_chunks(_link_cells, cores.n_cells, *arguments, scratch=sweep_scratch(forwards))
        if undecided.any():
            _link_by_tree(cores, undecided, rules.eps, parent)
        core_labels = number_cores(cores.columns, cores.starts, flatten(parent))
        if renumber:
            core_labels = renumber(core_labels, is_core)
    with stage("Adding border points", 0.85, 1.0):
        given = grid, kinds, cores, core_labels, rules, labels
        run_chunks(_attach_cells, grid.n_cells, *given, scratch=room)
    return labels, is_core


def _link_by_tree(cores: CellGrid, cells: np.ndarray, eps: float, parent: np.ndarray) -> None:
    """Unite those of the marked cells that touch, without comparing all their points."""
    cell_of = np.repeat(singletons(cores.n_cells), np.diff(cores.starts))
    members = np.flatnonzero(cells[cell_of])
    tree = build_tree(cores.columns[:, members].T)
    with aside():
        labels = dbscan_on_tree(tree, Rules(UNWEIGHTED, eps, 1.0, False), None)[0]
    cell_of, cell_of_label = cell_of[members[tree.order]], np.empty(labels.max() + 1, np.int32)
    cell_of_label[labels] = cell_of
    unite_pairs(parent, cell_of, cell_of_label[labels])


@loop
def _classify(
    start: int, stop: int, grid: CellGrid, rules: Rules, kinds: np.ndarray, sweep: Sweep
) -> None:
    """A full cell is core at once. Other counts stop as soon as they have enough."""
    cursors, spans, gaps, _ = sweep
    weights, bound, enough = rules.weights, rules.eps**2, rules.enough
    start_sweep(grid, grid.keys[start], cursors)
    for cell in range(start, stop):
        members = range(grid.starts[cell], grid.starts[cell + 1])
        own = 0.0 if len(weights) else float(len(members))
        if len(weights):
            for i in members:
                own += weights[i]
        if own >= enough:
            for i in members:
                kinds[i] = _CORE
            continue
        count = cells_around(grid, grid.keys[cell], cursors, spans)
        for i in members:
            query, held = grid.columns[:, i], 0.0
            for span in range(count):
                first, last = grid.starts[spans[span, 0]], grid.starts[spans[span, 1]]
                while True:
                    hits = lanes_within(grid.columns, first, last, query, bound, gaps)
                    held += weigh_lanes(hits, first, weights)
                    first += LANES
                    if first >= last or held >= enough:
                        break
                if held >= enough:
                    break
            alone = held == 1 and not len(weights)
            kinds[i] = _CORE if held >= enough else _ALONE if alone else _NEAR_OTHERS


@loop
def _link_cells(
    start: int,
    stop: int,
    cores: CellGrid,
    bound: float,
    parent: np.ndarray,
    undecided: np.ndarray,
    sweep: Sweep,
) -> None:
    """Each pair of cells is looked at once, from the earlier, and only while they are apart."""
    cursors, spans = sweep.cursors, sweep.spans
    start_sweep(cores, cores.keys[start], cursors)
    for cell in range(start, stop):
        root = find(parent, cell)
        for span in range(cells_around(cores, cores.keys[cell], cursors, spans)):
            for other in range(max(spans[span, 0], cell + 1), spans[span, 1]):
                if find(parent, other) == root:
                    continue
                contact = _contact(cores, cell, other, bound, sweep)
                if contact == _TOUCH:
                    unite(parent, root, other)
                    root = find(parent, cell)
                elif contact == _UNDECIDED:
                    undecided[cell] = undecided[other] = True


@inlined
def _contact(cores: CellGrid, cell: int, other: int, bound: float, sweep: Sweep) -> int:
    """Whether some point of one cell is a neighbour of some point of the other."""
    first, last = cores.starts[other], cores.starts[other + 1]
    gaps, box, crowded = sweep.gaps, sweep.box, last - first >= _CROWDED
    if crowded:
        for axis in range(len(cores.columns)):
            least = most = cores.columns[axis, first]
            for j in range(first, last):
                least, most = min(least, cores.columns[axis, j]), max(most, cores.columns[axis, j])
            box[0, axis], box[1, axis] = least, most
    tries = _MOST_TRIES
    for i in range(cores.starts[cell], cores.starts[cell + 1]):
        query = cores.columns[:, i]
        if crowded:
            if box_gap(box, query) > bound:
                continue
            if not (tries := tries - 1):
                return _UNDECIDED
        for j in range(first, last, LANES):
            if lanes_within(cores.columns, j, last, query, bound, gaps):
                return _TOUCH
    return _APART


@loop
def _attach_cells(
    start: int,
    stop: int,
    grid: CellGrid,
    kinds: np.ndarray,
    cores: CellGrid,
    core_labels: np.ndarray,
    rules: Rules,
    labels: np.ndarray,
    sweep: Sweep,
) -> None:
    cursors, spans, gaps, _ = sweep
    start_sweep(cores, grid.keys[start], cursors)
    keys, starts = grid.keys, grid.starts
    cell, looked_up, count = start, -1, 0
    next_core = cores.starts[np.searchsorted(cores.keys, keys[start])]
    for i in range(starts[start], starts[stop]):
        cell += i == starts[cell + 1]
        labels[i] = core_labels[min(next_core, len(core_labels) - 1)] * (kinds[i] == _CORE)
        next_core += kinds[i] == _CORE
        if kinds[i] == _NEAR_OTHERS:
            if looked_up != cell:
                looked_up, count = cell, cells_around(cores, keys[cell], cursors, spans)
            query, best = grid.columns[:, i], (0, rules.eps**2)
            for span in range(count):
                last = cores.starts[spans[span, 1]]
                for first in range(cores.starts[spans[span, 0]], last, LANES):
                    hits = lanes_within(cores.columns, first, last, query, best[1], gaps)
                    best = prefer_core(hits, core_labels[first:], gaps, rules.nearest, best)
            labels[i] = best[0]
