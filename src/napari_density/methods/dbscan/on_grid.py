"""DBSCAN on a cell grid. The core points of a cell are neighbours, so cells are what is united."""

import numpy as np

from napari_density.methods.dbscan.on_tree import (
    Renumber,
    dbscan_on_tree,
    number_cores,
    prefer_core,
)
from napari_density.model.progress import aside, stage
from napari_density.neighbours.balls import UNWEIGHTED, weigh_lanes
from napari_density.neighbours.disjoint_sets import find, flatten, singletons, unite, unite_pairs
from napari_density.neighbours.grid import (
    CellGrid,
    Sweep,
    cells_around,
    first_cell_from,
    start_sweep,
    subgrid,
    sweep_scratch,
)
from napari_density.neighbours.intrinsics import LANES, lanes_within
from napari_density.neighbours.jit import inlined, loop
from napari_density.neighbours.kdtree import box_gap, build_tree
from napari_density.neighbours.threads import run_chunks

_ALONE, _NEAR_OTHERS, _CORE = 0, 1, 2
_APART, _TOUCH, _UNDECIDED = 0, 1, 2
_MOST_TRIES = 2048  # of one cell's points against a crowded cell; then a tree is quicker
_CROWDED = 4 * LANES  # from here on, a cell's box is worth measuring before its points


def dbscan_on_grid(
    grid: CellGrid,
    weights: np.ndarray,
    eps: float,
    enough: float,
    nearest: bool,
    renumber: Renumber | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The label of each of the grid's points, and whether it is core."""
    kinds, room = np.empty(grid.starts[-1], np.uint8), sweep_scratch(grid)
    with stage("Finding core points", 0.2, 0.6):
        run_chunks(_classify, grid.n_cells, grid, weights, eps**2, enough, kinds, scratch=room)
    is_core = kinds == _CORE
    labels = np.zeros(len(kinds), np.int32)
    if not is_core.any():
        return labels, is_core
    with stage("Linking core points", 0.6, 0.85):
        cores = subgrid(grid, is_core)
        parent = singletons(cores.n_cells)
        forwards = cores._replace(rows=cores.rows[cores.rows >= 0])
        undecided = np.zeros(cores.n_cells, bool)
        run_chunks(
            _link,
            cores.n_cells,
            forwards,
            eps**2,
            parent,
            undecided,
            scratch=sweep_scratch(forwards),
        )
        if undecided.any():
            _link_by_tree(cores, undecided, eps, parent)
        core_labels = number_cores(cores.columns, cores.starts, flatten(parent))
        if renumber:
            core_labels = renumber(core_labels, is_core)
    with stage("Adding border points", 0.85, 1.0):
        arguments = grid, kinds, cores, core_labels, eps**2, nearest, labels
        run_chunks(_attach, grid.n_cells, *arguments, scratch=room)
    return labels, is_core


def _link_by_tree(cores: CellGrid, cells: np.ndarray, eps: float, parent: np.ndarray) -> None:
    """Unite those of the marked cells that touch, without comparing all their points."""
    cell_of = np.repeat(singletons(cores.n_cells), np.diff(cores.starts))
    members = np.flatnonzero(cells[cell_of])
    tree = build_tree(cores.columns[:, members].T)
    with aside():
        labels = dbscan_on_tree(tree, UNWEIGHTED, eps, 1.0, False, None)[0]
    cell_of, cell_of_label = cell_of[members[tree.order]], np.empty(labels.max() + 1, np.int32)
    cell_of_label[labels] = cell_of
    unite_pairs(parent, cell_of, cell_of_label[labels])


@inlined
def _load(grid: CellGrid, point: int, query: np.ndarray) -> None:
    for axis in range(len(query)):
        query[axis] = grid.columns[axis, point]


@loop
def _classify(
    start: int,
    stop: int,
    grid: CellGrid,
    weights: np.ndarray,
    bound: float,
    enough: float,
    kinds: np.ndarray,
    sweep: Sweep,
) -> None:
    """A full cell is core at once. Other counts stop as soon as they have enough."""
    cursors, spans, query, gaps, _ = sweep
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
            _load(grid, i, query)
            held = 0.0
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
def _link(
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
    query, gaps, box, crowded = sweep.query, sweep.gaps, sweep.box, last - first >= _CROWDED
    if crowded:
        for axis in range(len(query)):
            least = most = cores.columns[axis, first]
            for j in range(first, last):
                least, most = min(least, cores.columns[axis, j]), max(most, cores.columns[axis, j])
            box[0, axis], box[1, axis] = least, most
    tries = _MOST_TRIES
    for i in range(cores.starts[cell], cores.starts[cell + 1]):
        _load(cores, i, query)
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
def _attach(
    start: int,
    stop: int,
    grid: CellGrid,
    kinds: np.ndarray,
    cores: CellGrid,
    core_labels: np.ndarray,
    bound: float,
    nearest: bool,
    labels: np.ndarray,
    sweep: Sweep,
) -> None:
    cursors, spans, query, gaps, _ = sweep
    start_sweep(cores, grid.keys[start], cursors)
    keys, starts = grid.keys, grid.starts
    cell, looked_up, count = start, -1, 0
    next_core = cores.starts[first_cell_from(cores, keys[start])]
    for i in range(starts[start], starts[stop]):
        cell += i == starts[cell + 1]
        labels[i] = core_labels[min(next_core, len(core_labels) - 1)] * (kinds[i] == _CORE)
        next_core += kinds[i] == _CORE
        if kinds[i] == _NEAR_OTHERS:
            if looked_up != cell:
                looked_up, count = cell, cells_around(cores, keys[cell], cursors, spans)
            _load(grid, i, query)
            label, far = 0, bound
            for span in range(count):
                last = cores.starts[spans[span, 1]]
                for first in range(cores.starts[spans[span, 0]], last, LANES):
                    hits = lanes_within(cores.columns, first, last, query, far, gaps)
                    label, far = prefer_core(hits, first, gaps, core_labels, nearest, label, far)
            labels[i] = label
