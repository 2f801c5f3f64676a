"""Density peaks over delegations with weighted-Gaussian similarity (Lü, Yang, Yang and Gong).

In the default merge, links between neighbours weigh by the neighbours that their ends share, and
the most closely linked domains merge first. In the paper's, a few delegates from its centre and all
around its rim stand for each domain, and density peaks run on the distances between those.
"""

import math
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.domains import DomainFit, DomainMethod, Domains, link_peaks, usual_k
from napari_density.methods.links import Links, link_groups, merge_linked, settle_rims, sum_links
from napari_density.methods.peaks import DecisionGraph, clearest_gap, density_ranks, split_at_peaks
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import report, stage
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.nearest import Neighbours
from napari_density.neighbours.threads import map_threads

_ALL_GO = 4  # from a domain of up to this many
_FLOOR, _CLEAR = 10.0, 1500.0  # the score of a chance union over k, and a clear one over that
_STEEPEST = 100.0  # a bridge's exponent grows only by its logarithm past this, so that it stays one
_MOST_PLAIN_AXES = 5  # of position and colour; in more, the domains' rims are ragged

MAX_DOMAINS = 4000


class Delegates(NamedTuple):
    """In the order of their domains."""

    points: np.ndarray
    domain: np.ndarray


def choose_delegates(cloud: Cloud, domains: Domains, size: int, dense_share: float) -> Delegates:
    """At most `size` for each domain, `dense_share` of them its densest points."""
    members = np.lexsort((domains.ranks, domains.of_point))
    members = np.repeat(members, cloud.copies[members])
    dense, chosen = round(dense_share * size), []
    for own in np.split(members, np.flatnonzero(np.diff(domains.of_point[members])) + 1):
        report()
        rim = math.floor(len(own) - (math.sqrt(len(own)) - 2) ** 2)
        goes = np.arange(len(own)) < (dense if len(own) > _ALL_GO else _ALL_GO)
        if not goes.all():
            _spread_over_rim(cloud.points[own[::-1][:rim]], size - dense, goes[::-1][:rim])
        chosen.append(own[goes])
    delegates = np.concatenate(chosen)
    return Delegates(cloud.points[delegates], domains.of_point[delegates])


def _spread_over_rim(points: np.ndarray, wanted: int, goes: np.ndarray) -> None:
    """Take the first point, then again and again the one farthest from the mean of those taken."""
    pick, total = 0, np.zeros(points.shape[1])
    for taken in range(1, min(wanted, len(points)) + 1):
        goes[pick], total = True, total + points[pick]
        pick = int(np.where(goes, -1, ((points * taken - total) ** 2).sum(axis=1)).argmax())


def merge_by_graph(
    cloud: Cloud, near: Neighbours, domains: Domains, n_clusters: int | None
) -> tuple[np.ndarray, DecisionGraph]:
    """Each domain's group. Its volume is the sum of its points' densities."""
    higher, length = link_peaks(cloud, domains)
    # Where all points lie in piles, their neighbours have no distance to compare others with.
    k, falloff = max(domains.k, 1), 0.5 / (domains.mean_length or length.min() / _STEEPEST)
    with stage("Linking domains", 0.0, 0.7):
        links = link_groups(cloud, near, k, domains.of_point, falloff)
    # So that all are connected, each peak has one more link, to its nearest denser one.
    exponent = falloff * np.nan_to_num(length, posinf=0)
    steep = np.minimum(exponent, _STEEPEST) + np.log(np.maximum(exponent / _STEEPEST, 1))
    bridges = Links(np.arange(len(higher)), higher, np.exp(-steep) * cloud.row_weight**2 / (2 * k))
    volumes = np.bincount(domains.of_point, cloud.weights * (domains.density + cloud.row_weight))
    with stage("Merging domains", 0.7, 1.0):
        a, b, smaller, distance = merge_linked(sum_links(*links, bridges), volumes)
    size, per_point = cloud.weights.sum(), volumes.sum() / cloud.weights.sum()
    scores = distance * cloud.row_weight / per_point**2
    x = np.append(size, smaller / per_point)
    y = np.append(scores.max(initial=1), scores) / x
    graph = DecisionGraph(x, y, "points on the smaller side", "distance between the sides")
    floor = _FLOOR * k * cloud.row_weight
    kept = slice((n_clusters or clearest_gap(x * y, floor, _CLEAR * floor)) - 1, None)
    return components(len(volumes), a[kept], b[kept]), graph


