"""Density peaks over delegations with weighted-Gaussian similarity (Lü, Yang, Yang and Gong)."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np

from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.domains import DomainMethod
from napari_density.methods.domains.choice_of_k import usual_k
from napari_density.methods.domains.method import DomainFit
from napari_density.methods.domains.trees import Domains
from napari_density.methods.dwgdpc.delegations import choose_delegates
from napari_density.methods.dwgdpc.graph_merge import merge_by_graph
from napari_density.methods.dwgdpc.published_merge import merge_as_published
from napari_density.methods.peaks import DecisionGraph
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage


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
    noise_distance: float | None = parameter(
        None,
        "Noise radius",
        "A floor of density: what DBSCAN leaves as noise at this radius and the noise count is "
        "noise here too. 0 is no floor, as in the paper.",
        quantity="length",
        advanced=True,
        ge=0,
    )
    noise_count: int | None = parameter(
        None,
        "Noise count",
        "How many points the noise radius must hold around a point or one of its neighbours. "
        "Unset, as many as a point has neighbours (k).",
        quantity="count",
        advanced=True,
        ge=1,
    )

    def at_scale(self, scale: Scale) -> Self:
        """The floor is chosen only along with k, and only for clusters on a background."""
        if not scale.on_background or self.n_neighbors:
            return super().at_scale(scale)
        floor = {"noise_distance": scale.radius, "noise_count": max(1, round(scale.count))}
        return super().at_scale(scale).filled(**floor)

    def at_pixel_scale(self, scale: Scale) -> Self:
        floor = {"noise_distance": scale.radius, "noise_count": max(1, round(scale.count))}
        return self.filled(n_neighbors=usual_k(scale.count), **floor)

    def _fit(self, rows: Rows) -> DomainFit:
        if not self.noise_distance:
            return super()._fit(rows)
        count = self.noise_count or self.n_neighbors or usual_k(0)
        with stage("Finding the noise", 0.0, 0.2):
            floor = DBSCAN(eps=self.noise_distance, min_samples=count).fit(
                rows.points, rows.weights
            )
        dense = rows.among(floor.labels > 0)
        if not len(dense.points):
            nothing, graph = dense.to_rows(floor.labels[:0]), DecisionGraph(*np.zeros((2, 0)))
            return DomainFit(
                labels=nothing,
                method=self,
                density=np.full(len(nothing), np.nan),
                domains=nothing,
                n_neighbors=0,
                decision_graph=graph,
            )
        most = self.n_clusters and min(self.n_clusters, len(dense.cloud))
        with stage("Finding neighbours", 0.2, 1.0):
            fit = self.replace(n_clusters=most, noise_distance=0)._fit(dense)
        return replace(fit, method=self.filled(n_neighbors=fit.method.n_neighbors))

    def _merge(self, cloud: Cloud, domains: Domains) -> tuple[np.ndarray, DecisionGraph]:
        delegates = choose_delegates(cloud, domains, self.delegation_size, self.dense_share)
        if self.merge == "published":
            tie_break = cloud.rank[domains.peaks]
            return merge_as_published(delegates, tie_break, self.mode, self.n_clusters)
        sizes = np.bincount(domains.of_point, cloud.weights)
        return merge_by_graph(
            delegates, sizes, cloud.row_weight, domains.k, self.mode, self.n_clusters
        )
