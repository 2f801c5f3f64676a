"""Domains, which DWG-DPC and FastDEC merge: trees in which each point follows a denser neighbour.

A small number of neighbours k follows thin and small clusters, and a large one tells overlapping
ones apart. So where the number of clusters is known, several are tried. They vote for the answers
that resemble their own, and an answer has the more say the fewer links between neighbours it cuts.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from napari_density.methods.base import ChartName, Method, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.peaks import (
    N_CLUSTERS,
    DecisionGraph,
    count_peaks,
    density_ranks,
    require_points,
    tree_roots,
)
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import report, stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import gather
from napari_density.neighbours.balls import UNWEIGHTED
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours, nearest_denser_among, nearest_neighbours
from napari_density.neighbours.threads import run_chunks

_SHRINK = 0.7  # of k, while there are fewer domains than clusters

LINK_COUNTS = 5, 10, 20, 40
"""The neighbourhoods at which a division of the points is judged."""
_FEWEST_TRIED, _FEWEST, _USUAL, _MOST_USUAL = 5, 10, 20, 50
_OF_A_CLUSTER = 0.6  # the largest k to try, as a share of the mean cluster
_TRIED_ENTRIES = 1_500_000  # the largest n × k to try
_RUNGS_PER_DOUBLING = 4
_CLEAN_CUT = 1e-3  # of a cluster's links; cutting still fewer is no better
_NEIGHBOURS = parameter(
    None,
    "Neighbours (k)",
    "How many nearest points make a point's density. More makes fewer, larger domains.",
    quantity="count",
    ge=1,
)


class Domains(NamedTuple):
    of_point: np.ndarray
    peaks: np.ndarray
    """The densest point of each domain."""
    density: np.ndarray
    ranks: np.ndarray
    """Of the points, by falling density."""
    k: int
    """The number of neighbours in the end."""
    mean_length: float
    """μ, the mean distance to them."""


def find_domains(cloud: Cloud, near: Neighbours, k: int, at_least: int) -> Domains:
    """Lower k until there are `at_least` domains, which must not exceed the distinct points."""
    size = len(cloud)
    while True:
        report()
        density, parent = np.empty(size), np.empty(size, np.int32)
        arguments = near, cloud.copies, k
        run_chunks(_sum_terms, size, *arguments, UNWEIGHTED, 0.0, density, first=4096)
        mean = (density * cloud.copies).sum() / max(1, k * cloud.copies.sum())
        falloff, row_weights = 0.5 / mean if mean else 0.0, cloud.weights / cloud.copies
        run_chunks(_sum_terms, size, *arguments, row_weights, falloff, density, first=4096)
        ranks = density_ranks(density, cloud.rank)
        run_chunks(_find_parents, size, near, cloud.copies, k, ranks, parent, first=4096)
        is_peak = parent == np.arange(size)
        if np.count_nonzero(is_peak) >= at_least:
            of_point = gather(np.cumsum(is_peak, dtype=np.int32) - 1, tree_roots(parent))
            return Domains(of_point, np.flatnonzero(is_peak), density, ranks, k, mean)
        k = int(_SHRINK * k)


# In both kernels, a point's k nearest others are its own copies first, and then as many
# copies of each neighbour as there is room for.


@kernel
def _sum_terms(
    start: int,
    stop: int,
    near: Neighbours,
    copies: np.ndarray,
    k: int,
    row_weights: np.ndarray,
    falloff: float,
    sums: np.ndarray,
) -> None:
    """The density of each point; or with no weights, the sum of its neighbours' distances."""
    points, is_density = near.points, len(row_weights) > 0
    for i in range(start, stop):
        twins = min(k, copies[i] - 1)
        # A weight above 1 stands for coincident others, whose terms are exp(0).
        total = twins * row_weights[i] + max(row_weights[i] - 1, 0.0) if is_density else 0.0
        room = k - twins
        for column in range(min(k, points.shape[1])):
            j, length = points[i, column], near.distances[i, column]
            taken = min(room, copies[j])
            room -= taken
            total += taken * (row_weights[j] * np.exp(-falloff * length) if is_density else length)
        sums[i] = total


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
        for column in range(min(k, points.shape[1])):
            j = points[i, column]
            if room <= 0:
                break
            if ranks[j] < ranks[i]:
                parent[i] = j
                break
            room -= copies[j]


def link_peaks(cloud: Cloud, domains: Domains) -> tuple[np.ndarray, np.ndarray]:
    """For each domain, the one with the nearest denser peak, and the distance to that peak."""
    return nearest_denser_among(cloud.points[domains.peaks], domains.ranks[domains.peaks])


def usual_k(count: float) -> int:
    """The k for neighbourhoods that hold about `count` points."""
    return round(min(max(count, _FEWEST), _MOST_USUAL))


