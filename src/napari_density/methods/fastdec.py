"""FastDEC (Yang and others, 2022)."""

from typing import ClassVar

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.domains import DomainMethod, Domains, link_peaks
from napari_density.methods.peaks import DecisionGraph, split_at_peaks
from napari_density.neighbours.nearest import Neighbours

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

    def _merge(
        self, cloud: Cloud, near: Neighbours, domains: Domains
    ) -> tuple[np.ndarray, DecisionGraph]:
        parent, delta = link_peaks(cloud, domains)
        density, ranks = domains.density[domains.peaks], domains.ranks[domains.peaks]
        # A peak has no denser point among its neighbours, so its δ is at least their reach.
        floor = float(np.median(domains.density)) * domains.mean_length * _REACH
        return split_at_peaks(density, ranks, parent, delta, self.n_clusters, floor)
