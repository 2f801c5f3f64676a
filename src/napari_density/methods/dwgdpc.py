"""Density peaks over delegations with weighted-Gaussian similarity (Lü, Yang, Yang and Gong).

A delegation is the few points that stand for a domain, from its centre and all around its rim. In
the default merge, delegates link to their nearest only, and the weakest unions are undone. In the
paper's, all delegates link to all others, and density peaks run on the domains' distances.
"""

import math
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.domains import DomainFit, DomainMethod, Domains, usual_k
from napari_density.methods.peaks import DecisionGraph, clearest_gap, density_ranks, split_at_peaks
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.neighbours.arrays import gather, invert, sort_keys
from napari_density.neighbours.disjoint_sets import components, find, unite
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.nearest import Neighbours, nearest_neighbours, neighbour_blocks
from napari_density.neighbours.spanning_tree import spanning_tree
from napari_density.neighbours.threads import run_chunks

_ALL_GO = 4  # from a domain of up to this many

_CLEAR = 300.0  # times the score of a chance union
_STEEPEST = 300.0  # a link's exponent grows only by its logarithm past this, so 1 / W stays finite

MAX_DOMAINS = 4000


class Delegates(NamedTuple):
    """In the order of their domains."""

    points: np.ndarray
    domain: np.ndarray


def choose_delegates(cloud: Cloud, domains: Domains, size: int, dense_share: float) -> Delegates:
    """At most `size` for each domain, `dense_share` of them its densest points."""
    by_rank = invert(domains.ranks)
    keys = gather(domains.of_point, by_rank).astype(np.int64) << 32 | np.arange(len(by_rank))
    members = gather(by_rank, sort_keys(keys, 32) & 0xFFFFFFFF)
    members = np.repeat(members, gather(cloud.copies, members))
    starts = np.append(0, np.cumsum(np.bincount(domains.of_point, cloud.copies))).astype(np.int64)
    goes = np.zeros(len(members), bool)
    dense = round(dense_share * size)
    arguments = (cloud.points, members, starts, dense, size - dense, goes)
    run_chunks(_choose, len(domains.peaks), *arguments, first=16)
    chosen = members[goes]
    return Delegates(gather(cloud.points, chosen), gather(domains.of_point, chosen))


@kernel
def _choose(
    start: int,
    stop: int,
    points: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    dense: int,
    outer: int,
    goes: np.ndarray,
) -> None:
    """`members` lists each domain's rows by falling density."""
    total = np.empty(points.shape[1])
    for domain in range(start, stop):
        first, last = starts[domain], starts[domain + 1]
        size = last - first
        rim = size if size <= _ALL_GO else math.floor(size - (math.sqrt(size) - 2) ** 2)
        all_rim = rim <= outer or size <= _ALL_GO
        for i in range(first, last):
            goes[i] = i - first < dense or (all_rim and i >= last - rim)
        if outer and not all_rim:
            _spread_over_rim(points, members, last - rim, last, outer, goes, total)


@inlined
def _spread_over_rim(
    points: np.ndarray,
    members: np.ndarray,
    first: int,
    last: int,
    wanted: int,
    goes: np.ndarray,
    total: np.ndarray,
) -> None:
    """Take the least dense, then again and again the one farthest from the mean of those taken."""
    for axis in range(len(total)):
        total[axis] = 0.0
    pick = last - 1
    for taken in range(1, wanted + 1):
        goes[pick] = True
        for axis in range(len(total)):
            total[axis] += points[members[pick], axis]
        farthest = -1.0
        for i in range(last - 1, first - 1, -1):
            gap = 0.0
            for axis in range(len(total)):
                gap += (points[members[i], axis] * taken - total[axis]) ** 2
            if gap > farthest and not goes[i]:
                pick, farthest = i, gap


class _Links(NamedTuple):
    """From domain to domain."""

    source: np.ndarray
    target: np.ndarray
    length: np.ndarray


def merge_by_graph(
    delegates: Delegates, cloud: Cloud, domains: Domains, mode: str, n_clusters: int | None
) -> tuple[np.ndarray, DecisionGraph]:
    """Each domain's group."""
    sizes = np.bincount(domains.of_point, cloud.weights)
    with stage("Linking delegates", 0.0, 0.9):
        links, mean_length = _links(delegates, len(sizes), domains.k)
    a, b, distance = _distances(links, mean_length, len(sizes), mode)
    rising = np.argsort(distance, kind="stable")
    smaller_side = _unite_in_turn(a[rising], b[rising], sizes)
    unions, smaller_side = rising[smaller_side > 0], smaller_side[smaller_side > 0]
    best_first = np.argsort(-distance[unions] * smaller_side, kind="stable")
    unions = unions[best_first]
    graph = DecisionGraph(
        np.append(sizes.sum(), smaller_side[best_first]),
        np.append(distance[unions].max(initial=1), distance[unions]),
        "points on the smaller side",
        "distance between the sides",
    )
    # No domain is much smaller than a neighbourhood, and no distance much below 1.
    floor = max(domains.k, 1) * cloud.row_weight
    kept = unions[(n_clusters or clearest_gap(graph.x * graph.y, floor, _CLEAR * floor)) - 1 :]
    return components(len(sizes), a[kept], b[kept]), graph


