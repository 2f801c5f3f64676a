"""FastDEC (Yang and others, 2022)."""

from typing import ClassVar

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.domains import DomainMethod, Domains
from napari_density.methods.peaks import DecisionGraph, split_at_peaks
from napari_density.neighbours.denser import nearest_denser
from napari_density.neighbours.kdtree import build_tree


class FastDEC(DomainMethod):
    """Points gather in domains around density peaks, and density peaks run on those peaks alone."""

    name: ClassVar[str] = "fastdec"
    title: ClassVar[str] = "FastDEC"

    def _merge(self, cloud: Cloud, domains: Domains) -> tuple[np.ndarray, DecisionGraph]:
        tree = build_tree(cloud.points[domains.peaks])
        peaks = domains.peaks[tree.order]
        ranks = np.argsort(np.argsort(domains.ranks[peaks])).astype(np.int32)
        parent, delta = nearest_denser(tree, ranks)
        centres, graph = split_at_peaks(
            domains.density[peaks], ranks, parent, delta, self.n_clusters
        )
        return centres[np.argsort(tree.order)], graph
