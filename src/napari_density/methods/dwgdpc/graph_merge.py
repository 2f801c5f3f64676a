"""The default merge: delegates link to their nearest only, and the weakest unions are undone."""

from typing import NamedTuple

import numpy as np

from napari_density.methods.dwgdpc.delegations import Delegates
from napari_density.methods.peaks import DecisionGraph, clearest_gap
from napari_density.model.progress import stage
from napari_density.neighbours.arrays import gathered
from napari_density.neighbours.disjoint_sets import components, find, unite
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.nearest import Neighbours, nearest_neighbours, neighbour_blocks
from napari_density.neighbours.spanning_tree import spanning_tree

_CLEAR = 300.0  # times the score of a chance union
_STEEPEST = 300.0  # a link's exponent grows only by its logarithm past this, so 1 / W stays finite


class _Links(NamedTuple):
    """From domain to domain."""

    source: np.ndarray
    target: np.ndarray
    length: np.ndarray


def merge_by_graph(
    delegates: Delegates,
    sizes: np.ndarray,
    row_weight: float,
    k: int,
    mode: str,
    n_clusters: int | None,
) -> tuple[np.ndarray, DecisionGraph]:
    """Each domain's group, for domains of weights `sizes` in which a row has `row_weight`."""
    with stage("Linking delegates", 0.0, 0.9):
        links, mean_length = _links(delegates, len(sizes), k)
    a, b, distance = _distances(links, mean_length, len(sizes), mode)
    rising = np.argsort(distance, kind="stable")
    smaller_side = _unite_in_turn(a[rising], b[rising], sizes)
    unions, smaller_side = rising[smaller_side > 0], smaller_side[smaller_side > 0]
    best_first = np.argsort(-distance[unions] * smaller_side, kind="stable")
    unions = unions[best_first]
    graph = DecisionGraph(
        np.append(sizes.sum(), smaller_side[best_first]),
        np.append(distance[unions].max(initial=1), distance[unions]),
        "points on the smaller side",
        "distance between the sides",
    )
    # No domain is much smaller than a neighbourhood, and no distance much below 1.
    floor = max(k, 1) * row_weight
    kept = unions[(n_clusters or clearest_gap(graph.x * graph.y, floor, _CLEAR * floor)) - 1 :]
    return components(len(sizes), a[kept], b[kept]), graph


def _links(delegates: Delegates, count: int, k: int) -> tuple[_Links, float]:
    """The links between different domains, which connect them all, and their mean length."""
    tree = build_tree(delegates.points)
    domain = delegates.domain[tree.order]
    k, crossing, total_length = min(max(k, 1), len(domain) - 1), [], 0.0
    for rows, near in neighbour_blocks(tree, k):
        crossing.append(_crossing_links(near, domain[rows], domain))
        total_length += near.distances.sum()
    links = _Links(*map(np.concatenate, zip(*crossing, strict=True)))
    del crossing, near
    mean_length = float(total_length / max(k * len(domain), 1)) or 1.0

    group = gathered(components(count, links.source, links.target), domain)
    if group.any():
        first_of_group = np.empty(count, np.int32)
        first_of_group[group[::-1]] = np.arange(len(group))[::-1]
        no_table = nearest_neighbours(tree, 0)
        a, b, length = spanning_tree(tree, np.zeros(len(group)), no_table, first_of_group[group])
        # A bridge has no direction, so it leaves and enters both of its domains.
        bridges = _Links(domain[np.append(a, b)], domain[np.append(b, a)], np.tile(length, 2))
        links = _Links(*map(np.concatenate, zip(links, bridges, strict=True)))
    return links, mean_length


def _crossing_links(near: Neighbours, own: np.ndarray, domain: np.ndarray) -> _Links:
    target = domain.take(near.points)
    crossing = np.flatnonzero(target != own[:, None])
    source = own.take(crossing // max(target.shape[1], 1))
    return _Links(source, target.take(crossing), near.distances.take(crossing))


def _distances(
    links: _Links, mean_length: float, count: int, mode: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The linked pairs of domains, and 1 / W for each."""
    from scipy.sparse import coo_array

    exponent = links.length / (2 * mean_length)
    steep = exponent > _STEEPEST
    exponent[steep] = _STEEPEST + np.log(exponent[steep] / _STEEPEST)
    end = links.target if mode == "in" else links.source
    shares = np.exp(-exponent) / np.bincount(end)[end]
    a, b = links.source, links.target
    if mode == "out-out":
        a, b = np.minimum(a, b), np.maximum(a, b)
    weights = coo_array((shares, (a, b)), shape=(count, count)).tocsr().tocoo()  # sums each pair
    return weights.row.astype(np.int32), weights.col.astype(np.int32), 1 / weights.data


@kernel
def _unite_in_turn(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The size of the smaller side that each pair joins; 0 where they were joined already."""
    parent, sizes = np.arange(len(sizes)).astype(np.int32), sizes.copy()
    smaller = np.zeros(len(a))
    for pair in range(len(a)):
        one, other = find(parent, a[pair]), find(parent, b[pair])
        if unite(parent, one, other):
            smaller[pair] = min(sizes[one], sizes[other])
            sizes[min(one, other)] = sizes[one] + sizes[other]
    return smaller