def merge_as_published(
    cloud: Cloud, domains: Domains, method: "DWGDPC"
) -> tuple[np.ndarray, DecisionGraph]:
    """Each domain's group."""
    count = len(domains.peaks)
    if count > MAX_DOMAINS:
        raise InputError(
            f"The published merge compares every pair of domains, and takes at most "
            f"{MAX_DOMAINS:,}; these data have {count:,}. Use merge='graph', or raise n_neighbors."
        )
    delegates = choose_delegates(cloud, domains, method.delegation_size, method.dense_share)
    distances = domain_distances(delegates, method.mode)
    density = domain_density(distances)
    ranks = density_ranks(density, cloud.rank[domains.peaks])
    distances[ranks[None, :] >= ranks[:, None]] = np.inf
    parent = distances.argmin(axis=1)
    delta = distances[np.arange(count), parent]
    floor = (density * delta).min() / 2
    return split_at_peaks(density, ranks, parent, delta, method.n_clusters, floor)


def similarities(delegates: Delegates) -> np.ndarray:
    """S(i, j): exp(-d / 2m) summed over two domains' links, m being their mean length."""
    from scipy.spatial.distance import cdist

    sizes = np.bincount(delegates.domain)
    starts, matrix = np.cumsum(sizes) - sizes, np.zeros((len(sizes), len(sizes)))

    def fill(a: int) -> None:
        earlier, own = np.split(delegates.points[: starts[a] + sizes[a]], [starts[a]])
        lengths = cdist(own, earlier)
        means = np.add.reduceat(lengths.sum(axis=0), starts[:a]) / (sizes[a] * sizes[:a])
        terms = np.exp(lengths / np.repeat(-2 * means, sizes[:a]))
        matrix[a, :a] = matrix[:a, a] = np.add.reduceat(terms.sum(axis=0), starts[:a])

    map_threads(fill, range(1, len(sizes)))
    return matrix


def domain_distances(delegates: Delegates, mode: str) -> np.ndarray:
    """1 / W(i, j) + 1 / W(j, i)."""
    sizes = np.bincount(delegates.domain)
    links = sizes * (sizes.sum() - sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Links run both ways, so as many enter a domain as leave it, and "in" equals "out".
        weights = similarities(delegates) / links[:, None]
        inverse = 1 / (weights + weights.T if mode == "out-out" else weights)
    np.fill_diagonal(inverse, 0)
    return inverse + inverse.T


def domain_density(distances: np.ndarray) -> np.ndarray:
    return np.exp(distances / (-2 * (distances.mean() or 1))).sum(axis=1)


class DWGDPC(DomainMethod):
    """Points gather in domains around density peaks, which merge by how closely their rims meet.

    Examples
    --------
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
        "By the links between neighbours (graph), or by delegates as the paper does, which needs "
        "the neighbours tuned.",
    )
    mode: Literal["out-out", "out", "in"] = parameter(
        "out-out",
        "Similarity",
        "The published merge weighs links against those that leave both domains, or just one.",
        advanced=True,
    )
    delegation_size: int = parameter(
        30,
        "Delegation size",
        "The most points that stand for a domain in the published merge.",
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
            dbscan = DBSCAN(eps=self.noise_distance, min_samples=count)
            floor = dbscan.fit(rows.points, rows.weights)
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

    def _merge(
        self, cloud: Cloud, near: Neighbours, domains: Domains
    ) -> tuple[np.ndarray, DecisionGraph]:
        if self.merge == "published":
            return merge_as_published(cloud, domains, self)
        return merge_by_graph(cloud, near, domains, self.n_clusters)

    def _settle(self, cloud: Cloud, nearest: np.ndarray, groups: np.ndarray) -> np.ndarray:
        is_ragged = self.merge == "graph" and cloud.points.shape[1] > _MOST_PLAIN_AXES
        return settle_rims(nearest, groups) if is_ragged else groups
