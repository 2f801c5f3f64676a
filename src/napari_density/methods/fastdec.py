"""FastDEC (Yang and others, 2022), and the methods for which it counts the clusters."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import ChartName, Method
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.domains import DomainMethod, Domains, link_peaks
from napari_density.methods.peaks import N_CLUSTERS, DecisionGraph, require_points, split_at_peaks
from napari_density.methods.scale import Scale
from napari_density.model.progress import report, stage
from napari_density.model.results import Fit
from napari_density.neighbours.nearest import Neighbours

_REACH = 1.5  # of the k-th neighbour, in mean distances to the k


class FastDEC(DomainMethod):
    """Points gather in domains around density peaks, and density peaks run on those peaks alone.

    Examples
    --------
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


@dataclass(frozen=True, kw_only=True, eq=False)
class CountedFit(Fit):
    decision_graph: DecisionGraph
    """FastDEC's, from which an unset number of clusters is read."""


class CountedMethod(Method):
    """A method that must be told how many clusters to make. Else density peaks count them."""

    charts: ClassVar[tuple[ChartName, ...]] = FastDEC.charts

    n_clusters: int | None = N_CLUSTERS

    def at_scale(self, scale: Scale) -> Self:
        return self

    def _fit(self, rows: Rows) -> Fit:
        require_points(rows.cloud, self.n_clusters)
        with stage("Counting clusters", 0.0, 0.3):
            peaks = FastDEC()._fit(rows)
        with stage("Clustering", 0.3, 0.95):
            count = self.n_clusters or peaks.n_clusters
            groups = self._divide(rows.cloud, count) if count > 1 else 0 * rows.cloud.rank
        report(1.0)
        labels = rows.cloud.labels(groups)
        return CountedFit(labels=labels, method=self, decision_graph=peaks.decision_graph)

    @abstractmethod
    def _divide(self, cloud: Cloud, count: int) -> np.ndarray:
        """Each point's group, of two or more."""
