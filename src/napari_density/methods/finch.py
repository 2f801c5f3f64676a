"""FINCH (Sarfraz, Sharma and Stiefelhagen, 2019)."""

from typing import ClassVar

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.fastdec import CountedMethod
from napari_density.model.progress import report
from napari_density.neighbours.arrays import group_means, invert
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.nearest import nearest_neighbours


class FINCH(CountedMethod):
    """Each point joins its nearest, then the mean of each group its nearest mean, and so on.

    Examples
    --------
    >>> nd.FINCH(n_clusters=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "finch"
    title: ClassVar[str] = "FINCH"
    citation: ClassVar[str] = (
        "Sarfraz, Sharma and Stiefelhagen (2019). Efficient parameter-free clustering using first "
        "neighbor relations."
    )

    def _divide(self, cloud: Cloud, count: int) -> np.ndarray:
        # In the first round, a coincident point's nearest is its twin.
        groups, is_pile = cloud.rank, cloud.copies[invert(cloud.rank)] > 1
        while groups.max() >= count:
            means = group_means(groups, cloud.points, cloud.weights)
            tree = build_tree(means)
            closest, gaps = (each[invert(tree.order), 0] for each in nearest_neighbours(tree, 1))
            closest, own = tree.order[closest], np.arange(len(means))
            coarser = components(len(means), own, np.where(is_pile, own, closest))
            if len(np.unique(coarser)) < count:
                weights = np.bincount(groups, cloud.weights)
                return _merge_closest(means, weights, closest, gaps, count)[groups]
            groups, is_pile = np.unique(coarser, return_inverse=True)[1][groups], np.zeros(1, bool)
        return groups


def _merge_closest(
    means: np.ndarray, weights: np.ndarray, closest: np.ndarray, gaps: np.ndarray, count: int
) -> np.ndarray:
    """Each mean's group. Of any two groups, one always knows a gap no wider than theirs."""
    from scipy.spatial.distance import cdist

    groups = np.arange(len(means))
    for step in range(len(means) - count):
        report(step / (len(means) - count))
        a, b = pair = [gaps.argmin(), closest[gaps.argmin()]]
        means[a], weights[a] = np.average(means[pair], 0, weights[pair]), weights[pair].sum()
        groups[groups == b], gaps[b], closest[b] = a, np.inf, -1
        for own in np.flatnonzero((closest == a) | (closest == b)):
            apart = np.where((closest < 0) | (groups == own), np.inf, cdist([means[own]], means)[0])
            closest[own], gaps[own] = apart.argmin(), apart.min()
    return groups
