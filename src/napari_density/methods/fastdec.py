"""FastDEC (Yang and others, 2022)."""

from typing import ClassVar

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.domains import DomainMethod, Domains
from napari_density.methods.peaks import DecisionGraph, split_at_peaks
from napari_density.neighbours.arrays import invert
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.nearest import nearest_denser

_REACH = 1.5  # of the k-th neighbour, in mean distances to the k


class FastDEC(DomainMethod):
    """Points gather in domains around density peaks, and density peaks run on those peaks alone.

    Examples
    --------
    >>> import napari_density as nd
    >>> nd.FastDEC(n_clusters=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "fastdec"
    title: ClassVar[str] = "FastDEC"
    citation: ClassVar[str] = (
        "Yang and others (2022). FastDEC: clustering by fast dominance estimation."
    )

    def _merge(self, cloud: Cloud, domains: Domains) -> tuple[np.ndarray, DecisionGraph]:
        tree = build_tree(cloud.points[domains.peaks])
        peaks = domains.peaks[tree.order]
        ranks = invert(np.argsort(domains.ranks[peaks]))
        parent, delta = nearest_denser(tree, ranks)
        # A peak has no denser point among its neighbours, so its δ is at least their reach.
        floor = float(np.median(domains.density)) * domains.mean_length * _REACH
        density = domains.density[peaks]
        centres, graph = split_at_peaks(density, ranks, parent, delta, self.n_clusters, floor)
        return centres[invert(tree.order)], graph
