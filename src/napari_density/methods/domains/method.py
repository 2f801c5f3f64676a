"""The base of the methods that gather points in domains around density peaks, then merge them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import ChartName, Method
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.domains.choice_of_k import (
    SURE_MARGIN,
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
from napari_density.methods.valleys import has_valley
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.nearest import nearest_neighbours


@dataclass(frozen=True, kw_only=True, eq=False)
class DomainFit(Fit):
    density: np.ndarray
    """Each row's ρ."""
    domains: np.ndarray
    """Each row's domain, numbered as labels are."""
    n_neighbors: int
    """The k in the end, which is lower than the method's where that gave too few domains."""
    decision_graph: DecisionGraph


class DomainMethod(Method):
    """A method that finds domains and then merges them. No point is noise."""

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
        cloud, size, wanted = rows.cloud, len(rows.points), self.n_clusters or 1
        require_points(cloud, self.n_clusters)
        ladder = [self.n_neighbors] if self.n_neighbors else ks_to_try(size, self.n_clusters)
        with stage("Finding neighbours", 0.0, 0.4):
            near = nearest_neighbours(cloud.tree, min(ladder[-1], len(cloud) - 1))
        fits, margins, width = [], [], 0.6 / len(ladder)
        for rung, k in enumerate(ladder):
            with stage("Merging domains", 0.4 + rung * width, 0.4 + (rung + 1) * width):
                domains = find_domains(cloud, near, min(k, size - 1), wanted)
                groups, graph = self._merge(cloud, domains)
                groups = groups[domains.of_point]
                if not self.n_clusters and not has_valley(cloud, near, domains.of_point):
                    groups[:] = 0
            fits.append(
                DomainFit(
                    labels=cloud.labels(groups),
                    method=self.filled(n_neighbors=k),
                    density=cloud.to_rows(domains.density),
                    domains=cloud.labels(domains.of_point),
                    n_neighbors=domains.k,
                    decision_graph=graph,
                )
            )
            margins.append(graph.margin(wanted))
            # A larger k would only be lowered again, or swallow small clusters that stand out.
            if domains.k < k or margins[0] >= SURE_MARGIN:
                break
        return fits[best_supported([fit.labels for fit in fits], margins)]

    @abstractmethod
    def _merge(self, cloud: Cloud, domains: Domains) -> tuple[np.ndarray, DecisionGraph]:
        """Each domain's group, and the candidates from which the groups were chosen."""
