"""Density peaks by shared nearest neighbours (Liu, Wang and Yu, 2018)."""

from typing import ClassVar

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.domains import NeighbourMethod
from napari_density.methods.fastdec import CountedMethod
from napari_density.methods.peaks import density_ranks
from napari_density.model.progress import report, stage
from napari_density.neighbours.blocks import Blocks
from napari_density.neighbours.nearest import measure_pairs, nearest_denser, nearest_neighbours


class SNNDPC(NeighbourMethod, CountedMethod):
    """Density peaks, where points are alike if they share many close neighbours.

    Examples
    --------
    >>> nd.SNNDPC(n_clusters=2, n_neighbors=3).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "snndpc"
    title: ClassVar[str] = "SNN-DPC"
    citation: ClassVar[str] = (
        "Liu, Wang and Yu (2018). Shared-nearest-neighbor-based clustering by fast search and "
        "find of density peaks."
    )

    def _divide(self, cloud: Cloud, count: int) -> np.ndarray:
        from scipy.sparse import csgraph, csr_array

        size, k = len(cloud), max(2, self.count_neighbours(cloud))  # a point is the first of its k
        with stage("Finding neighbours", 0.0, 0.4):
            near, lengths = nearest_neighbours(cloud.tree, k - 1)
        a, b, own = np.arange(size).repeat(k - 1), near.ravel(), np.arange(size)
        among = csr_array((np.ones(size * k), (np.r_[a, own], np.r_[b, own])))
        gaps, sums = csr_array((lengths.ravel(), (a, b)), among.shape), []
        for ends in near.T:  # a product of the matrices would be all but full around a hub
            both = among * among[ends]
            sums.append([both.sum(axis=1), (both * (gaps + gaps[ends])).sum(axis=1)])
        shared, apart = np.transpose(sums, (1, 2, 0)).reshape(2, -1)
        similarity = among[b, a] * shared**2 / np.maximum(apart, 1e-150)
        density = cloud.weights * np.bincount(a, similarity * cloud.weights[b])
        ranks = density_ranks(density, cloud.rank)
        with stage("Finding peaks", 0.4, 0.8):
            delta = _weigh_ways_up(cloud, ranks, lengths.sum(axis=1))
        centres = np.lexsort((ranks, -density * delta, ranks > 0))[:count]
        is_sure = shared >= k / 2
        ends = a[is_sure].astype(np.int32), b[is_sure]
        links = csr_array((lengths.ravel()[is_sure], ends), among.shape)
        groups = csgraph.dijkstra(links, True, centres, True, min_only=True)[2]
        with stage("Voting", 0.8, 1.0):
            return _vote(cloud, near, groups)


def _weigh_ways_up(cloud: Cloud, ranks: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """δ: the least, over denser points, of the distance times the `reach` of both ends."""
    parent, distance = nearest_denser(cloud.tree, ranks)
    delta = np.where(ranks, distance, 0) * (reach + reach[parent])

    def lower(a: np.ndarray, b: np.ndarray, _: np.ndarray) -> None:
        a, b = a[ranks[b] < ranks[a]], b[ranks[b] < ranks[a]]
        np.minimum.at(delta, a, np.sqrt(measure_pairs(cloud.points, a, b)) * (reach[a] + reach[b]))

    farthest = (delta / (reach + reach.min())) ** 2
    (cloud.blocks or Blocks(cloud.points)).sweep(np.arange(len(cloud)), farthest, lower, ranks)
    return delta


def _vote(cloud: Cloud, near: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Points with no group join one, first those with the most neighbours in it."""
    from scipy.spatial import KDTree

    while len(free := np.flatnonzero(groups < 0)):
        report(1 - len(free) / len(groups))
        offered = groups[near[free]]
        votes = sum(offered == column[:, None] for column in offered.T) * (offered >= 0)
        if not votes.any():  # the rest are islands, which join the nearest point that has a group
            nearest = KDTree(cloud.points[groups >= 0]).query(cloud.points[free])[1]
            groups[free] = groups[groups >= 0][nearest]
            break
        surest = votes.max(axis=1) == votes.max()
        groups[free[surest]] = offered[surest, votes[surest].argmax(axis=1)]
    return groups
