"""Which id a cluster gets, and which cluster a border point joins."""

from collections.abc import Callable

import numpy as np

from napari_density.neighbours.arrays import gather, invert, lexicographic_order
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import inlined, kernel

Renumber = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the core points' labels and which points those are, and gives their new int32 labels."""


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
