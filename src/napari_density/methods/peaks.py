"""What the density-peak methods share: who is denser, the trees that follow, and their centres.

The scores of any data have a clearest gap somewhere. So a number of clusters that was read off them
stands only if the density also dips deeply between two peaks.
"""

import math
from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import aside
from napari_density.neighbours.arrays import gather, invert, lexicographic_order
from napari_density.neighbours.disjoint_sets import find, unite
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours
from napari_density.neighbours.threads import run_chunks

Saddles = tuple[np.ndarray, np.ndarray]

_SHORT_LIST = 15
_TINY = np.finfo(float).tiny

_SAMPLE = 2000
_MARGIN = 1.65  # over independent ripples: at most a few in 100 blobs and even fields dip deeper

N_CLUSTERS = parameter(
    None,
    "Clusters (K)",
    "How many clusters to make. Unset, the clearest gap between the candidates decides.",
    ge=1,
)


class DecisionGraph(NamedTuple):
    """The candidates for a cluster, best first. Asking for K clusters takes the first K.

    A candidate's score is `x * y`: density times the distance to a denser candidate, or, for the
    graph merge, the points that it would split off times the distance between the two sides.
    """

    x: np.ndarray
    y: np.ndarray
    x_title: str = "density ρ"
    y_title: str = "distance to a denser point δ"


def density_ranks(density: np.ndarray, tie_break: np.ndarray) -> np.ndarray:
    """0 for the densest, and so on. Of equal densities, the smaller `tie_break` is denser."""
    return invert(lexicographic_order(np.column_stack([-density, tie_break]))[0])


def tree_roots(parent: np.ndarray) -> np.ndarray:
    """The root of each item's tree; a root is its own parent."""
    while not np.array_equal(higher := gather(parent, parent), parent):
        parent = higher
    return parent


def require_points(cloud: Cloud, n_clusters: int | None) -> None:
    if n_clusters and n_clusters > len(cloud):
        raise InputError(
            f"n_clusters is {n_clusters}, but there are only {len(cloud)} distinct points. "
            "Lower it, or leave it unset."
        )


def split_at_peaks(
    density: np.ndarray,
    ranks: np.ndarray,
    parent: np.ndarray,
    delta: np.ndarray,
    n_clusters: int | None,
    floor: float,
) -> tuple[np.ndarray, DecisionGraph]:
    """Make the largest ρδ centres, the densest among them; give each item its centre.

    `parent` is each item's nearest denser one, and `delta` the distance to it. `floor` is for
    `clearest_gap`.
    """
    top = ranks == ranks.min()
    delta = np.where(top, delta[~top].max(initial=0), delta)
    best_first = invert(density_ranks(np.where(top, np.inf, density * delta), ranks))
    graph = DecisionGraph(density[best_first], delta[best_first])
    centres = best_first[: n_clusters or clearest_gap(graph.x * graph.y, floor)]
    parent = parent.copy()
    parent[centres] = centres
    return tree_roots(parent), graph


def clearest_gap(scores: np.ndarray, floor: float, ceiling: float = np.inf) -> int:
    """How many of the falling scores stand before the largest drop in their logarithm.

    The first is always taken. `floor` is what a candidate scores by mere chance: it ends the list,
    so that all candidates can be clusters. Drops above the `ceiling` only tell clear clusters from
    clearer ones, and are ignored.
    """
    if len(scores) < 2 or not scores[1] > floor:
        return 1
    drops = -np.diff(np.log(np.clip(np.append(scores[1:], 0), max(floor, _TINY), ceiling)))
    # In a long list neighbours lie closer by chance, so a late drop says more than an early one.
    emphasis = np.sqrt(np.maximum(1, np.arange(len(drops)) / _SHORT_LIST))
    return 2 + int(np.argmax(drops * emphasis))


@aside()
def count_peaks(cloud: Cloud, near: Neighbours, hills: np.ndarray) -> int:
    """How many peaks stand clear of all higher ones. `hills` divides the points."""
    size, k = near.points.shape
    if k < 2:
        return len(np.unique(hills))
    held = cloud.weights + gather(cloud.weights, near.points.ravel()).reshape(size, k).sum(axis=1)
    height = np.log(held) - _dimension(cloud, near) * np.log(near.distances.sum(axis=1) + 1e-300)
    way_out, beyond = np.empty(size), np.empty(size, np.int32)

    def find_ways_out(start: int, stop: int) -> None:
        """Each point's best link to another hill, which is as high as its lower end."""
        own, ends = slice(start, stop), near.points[start:stop].astype(np.intp)
        heights = np.where(hills.take(ends) != hills[own, None], height.take(ends), -np.inf)
        best = np.arange(len(ends)), heights.argmax(axis=1)
        way_out[own], beyond[own] = np.minimum(heights[best], height[own]), hills[ends[best]]

    run_chunks(find_ways_out, size)
    peaks = np.full(hills.max() + 1, -np.inf)
    np.maximum.at(peaks, hills, height)
    ranks, passes = invert(np.argsort(-peaks)), np.flatnonzero(np.isfinite(way_out))
    ends = ranks[hills[passes]], ranks[beyond[passes]]
    saddles, is_hill = find_saddles(len(peaks), *ends, way_out[passes])[1][ranks], peaks > -np.inf
    dips = peaks[is_hill] - saddles[is_hill]
    # The logarithm of a density from k neighbours varies by 1/√k, and ripples every 2k points.
    by_chance = _MARGIN * math.sqrt(2 * math.log(max(2, size / (2 * k))) / k)
    return int(np.count_nonzero(dips > by_chance))


def _dimension(cloud: Cloud, near: Neighbours) -> float:
    """That in which the points spread, by how their neighbours' distances grow."""
    distances = near.distances[:: 1 + len(cloud) // _SAMPLE] + np.finfo(float).tiny
    growth = (np.log(distances[:, -1:]) - np.log(distances[:, :-1])).mean()
    return 1 / max(float(growth), 1 / cloud.points.shape[1])


def find_saddles(count: int, a: np.ndarray, b: np.ndarray, levels: np.ndarray) -> Saddles:
    """Join hills, which are numbered from the highest, across passes from the highest level down.

    Gives each the highest hill of those that it joins and the level there; or itself and -∞.
    """
    order = np.argsort(-levels)
    return _join_hills(count, a[order], b[order], levels[order])


@kernel
def _join_hills(count: int, a: np.ndarray, b: np.ndarray, levels: np.ndarray) -> Saddles:
    sets = np.arange(count).astype(np.int32)
    higher, saddle = sets.copy(), np.full(count, -np.inf)
    for link in range(len(levels)):
        one, other = find(sets, a[link]), find(sets, b[link])
        if unite(sets, one, other):
            higher[max(one, other)], saddle[max(one, other)] = min(one, other), levels[link]
    return higher, saddle
