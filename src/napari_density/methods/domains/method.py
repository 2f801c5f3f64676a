"""The base of the methods that gather points in domains around density peaks, then merge them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from napari_density.methods.base import ChartName, Method
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.domains.choice_of_k import (
    best_supported,
    ks_to_try,
    usual_k,
)
from napari_density.methods.domains.trees import Domains, find_domains
from napari_density.methods.peaks import (
    DecisionGraph,
    n_clusters_parameter,
    require_points,
)
from napari_density.methods.scale import Scale
from napari_density.methods.valleys import count_peaks
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.nearest import nearest_neighbours, neighbours_without_distances


@dataclass(frozen=True, kw_only=True, eq=False)
class DomainFit(Fit):
    density: np.ndarray
    """Each row's ρ."""
    domains: np.ndarray
    """Each row's domain, numbered as labels are."""
    n_neighbors: int
    """The k in the end, which is lower than the method's where that gave too few domains."""
    decision_graph: DecisionGraph


class _Division(NamedTuple):
    groups: np.ndarray
    """Of each point, from 0."""
    domains: Domains
    graph: DecisionGraph


class DomainMethod(Method):
    """A method that finds domains and then merges them."""

    count_parameter: ClassVar[str] = "n_neighbors"

    n_clusters: int | None = n_clusters_parameter()
    n_neighbors: int | None = parameter(
        None,
        "Neighbours (k)",
        "How many nearest points make a point's density. More makes fewer, larger domains.",
        quantity="count",
        ge=1,
    )

    def at_scale(self, scale: Scale) -> Self:
        """With `n_clusters` given, k stays unset: the fit finds a better one than a scale could."""
        if self.n_clusters:
            return self
        return self.filled(n_clusters=1 if scale.alone else None, n_neighbors=usual_k(scale.count))

    @property
    def charts(self) -> tuple[ChartName, ...]:
        return ("decision graph", "scores")

    def _chosen_for(self, rows: Rows) -> Self:
        return self  # k is chosen by trying, in `_fit`

    def _fit(self, rows: Rows) -> DomainFit:
        cloud, size = rows.cloud, len(rows.points)
        require_points(cloud, self.n_clusters)
        ladder = [self.n_neighbors] if self.n_neighbors else ks_to_try(size, self.n_clusters)
        if self.n_clusters and len(ladder) == 1:
            k = ladder[0]
            groups, domains, graph = self._with_one_k(cloud, min(k, size - 1), self.n_clusters)
        else:
            k, (groups, domains, graph) = self._with_best_k(cloud, ladder)
        return DomainFit(
            labels=cloud.labels(groups),
            method=self.filled(n_neighbors=k),
            density=cloud.to_rows(domains.density),
            domains=cloud.labels(domains.of_point),
            n_neighbors=domains.k,
            decision_graph=graph,
        )

    def _with_one_k(self, cloud: Cloud, k: int, n_clusters: int) -> _Division:
        """Needs the neighbours only for the domains, and so takes the least memory."""
        with stage("Finding neighbours", 0.0, 0.4):
            near = neighbours_without_distances(cloud.tree, min(k, len(cloud) - 1))
        with stage("Merging domains", 0.4, 1.0):
            domains = find_domains(cloud, near, k, n_clusters)
            del near
            return self._divided(cloud, domains)

    def _with_best_k(self, cloud: Cloud, ladder: list[int]) -> tuple[int, _Division]:
        with stage("Finding neighbours", 0.0, 0.4):
            near = nearest_neighbours(cloud.tree, min(ladder[-1], len(cloud) - 1))
        tried, width, most = [], 0.6 / len(ladder), int(cloud.copies.sum()) - 1
        for rung, k in enumerate(ladder):
            with stage("Merging domains", 0.4 + rung * width, 0.4 + (rung + 1) * width):
                domains = find_domains(cloud, near, min(k, most), self.n_clusters or 1)
                tried.append(self._divided(cloud, domains))
            if not self.n_clusters and count_peaks(cloud, near, domains.of_point) == 1:
                tried[-1].groups[:] = 0
            if domains.k < k:  # a larger k would only be lowered again
                break
        best = best_supported([each.groups for each in tried], near)
        return ladder[best], tried[best]

    def _divided(self, cloud: Cloud, domains: Domains) -> _Division:
        groups, graph = self._merge(cloud, domains)
        numbered = np.unique(groups, return_inverse=True)[1].astype(np.int32)
        return _Division(numbered[domains.of_point], domains, graph)

    @abstractmethod
    def _merge(self, cloud: Cloud, domains: Domains) -> tuple[np.ndarray, DecisionGraph]:
        """Each domain's group, and the candidates from which the groups were chosen."""