def _links(delegates: Delegates, count: int, k: int) -> tuple[_Links, float]:
    """The links between different domains, which connect them all, and their mean length."""
    tree = build_tree(delegates.points)
    domain = delegates.domain[tree.order]
    k, crossing, total_length = min(max(k, 1), len(domain) - 1), [], 0.0
    for rows, near in neighbour_blocks(tree, k):
        crossing.append(_crossing_links(near, domain[rows], domain))
        total_length += near.distances.sum()
    links = _Links(*map(np.concatenate, zip(*crossing, strict=True)))
    del crossing, near
    mean_length = float(total_length / max(k * len(domain), 1)) or 1.0

    group = gather(components(count, links.source, links.target), domain)
    if group.any():
        first_of_group = np.empty(count, np.int32)
        first_of_group[group[::-1]] = np.arange(len(group))[::-1]
        no_table = nearest_neighbours(tree, 0)
        a, b, length = spanning_tree(tree, np.zeros(len(group)), no_table, first_of_group[group])
        # A bridge has no direction, so it leaves and enters both of its domains.
        bridges = _Links(domain[np.append(a, b)], domain[np.append(b, a)], np.tile(length, 2))
        links = _Links(*map(np.concatenate, zip(links, bridges, strict=True)))
    return links, mean_length


def _crossing_links(near: Neighbours, own: np.ndarray, domain: np.ndarray) -> _Links:
    target = domain.take(near.points)
    crossing = np.flatnonzero(target != own[:, None])
    source = own.take(crossing // max(target.shape[1], 1))
    return _Links(source, target.take(crossing), near.distances.take(crossing))


def _distances(
    links: _Links, mean_length: float, count: int, mode: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The linked pairs of domains, and 1 / W for each."""
    from scipy.sparse import coo_array

    exponent = links.length / (2 * mean_length)
    steep = exponent > _STEEPEST
    exponent[steep] = _STEEPEST + np.log(exponent[steep] / _STEEPEST)
    end = links.target if mode == "in" else links.source
    shares = np.exp(-exponent) / np.bincount(end)[end]
    a, b = links.source, links.target
    if mode == "out-out":
        a, b = np.minimum(a, b), np.maximum(a, b)
    weights = coo_array((shares, (a, b)), shape=(count, count)).tocsr().tocoo()  # sums each pair
    return weights.row.astype(np.int32), weights.col.astype(np.int32), 1 / weights.data


@kernel
def _unite_in_turn(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The size of the smaller side that each pair joins; 0 where they were joined already."""
    parent, sizes = np.arange(len(sizes)).astype(np.int32), sizes.copy()
    smaller = np.zeros(len(a))
    for pair in range(len(a)):
        one, other = find(parent, a[pair]), find(parent, b[pair])
        if unite(parent, one, other):
            smaller[pair] = min(sizes[one], sizes[other])
            sizes[min(one, other)] = sizes[one] + sizes[other]
    return smaller


def merge_as_published(
    delegates: Delegates, cloud: Cloud, domains: Domains, mode: str, n_clusters: int | None
) -> tuple[np.ndarray, DecisionGraph]:
    """Each domain's group."""
    count = len(domains.peaks)
    if count > MAX_DOMAINS:
        raise InputError(
            f"The published merge compares every pair of domains, and takes at most "
            f"{MAX_DOMAINS:,}; these data have {count:,}. Use merge='graph', or raise n_neighbors."
        )
    distances = domain_distances(delegates, mode)
    density = domain_density(distances)
    ranks = density_ranks(density, cloud.rank[domains.peaks])
    distances[ranks[None, :] >= ranks[:, None]] = np.inf
    parent = distances.argmin(axis=1)
    delta = distances[np.arange(count), parent]
    return split_at_peaks(density, ranks, parent, delta, n_clusters, (density * delta).min() / 2)


def similarities(delegates: Delegates) -> np.ndarray:
    """S(i, j): exp(-d / 2m) summed over two domains' links, m being their mean length."""
    starts = np.append(0, np.cumsum(np.bincount(delegates.domain)))
    matrix = np.zeros((len(starts) - 1, len(starts) - 1))
    run_chunks(_sum_links, len(matrix), delegates.points, starts, matrix, first=1)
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


@kernel
def _sum_links(
    start: int, stop: int, points: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    lengths = np.empty(np.diff(starts).max() ** 2)
    for a in range(start, stop):
        for b in range(a):
            count = 0
            for i in range(starts[a], starts[a + 1]):
                for j in range(starts[b], starts[b + 1]):
                    gap = 0.0
                    for axis in range(points.shape[1]):
                        gap += (points[i, axis] - points[j, axis]) ** 2
                    lengths[count] = np.sqrt(gap)
                    count += 1
            falloff, total = 0.5 * count / max(lengths[:count].sum(), 1e-300), 0.0
            for link in range(count):
                total += np.exp(-falloff * lengths[link])
            out[a, b] = out[b, a] = total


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
        merge = merge_as_published if self.merge == "published" else merge_by_graph
        return merge(delegates, cloud, domains, self.mode, self.n_clusters)