def ks_to_try(size: int, n_clusters: int | None) -> list[int]:
    """In rising order."""
    if not n_clusters or size * _USUAL > _TRIED_ENTRIES:
        return [max(1, min(_USUAL, size // 4))]
    most = max(1, min(int(size / n_clusters * _OF_A_CLUSTER), _TRIED_ENTRIES // size))
    fewest = min(_FEWEST_TRIED, most)
    rungs = round(_RUNGS_PER_DOUBLING * math.log2(most / fewest)) + 1
    return sorted({round(k) for k in np.geomspace(fewest, most, rungs)})


def link_weights(near: Neighbours, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `count` nearest, and the weights of its links, which fall with their length."""
    lengths = near.distances[:, :count]
    return near.points[:, :count], np.exp(lengths / -(lengths.mean() or 1))


def vote(answers: list[np.ndarray], near: Neighbours) -> int:
    """Which division of the points, each numbered from 0, wins the vote."""
    if len(answers) == 1 or not near.points.size:
        return 0
    links = [link_weights(near, count) for count in LINK_COUNTS]
    cuts = np.array([[_cut_share(groups, *each) for each in links] for groups in answers])
    together = np.zeros((len(answers), len(answers)))
    for a, b in zip(*np.triu_indices(len(answers)), strict=True):
        together[a, b] = together[b, a] = _pairs_together(answers[a], answers[b])
    own = np.diag(together)
    # Splitting off a few outliers cuts few links too, so uneven answers have less say.
    say = np.exp(-np.log(cuts + _CLEAN_CUT).mean(axis=1)) / own**2
    jaccard = together / (np.add.outer(own, own) - together)
    return int(np.argmax(jaccard**2 @ say))


def _cut_share(groups: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> float:
    """The mean share of a group's links that leave it: the normalised cut of Shi and Malik."""
    leaving = np.bincount(groups, (weights * (groups[ends] != groups[:, None])).sum(axis=1))
    total = np.bincount(groups, weights.sum(axis=1))
    return float(np.divide(leaving, total, out=np.ones(len(total)), where=total > 0).mean())


def _pairs_together(a: np.ndarray, b: np.ndarray) -> float:
    """How many ordered pairs of points share a group in both divisions."""
    return float((np.unique(a.astype(np.int64) << 32 | b, return_counts=True)[1] ** 2).sum())


@dataclass(frozen=True, kw_only=True, eq=False)
class DomainFit(Fit):
    density: np.ndarray
    """Each row's ρ."""
    domains: np.ndarray
    """Each row's domain, numbered as labels are."""
    n_neighbors: int
    """The k in the end, which is lower than the method's where that gave too few domains."""
    decision_graph: DecisionGraph


class NeighbourMethod(Method):
    """A method whose only scale is a number of neighbours."""

    count_parameter: ClassVar[str] = "n_neighbors"

    n_neighbors: int | None = _NEIGHBOURS

    def at_scale(self, scale: Scale) -> Self:
        return self.filled(n_neighbors=usual_k(scale.count))

    def _chosen_for(self, rows: Rows) -> Self:
        return self.filled(n_neighbors=ks_to_try(len(rows.points), None)[0])

    def count_neighbours(self, cloud: Cloud) -> int:
        return min(chosen(self.n_neighbors), len(cloud) - 1)


class DomainMethod(Method):
    """A method that finds domains and then merges them."""

    count_parameter: ClassVar[str] = "n_neighbors"
    charts: ClassVar[tuple[ChartName, ...]] = ("decision graph", "scores")

    n_clusters: int | None = N_CLUSTERS
    n_neighbors: int | None = _NEIGHBOURS

    def at_scale(self, scale: Scale) -> Self:
        """With `n_clusters` given, k stays unset: the fit finds a better one than a scale could."""
        if self.n_clusters:
            return self
        return self.filled(n_clusters=1 if scale.alone else None, n_neighbors=usual_k(scale.count))

    def _chosen_for(self, rows: Rows) -> Self:
        return self  # k is chosen by trying, in `_fit`

    def _fit(self, rows: Rows) -> DomainFit:
        cloud, size = rows.cloud, len(rows.points)
        require_points(cloud, self.n_clusters)
        ladder = [self.n_neighbors] if self.n_neighbors else ks_to_try(size, self.n_clusters)
        with stage("Finding neighbours", 0.0, 0.4):
            near = nearest_neighbours(cloud.tree, min(ladder[-1], len(cloud) - 1))
        answers, details, width = [], [], 0.6 / len(ladder)
        for rung, k in enumerate(ladder):
            with stage("Merging domains", 0.4 + rung * width, 0.4 + (rung + 1) * width):
                domains = find_domains(cloud, near, min(k, size - 1), self.n_clusters or 1)
                groups, graph = self._merge(cloud, near, domains)
            if not self.n_clusters and count_peaks(cloud, near, domains.of_point) == 1:
                groups[:] = 0
            answers.append(np.unique(groups, return_inverse=True)[1][domains.of_point])
            details.append((domains, graph))
            if domains.k < k:  # a larger k would only be lowered again
                break
        domains, graph = details[best := vote(answers, near)]
        return DomainFit(
            labels=cloud.labels(self._settle(cloud, near.points[:, : ladder[best]], answers[best])),
            method=self.filled(n_neighbors=ladder[best]),
            density=cloud.to_rows(domains.density),
            domains=cloud.labels(domains.of_point),
            n_neighbors=domains.k,
            decision_graph=graph,
        )

    @abstractmethod
    def _merge(
        self, cloud: Cloud, near: Neighbours, domains: Domains
    ) -> tuple[np.ndarray, DecisionGraph]:
        """Each domain's group, and the candidates from which the groups were chosen."""

    def _settle(self, cloud: Cloud, nearest: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The points' final groups, where they need not follow the domains."""
        return groups
