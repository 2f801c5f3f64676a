"""What the density-peak methods share: who is denser, the trees that follow, and their centres."""

from typing import Any, NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.neighbours.arrays import gathered, inverted
from napari_density.neighbours.ordering import lexicographic_order

_SHORT_LIST = 15
_TINY = np.finfo(float).tiny


class DecisionGraph(NamedTuple):
    """The candidates for a cluster, best first. Asking for K clusters takes the first K.

    A candidate's score is `x * y`: density times the distance to a denser candidate, or, for the
    graph merge, the points that it would split off times the distance between the two sides.
    """

    x: np.ndarray
    y: np.ndarray
    x_title: str = "density ρ"
    y_title: str = "distance to a denser point δ"


def n_clusters_parameter() -> Any:
    return parameter(
        None,
        "Clusters (K)",
        "How many clusters to make. Unset, the clearest gap between the candidates decides.",
        ge=1,
    )


def density_ranks(density: np.ndarray, tie_break: np.ndarray) -> np.ndarray:
    """0 for the densest, and so on. Of equal densities, the smaller `tie_break` is denser."""
    return inverted(lexicographic_order(np.column_stack([-density, tie_break]))[0])


def tree_roots(parent: np.ndarray) -> np.ndarray:
    """The root of each item's tree; a root is its own parent."""
    while not np.array_equal(higher := gathered(parent, parent), parent):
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
    top = ranks == 0
    delta = np.where(top, delta[~top].max(initial=0), delta)
    best_first = lexicographic_order(
        np.column_stack([np.where(top, -np.inf, -density * delta), ranks])
    )[0]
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
