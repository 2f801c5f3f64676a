"""HDBSCAN's tree of clusters, and those that make the answer. Levels are λ = 1 / distance."""

from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.progress import report
from napari_density.neighbours.disjoint_sets import find, singletons
from napari_density.neighbours.jit import inlined, kernel

_NONE = -1
_EDGES_PER_CALL = 500_000


class CondensedTree(NamedTuple):
    """One entry for each candidate cluster. Children come before parents, and the root is last."""

    parent: np.ndarray
    """-1 for the root."""
    birth: np.ndarray
    """The λ at which it splits from its parent; 0 for the root."""
    death: np.ndarray
    """The λ at which it splits or falls apart; infinite for a pile of coincident points."""
    size: np.ndarray
    """Its weight at birth."""
    stability: np.ndarray
    label: np.ndarray
    """Its label if it was selected, else 0."""


class _Sets(NamedTuple):
    """The components so far. Entries other than `parent` and the links hold for roots only."""

    parent: np.ndarray
    weight: np.ndarray
    loose: np.ndarray
    """One of the ring of its points that are in no cluster yet."""
    next_point: np.ndarray
    open: np.ndarray
    """One of the ring of its clusters that have no parent yet."""
    next_cluster: np.ndarray


def condense(
    cloud: Cloud, core: np.ndarray, edges: tuple[np.ndarray, ...], enough: float
) -> tuple[CondensedTree, np.ndarray, np.ndarray]:
    """The tree, and for each point the deepest cluster that it is in and the λ at which it leaves.

    `edges` are (a, b, weight) by rising weight. If all points weigh less than `enough`, the tree is
    empty and the clusters are -1.
    """
    a, b, distance = edges
    # Coincident rows join one another at their core distance, which may already make a cluster.
    piles = np.flatnonzero(cloud.weights >= enough).astype(np.int32)
    if len(piles):
        piles = piles[np.argsort(core[piles])]
        places = np.searchsorted(distance, core[piles])
        a, b = np.insert(a, places, piles), np.insert(b, places, piles)
        distance = np.insert(distance, places, core[piles])

    size = len(cloud)
    most = 2 * int(min(size, cloud.weights.sum() / enough)) + 1
    sets = _Sets(
        singletons(size),
        cloud.weights.copy(),
        singletons(size),
        singletons(size),
        np.full(size, _NONE, np.int32),
        singletons(most),
    )
    parent, death = np.full(most, _NONE, np.int32), np.empty(most)
    node, level = np.full(size, _NONE, np.int32), np.zeros(size)
    edge = count = 0
    while edge < len(a):
        report(edge / len(a))
        edge, count = _merge_upwards(
            a, b, distance, edge, count, enough, sets, parent, death, node, level
        )
    if count:
        parent, death, node = _sort_canonically(parent[:count], death[:count], node, cloud.rank)
    return _measure(parent[:count], death[:count], node, level, cloud.weights), node, level


@kernel
def _merge_upwards(
    a: np.ndarray,
    b: np.ndarray,
    distance: np.ndarray,
    edge: int,
    count: int,
    enough: float,
    sets: _Sets,
    parent: np.ndarray,
    death: np.ndarray,
    node: np.ndarray,
    level: np.ndarray,
) -> tuple[int, int]:
    """Add edges from `edge` on, all of one weight before any of their components is judged."""
    pause = min(len(a), edge + _EDGES_PER_CALL)
    while edge < pause:
        first = edge
        while edge < len(a) and distance[edge] == distance[first]:
            _join(sets, a[edge], b[edge])
            edge += 1
        for tied in range(first, edge):
            count = _judge(
                sets, a[tied], 1 / distance[first], enough, count, parent, death, node, level
            )
    return edge, count


@inlined
def _join(sets: _Sets, a: int, b: int) -> None:
    a, b = find(sets.parent, a), find(sets.parent, b)
    if a != b:
        root, other = min(a, b), max(a, b)
        sets.parent[other] = root
        sets.weight[root] += sets.weight[other]
        sets.loose[root] = _splice(sets.next_point, sets.loose[root], sets.loose[other])
        sets.open[root] = _splice(sets.next_cluster, sets.open[root], sets.open[other])


@inlined
def _splice(following: np.ndarray, one: int, other: int) -> int:
    """Make two rings one, and return a member."""
    if one != _NONE and other != _NONE:
        following[one], following[other] = following[other], following[one]
    return max(one, other)


