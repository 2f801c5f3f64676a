"""Density peaks over delegations with weighted-Gaussian similarity (Lü, Yang, Yang and Gong)."""

from typing import ClassVar, Literal

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.domains import DomainMethod
from napari_density.methods.domains.trees import Domains
from napari_density.methods.dwgdpc.delegations import choose_delegates
from napari_density.methods.dwgdpc.graph_merge import merge_by_graph
from napari_density.methods.dwgdpc.published_merge import merge_as_published
from napari_density.methods.peaks import DecisionGraph
from napari_density.model.parameters import parameter


class DWGDPC(DomainMethod):
    """Points gather in domains around density peaks, which merge by how closely their rims meet.

    Examples
    --------
    >>> import napari_density as nd
    >>> nd.DWGDPC(n_clusters=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "dwgdpc"
    title: ClassVar[str] = "DWG-DPC"
    citation: ClassVar[str] = (
        "Lü, Yang, Yang and Gong. Density peaks over delegations with weighted-Gaussian "
        "similarity; the authors' program is lvhzgit/DWG-DPC on GitHub."
    )

    merge: Literal["graph", "published"] = parameter(
        "graph",
        "Merge",
        "Link delegates to their nearest only (graph), or all to all as the paper does, "
        "which needs the neighbours tuned.",
    )
    mode: Literal["out-out", "out", "in"] = parameter(
        "out-out",
        "Similarity",
        "Weigh two domains' links against those that leave both, leave one, or enter one.",
        advanced=True,
    )
    delegation_size: int = parameter(
        30,
        "Delegation size",
        "The most points that stand for a domain.",
        advanced=True,
        ge=2,
        le=1000,
    )
    dense_share: float = parameter(
        0.2,
        "Dense share (α)",
        "The share of a delegation that comes from the domain's densest points.",
        advanced=True,
        ge=0,
        le=1,
    )

    def _merge(self, cloud: Cloud, domains: Domains) -> tuple[np.ndarray, DecisionGraph]:
        delegates = choose_delegates(cloud, domains, self.delegation_size, self.dense_share)
        if self.merge == "published":
            tie_break = cloud.rank[domains.peaks]
            return merge_as_published(delegates, tie_break, self.mode, self.n_clusters)
        sizes = np.bincount(domains.of_point, cloud.weights)
        return merge_by_graph(
            delegates, sizes, cloud.row_weight, domains.k, self.mode, self.n_clusters
        )
