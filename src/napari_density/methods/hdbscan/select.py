"""Which of the condensed tree's clusters make the answer."""

import numpy as np

from napari_density.methods.hdbscan.condense import CondensedTree
from napari_density.neighbours.jit import kernel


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