@inlined
def _judge(
    sets: _Sets,
    point: int,
    here: float,
    enough: float,
    count: int,
    parent: np.ndarray,
    death: np.ndarray,
    node: np.ndarray,
    level: np.ndarray,
) -> int:
    """A heavy component carries on its one cluster, or else starts one. Its loose points join."""
    root = find(sets.parent, point)
    if sets.weight[root] < enough:
        return count
    cluster = child = sets.open[root]
    if child == _NONE or sets.next_cluster[child] != child:
        cluster = sets.open[root] = count
        death[cluster] = here
        count += 1
        while child != _NONE and parent[child] == _NONE:
            parent[child], child = cluster, sets.next_cluster[child]
    loose, sets.loose[root] = sets.loose[root], _NONE
    while loose != _NONE and node[loose] == _NONE:
        node[loose], level[loose], loose = cluster, here, sets.next_point[loose]
    return count


def _sort_canonically(
    parent: np.ndarray, death: np.ndarray, node: np.ndarray, rank: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Renumber the clusters that arise at one level, whose order followed that of tied edges."""
    smallest = np.full(len(parent), len(rank), rank.dtype)
    np.minimum.at(smallest, node, rank)
    _pass_up_least(parent, smallest)
    order = np.lexsort((smallest, -death))
    renumbered = np.append(np.argsort(order), _NONE).astype(np.int32)
    return renumbered[parent[order]], death[order], renumbered[node]


@kernel
def _pass_up_least(parent: np.ndarray, values: np.ndarray) -> None:
    for child in range(len(parent) - 1):
        values[parent[child]] = min(values[parent[child]], values[child])


@kernel
def _measure(
    parent: np.ndarray, death: np.ndarray, node: np.ndarray, level: np.ndarray, weights: np.ndarray
) -> CondensedTree:
    count = len(parent)
    birth, size, stability = np.zeros(count), np.zeros(count), np.zeros(count)
    for child in range(count - 1):
        birth[child] = death[parent[child]]
    for i in range(len(node) if count else 0):
        size[node[i]] += weights[i]
        stability[node[i]] += weights[i] * (level[i] - birth[node[i]])
    for child in range(count - 1):
        size[parent[child]] += size[child]
        stability[parent[child]] += size[child] * (birth[child] - birth[parent[child]])
    return CondensedTree(parent, birth, death, size, stability, np.zeros(count, np.int32))


def select_clusters(
    tree: CondensedTree,
    node: np.ndarray,
    level: np.ndarray,
    selection: str,
    distance: float,
    allow_single: bool,
    largest: float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's selected cluster (-1 for noise), and the strength of its membership.

    The excess of mass passes over clusters that weigh more than `largest`.
    """
    if not len(tree.parent):
        return node, np.zeros(len(node))
    finest = 1 / distance if distance else np.inf
    owner = _owners(tree, selection == "leaf", finest, allow_single, float(largest))
    groups = owner[node]
    root = len(owner) - 1
    if owner[root] == root and distance:
        groups[level < finest] = -1  # the root has no birth that would bound it
    elif root == 0 and not allow_single:
        groups[np.isinf(level)] = root  # a pile of coincident points is a cluster on any view

    highest = np.zeros(len(owner) + 1)
    np.maximum.at(highest, groups, np.where(np.isinf(level), 0, level))
    with np.errstate(divide="ignore", invalid="ignore"):
        return groups, np.where(groups < 0, 0.0, np.minimum(level / highest[groups], 1.0))


@kernel
def _owners(
    tree: CondensedTree, leaves: bool, finest: float, allow_single: bool, largest: float
) -> np.ndarray:
    """For each cluster, the selected one that holds it; -1 where there is none."""
    parent, root = tree.parent, len(tree.parent) - 1
    below = np.full(len(parent), -1.0)  # the best total stability under a cluster; -1 for a leaf
    chosen = np.zeros(len(parent), np.bool_)
    for cluster in range(len(parent)):
        own = tree.stability[cluster]
        chosen[cluster] = below[cluster] < 0 or (not leaves and own >= below[cluster])
        chosen[cluster] &= leaves or tree.size[cluster] <= largest
        if cluster != root:
            best = own if chosen[cluster] else max(below[cluster], 0.0)
            below[parent[cluster]] = max(below[parent[cluster]], 0.0) + best

    owner = np.full(len(parent), -1, np.int32)
    for cluster in range(root, -1, -1):
        splits_too_finely = below[cluster] >= 0 and tree.death[cluster] > finest
        if cluster != root and owner[parent[cluster]] >= 0:
            owner[cluster] = owner[parent[cluster]]
        elif (chosen[cluster] or splits_too_finely) and (cluster != root or allow_single):
            owner[cluster] = cluster
    return owner
