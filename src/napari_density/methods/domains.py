"""Domains: the trees in which each point follows the nearest denser one of its k neighbours."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.peaks import (
    DecisionGraph,
    density_ranks,
    n_clusters_parameter,
    require_points,
    tree_roots,
)
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import report, stage
from napari_density.model.results import Fit
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours, nearest_neighbours
from napari_density.neighbours.threads import run_chunks

_SHRINK = 0.7  # of k, while there are fewer domains than clusters
_USUAL_NEIGHBOURS = 10, 50


class Domains(NamedTuple):
    of_point: np.ndarray
    peaks: np.ndarray
    """The densest point of each domain."""
    density: np.ndarray
    ranks: np.ndarray
    """Of the points, by falling density."""
    k: int
    """The number of neighbours in the end."""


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
        return self.filled(n_neighbors=round(np.clip(scale.count, *_USUAL_NEIGHBOURS)))

    def _chosen_for(self, rows: Rows) -> Self:
        size = len(rows.points)
        return self.filled(n_neighbors=max(1, min(20, size // 4)))

    def _fit(self, rows: Rows) -> DomainFit:
        assert self.n_neighbors
        with stage("Finding domains", 0.0, 0.6):
            cloud = rows.cloud
            require_points(cloud, self.n_clusters)
            k = min(self.n_neighbors, len(rows.points) - 1)
            domains = find_domains(cloud, k, self.n_clusters or 1)
        with stage("Merging domains", 0.6, 1.0):
            groups, graph = self._merge(cloud, domains)
        return DomainFit(
            labels=cloud.labels(groups[domains.of_point]),
            method=self,
            density=cloud.to_rows(domains.density),
            domains=cloud.labels(domains.of_point),
            n_neighbors=domains.k,
            decision_graph=graph,
        )

    @abstractmethod
    def _merge(self, cloud: Cloud, domains: Domains) -> tuple[np.ndarray, DecisionGraph]:
        """Each domain's group, and the candidates from which the groups were chosen."""


def find_domains(cloud: Cloud, k: int, at_least: int) -> Domains:
    """Lower k until there are `at_least` domains, which must not exceed the distinct points."""
    near = nearest_neighbours(cloud.tree, min(k, len(cloud) - 1))
    size = len(cloud)
    while True:
        report()
        lengths, density, parent = np.empty(size), np.empty(size), np.empty(size, np.int32)
        run_chunks(_sum_lengths, size, near, cloud.copies, k, lengths, first=4096)
        mean = lengths.sum() / max(1, k * cloud.copies.sum())
        falloff = 0.5 / mean if mean else 0.0
        arguments = (near, cloud.copies, k, cloud.weights / cloud.copies, falloff, density)
        run_chunks(_sum_terms, size, *arguments, first=4096)
        ranks = density_ranks(density, cloud.rank)
        run_chunks(_find_parents, size, near, cloud.copies, k, ranks, parent, first=4096)
        is_peak = parent == np.arange(size)
        if np.count_nonzero(is_peak) >= at_least:
            of_point = (np.cumsum(is_peak, dtype=np.int32) - 1)[tree_roots(parent)]
            return Domains(of_point, np.flatnonzero(is_peak), density, ranks, k)
        k = int(_SHRINK * k)


# In all three kernels, a point's k nearest others are its own copies first, and then as many
# copies of each neighbour as there is room for.


@kernel
def _sum_lengths(
    start: int, stop: int, near: Neighbours, copies: np.ndarray, k: int, lengths: np.ndarray
) -> None:
    points, distances = near
    for i in range(start, stop):
        room, total = max(0, k - (copies[i] - 1)), 0.0
        for column in range(points.shape[1]):
            taken = min(room, copies[points[i, column]])
            room, total = room - taken, total + taken * distances[i, column]
        lengths[i] = total * copies[i]


@kernel
def _sum_terms(
    start: int,
    stop: int,
    near: Neighbours,
    copies: np.ndarray,
    k: int,
    row_weights: np.ndarray,
    falloff: float,
    density: np.ndarray,
) -> None:
    points, distances = near
    for i in range(start, stop):
        twins = min(k, copies[i] - 1)
        # A weight above 1 stands for coincident others, whose terms are exp(0).
        room, total = k - twins, twins * row_weights[i] + max(row_weights[i] - 1, 0.0)
        for column in range(points.shape[1]):
            j = points[i, column]
            taken = min(room, copies[j])
            room -= taken
            total += taken * row_weights[j] * np.exp(-falloff * distances[i, column])
        density[i] = total


@kernel
def _find_parents(
    start: int,
    stop: int,
    near: Neighbours,
    copies: np.ndarray,
    k: int,
    ranks: np.ndarray,
    parent: np.ndarray,
) -> None:
    points = near.points
    for i in range(start, stop):
        parent[i], room = i, k - (copies[i] - 1)
        for column in range(points.shape[1]):
            j = points[i, column]
            if room <= 0:
                break
            if ranks[j] < ranks[i]:
                parent[i] = j
                break
            room -= copies[j]
