"""DBSCAN on a lattice, exactly: the ball is a stencil, and runs of core pixels are united."""

from collections.abc import Sequence

import numpy as np

from napari_density.neighbours.balls import at_least
from napari_density.neighbours.disjoint_sets import flatten, singletons, unite
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.lattice import ball_rows, ball_sums, nearest_sites
from napari_density.neighbours.threads import run_chunks

_SINGLE_PRECISION = 1 + 1e-6  # of the squared distances


def dbscan_by_stencil(
    weights: np.ndarray, spacing: Sequence[float], eps: float, min_samples: int
) -> np.ndarray:
    """The labels of the pixels that have weight. A border pixel joins its nearest core pixel."""
    present = weights > 0
    core = present & (ball_sums(weights, eps, spacing) >= at_least(min_samples))
    rows = ball_rows(eps, spacing, weights.shape)
    opens, closes = core.copy(), core.copy()
    if rows[:, 2].max() > 0:  # else even pixels side by side are no neighbours
        opens[:, :, 1:] &= ~core[:, :, :-1]
        closes[:, :, :-1] &= ~core[:, :, 1:]
    first, last = np.flatnonzero(opens), np.flatnonzero(closes)
    depth, height, width = weights.shape
    runs_before = np.searchsorted(first, np.arange(depth * height + 1) * width)
    parent = singletons(len(first))
    arguments = (height, runs_before, first % width, last % width, rows, parent)
    run_chunks(_unite_runs, depth * height, *arguments, first=4)

    labels = np.zeros(weights.shape, np.int32)
    labels[core] = np.repeat(np.unique(flatten(parent), return_inverse=True)[1], last - first + 1)
    labels += core
    squared, nearest = nearest_sites(core, spacing)
    return labels.ravel()[nearest] * (present & (squared <= eps**2 * _SINGLE_PRECISION))


@kernel
def _unite_runs(
    start: int,
    stop: int,
    height: int,
    runs_before: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    rows: np.ndarray,
    parent: np.ndarray,
) -> None:
    """A line's runs are sorted, so the first that a run can reach only ever moves right."""
    for line in range(start, stop):
        for row in range(len(rows) // 2, len(rows)):  # the other half sees each pair from its side
            other, half = line + rows[row, 0] * height + rows[row, 1], rows[row, 2]
            if not 0 <= line % height + rows[row, 1] < height or other >= len(runs_before) - 1:
                continue
            reachable, end = runs_before[other], runs_before[other + 1]
            for run in range(runs_before[line], runs_before[line + 1]):
                while reachable < end and right[reachable] < left[run] - half:
                    reachable += 1
                near = reachable
                while near < end and left[near] <= right[run] + half:
                    unite(parent, run, near)
                    near += 1
