"""HDBSCAN (Campello, Moulavi and Sander, 2013), and its tree of clusters, by λ = 1 / distance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from napari_density.methods.base import ChartName, Method, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.scale import Scale, rim_scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import report, stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import gather, lexicographic_order
from napari_density.neighbours.balls import at_least
from napari_density.neighbours.disjoint_sets import find, singletons
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.nearest import Neighbours, nearest_neighbours
from napari_density.neighbours.spanning_tree import spanning_tree
from napari_density.neighbours.threads import run_both

_NONE = -1
_EDGES_PER_CALL, _FETCHED_AT_ONCE = 500_000, 256

_CORE_SHARE = 1 / 3  # of a small cluster
_PIXEL_LIMIT = 1.5  # radii
_TABLE_WIDTHS = 6, 24  # wider tables save searches for the spanning tree, but cost more than that


class CondensedTree(NamedTuple):
    """One entry for each candidate cluster. Children come before parents, and the root is last."""

    parent: np.ndarray
    """-1 for the root."""
    birth: np.ndarray
    """The λ at which it splits from its parent; 0 for the root."""
    death: np.ndarray
    """The λ at which it splits or falls apart; infinite for a pile of coincident points."""
    size: np.ndarray
    """Its weight at birth."""
    stability: np.ndarray
    label: np.ndarray
    """Its label if it was selected, else 0."""


class _Sets(NamedTuple):
    """The components so far. Entries other than `parent` and the links hold for roots only."""

    parent: np.ndarray
    weight: np.ndarray
    loose: np.ndarray
    """One of the ring of its points that are in no cluster yet."""
    next_point: np.ndarray
    open: np.ndarray
    """One of the ring of its clusters that have no parent yet."""
    next_cluster: np.ndarray


_Draft = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each cluster's parent and death, and each point's deepest cluster and level, so far."""


def condense(
    cloud: Cloud, core: np.ndarray, edges: tuple[np.ndarray, ...], enough: float
) -> tuple[CondensedTree, np.ndarray, np.ndarray]:
    """The tree, and for each point the deepest cluster that it is in and the λ at which it leaves.

    `edges` are (a, b, weight) by rising weight. If all points weigh less than `enough`, the tree is
    empty and the clusters are -1.
    """
    a, b, distance = edges[0].copy(), edges[1].copy(), edges[2]  # their ends are overwritten
    # Coincident rows join one another at their core distance, which may already make a cluster.
    piles = np.flatnonzero(cloud.weights >= enough).astype(np.int32)
    if len(piles):
        piles = piles[np.argsort(core[piles])]
        places = np.searchsorted(distance, core[piles])
        a, b = np.insert(a, places, piles), np.insert(b, places, piles)
        distance = np.insert(distance, places, core[piles])

    size = len(cloud)
    most = 2 * int(min(size, cloud.weights.sum() / enough)) + 1
    own, node = singletons(size), np.full(size, _NONE, np.int32)
    # A point's entries lie side by side, since the edges lead all over the memory.
    entries = np.rec.fromarrays([cloud.weights, np.zeros(size), own, own, own, node])
    weight, level, roots, loose, next_point, none_open = map(entries.field, range(6))
    sets = _Sets(roots, weight, loose, next_point, none_open, singletons(most))
    parent, death = np.full(most, _NONE, np.int32), np.empty(most)
    edge, count, draft = 0, 0, (parent, death, node, level)
    while edge < len(a):
        report(edge / len(a))
        edge, count = _merge_upwards((a, b, distance), edge, count, enough, sets, draft)
    if count:
        parent, death, node = _sort_canonically(parent[:count], death[:count], node, cloud.rank)
    return _measure(parent[:count], death[:count], node, level, cloud.weights), node, level


@loop
def _merge_upwards(
    edges: tuple[np.ndarray, ...], edge: int, count: int, enough: float, sets: _Sets, draft: _Draft
) -> tuple[int, int]:
    """Add edges from `edge` on, all of one weight before any of their components is judged."""
    a, b, distance = edges
    pause, fetched = min(len(a), edge + _EDGES_PER_CALL), 0
    while edge < pause:
        if edge >= fetched:  # stepping towards the roots has many cache misses under way at once
            fetched = min(len(a), edge + _FETCHED_AT_ONCE)
            for _ in range(3):
                for ahead in range(edge, fetched):
                    a[ahead], b[ahead] = sets.parent[a[ahead]], sets.parent[b[ahead]]
        first = edge
        while edge < len(a) and distance[edge] == distance[first]:
            _join(sets, a[edge], b[edge])
            edge += 1
        for tied in range(first, edge):
            count = _judge(sets, a[tied], 1 / distance[first], enough, count, draft)
    return edge, count


@inlined
def _join(sets: _Sets, a: int, b: int) -> None:
    a, b = find(sets.parent, a), find(sets.parent, b)
    if a != b:
        root, other = min(a, b), max(a, b)
        sets.parent[other] = root
        sets.weight[root] += sets.weight[other]
        sets.loose[root] = _splice(sets.next_point, sets.loose[root], sets.loose[other])
        sets.open[root] = _splice(sets.next_cluster, sets.open[root], sets.open[other])


@inlined
def _splice(following: np.ndarray, one: int, other: int) -> int:
    """Make two rings one, and return a member."""
    if one != _NONE and other != _NONE:
        following[one], following[other] = following[other], following[one]
    return max(one, other)


@inlined
def _judge(sets: _Sets, point: int, here: float, enough: float, count: int, draft: _Draft) -> int:
    """A heavy component carries on its one cluster, or else starts one. Its loose points join."""
    root, (parent, death, node, level) = find(sets.parent, point), draft
    if sets.weight[root] < enough:
        return count
    cluster = child = sets.open[root]
    if child == _NONE or sets.next_cluster[child] != child:
        cluster = sets.open[root] = count
        death[cluster] = here
        count += 1
        while child != _NONE and parent[child] == _NONE:
            parent[child], child = cluster, sets.next_cluster[child]
    loose, sets.loose[root] = sets.loose[root], _NONE
    while loose != _NONE and node[loose] == _NONE:
        node[loose], level[loose], loose = cluster, here, sets.next_point[loose]
    return count


def _sort_canonically(
    parent: np.ndarray, death: np.ndarray, node: np.ndarray, rank: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Renumber the clusters that arise at one level, whose order followed that of tied edges."""
    smallest = np.full(len(parent), len(rank), rank.dtype)
    np.minimum.at(smallest, node, rank)
    _pass_up_least(parent, smallest)
    order = np.lexsort((smallest, -death))
    renumbered = np.append(np.argsort(order), _NONE).astype(np.int32)
    return renumbered[parent[order]], death[order], renumbered[node]


@kernel
def _pass_up_least(parent: np.ndarray, values: np.ndarray) -> None:
    for child in range(len(parent) - 1):
        values[parent[child]] = min(values[parent[child]], values[child])


@kernel
def _measure(
    parent: np.ndarray, death: np.ndarray, node: np.ndarray, level: np.ndarray, weights: np.ndarray
) -> CondensedTree:
    count = len(parent)
    birth, size, stability = np.zeros(count), np.zeros(count), np.zeros(count)
    for child in range(count - 1):
        birth[child] = death[parent[child]]
    for i in range(len(node) if count else 0):
        size[node[i]] += weights[i]
        stability[node[i]] += weights[i] * (level[i] - birth[node[i]])
    for child in range(count - 1):
        size[parent[child]] += size[child]
        stability[parent[child]] += size[child] * (birth[child] - birth[parent[child]])
    return CondensedTree(parent, birth, death, size, stability, np.zeros(count, np.int32))


def select_clusters(
    tree: CondensedTree,
    node: np.ndarray,
    level: np.ndarray,
    selection: str,
    distance: float,
    allow_single: bool,
    largest: float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's selected cluster (-1 for noise), and the strength of its membership.

    The excess of mass passes over clusters that weigh more than `largest`.
    """
    if not len(tree.parent):
        return node, np.zeros(len(node))
    finest = 1 / distance if distance else np.inf
    owner = _owners(tree, selection == "leaf", finest, allow_single, float(largest))
    groups = owner[node]
    root = len(owner) - 1
    if owner[root] == root and distance:
        groups[level < finest] = -1  # the root has no birth that would bound it
    elif root == 0 and not allow_single:
        groups[np.isinf(level)] = root  # a pile of coincident points is a cluster on any view

    highest = np.zeros(len(owner) + 1)
    np.maximum.at(highest, groups, np.where(np.isinf(level), 0, level))
    with np.errstate(divide="ignore", invalid="ignore"):
        return groups, np.where(groups < 0, 0.0, np.minimum(level / highest[groups], 1.0))


@kernel
def _owners(
    tree: CondensedTree, leaves: bool, finest: float, allow_single: bool, largest: float
) -> np.ndarray:
    """For each cluster, the selected one that holds it; -1 where there is none."""
    parent, root = tree.parent, len(tree.parent) - 1
    below = np.full(len(parent), -1.0)  # the best total stability under a cluster; -1 for a leaf
    chosen = np.zeros(len(parent), np.bool_)
    for cluster in range(len(parent)):
        own = tree.stability[cluster]
        chosen[cluster] = below[cluster] < 0 or (not leaves and own >= below[cluster])
        chosen[cluster] &= leaves or tree.size[cluster] <= largest
        if cluster != root:
            best = own if chosen[cluster] else max(below[cluster], 0.0)
            below[parent[cluster]] = max(below[parent[cluster]], 0.0) + best

    owner = np.full(len(parent), -1, np.int32)
    for cluster in range(root, -1, -1):
        splits_too_finely = below[cluster] >= 0 and tree.death[cluster] > finest
        if cluster != root and owner[parent[cluster]] >= 0:
            owner[cluster] = owner[parent[cluster]]
        elif (chosen[cluster] or splits_too_finely) and (cluster != root or allow_single):
            owner[cluster] = cluster
    return owner


@dataclass(frozen=True, kw_only=True, eq=False)
class HDBSCANFit(Fit):
    core_distances: np.ndarray
    strength: np.ndarray
    """Each row's λ on leaving its cluster, over the largest in that cluster; 0 for noise."""
    tree: CondensedTree
    branch: np.ndarray
    """The deepest entry of `tree` that holds each row; -1 where none does."""
    level: np.ndarray
    """The λ at which each row leaves that branch."""
    spanning_tree: np.ndarray
    """The (row, row, weight) of each edge, by rising weight.

    Where weights tie, this is one of the equally light trees, all of which give the same clusters.
    """

    @property
    def outlier_scores(self) -> np.ndarray:
        """GLOSH: 1 less each row's λ over its branch's highest finite one; NaN if it has none."""
        highest = np.append(-self.tree.birth, np.nan)
        with np.errstate(invalid="ignore"):
            np.minimum.at(highest, self.branch, -np.nan_to_num(self.level, posinf=0))
            _pass_up_least(self.tree.parent, highest)
            return np.where(np.isinf(self.level), 0.0, 1 + self.level / highest[self.branch])


class HDBSCAN(Method):
    """Clusters are the stretches that last longest as the density threshold rises.

    Examples
    --------
    >>> nd.HDBSCAN(min_cluster_size=3, min_samples=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "hdbscan"
    title: ClassVar[str] = "HDBSCAN"
    citation: ClassVar[str] = (
        "Campello, Moulavi and Sander (2013). Density-based clustering based on hierarchical "
        "density estimates."
    )
    count_parameter: ClassVar[str] = "min_samples"
    takes_metric: ClassVar[bool] = True
    charts: ClassVar[tuple[ChartName, ...]] = ("condensed tree", "cluster sizes")

    min_cluster_size: int | None = parameter(
        None, "Min cluster size", "Smaller groups are no clusters.", quantity="count", ge=2
    )
    min_samples: int | None = parameter(
        None,
        "Min samples",
        "Density is judged by the radius that holds this many points, the point itself included. "
        "More makes more noise.",
        quantity="count",
        ge=1,
    )
    selection: Literal["eom", "leaf"] | None = parameter(
        None,
        "Selection",
        "Take the most stable clusters (excess of mass), or the finest ones (leaves). Unset, it is "
        "the excess of mass, but leaves for pixels by colour.",
        unset="usual",
        advanced=True,
    )
    selection_distance: float | None = parameter(
        None,
        "No split below",
        "Clusters that are closer than this stay one. Unset, it is 0, but a neighbourhood's "
        "radius for pixels by colour.",
        unset="usual",
        quantity="length",
        advanced=True,
        ge=0,
    )
    allow_single_cluster: bool | None = parameter(
        None, "Allow a single cluster", "Let all the data be one cluster.", advanced=True
    )
    noise_distance: float | None = parameter(
        None,
        "Noise beyond",
        "Edges this long or longer join nothing, so that a cluster does not take in the background "
        "around it. 0 is no limit, and is what an unset one comes to if you give either count.",
        quantity="length",
        advanced=True,
        ge=0,
    )

    def at_scale(self, scale: Scale) -> Self:
        limited = scale.on_background and not (self.min_cluster_size or self.min_samples)
        # The limit leaves a cluster no more than its core points.
        smallest = scale.smallest * (_CORE_SHARE if limited else 1)
        return self.filled(
            min_cluster_size=max(2, round(smallest)),
            min_samples=max(1, round(min(self.min_cluster_size or np.inf, scale.count))),
            selection="eom",
            selection_distance=0.0,
            allow_single_cluster=scale.alone,
            noise_distance=scale.radius if limited else 0.0,
        )

    def at_object_scale(self, scale: Scale) -> Self:
        # With a larger count, the smallest objects would have no density of their own.
        count = min(scale.count, self.min_cluster_size or scale.smallest)
        return self.at_scale(scale._replace(count=count))

    def at_pixel_scale(self, scale: Scale) -> Self:
        """DBSCAN's clusters, each grown until it meets another.

        On a lattice no density is much above the usual, so the excess of mass would take either
        the whole image or the grains of its texture.
        """
        method = self.filled(noise_distance=_PIXEL_LIMIT * scale.radius)
        if not self.min_samples:
            grown = {"selection": "leaf", "selection_distance": scale.radius}
            count = max(1, round(scale.count))
            method = method.filled(min_samples=count, allow_single_cluster=True, **grown)
        return method.at_scale(scale)

    def label_lattice(
        self, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None
    ) -> np.ndarray:
        if weights.sum(dtype=float) < (self.min_samples or 0):
            return np.zeros(weights.shape, np.int32)  # an all but empty frame has no core
        labels = super().label_lattice(weights, spacing, colours)
        if labels.any() or self.allow_single_cluster or colours is not None:
            return labels
        # An image of one object has no split to select clusters at.
        return self.replace(allow_single_cluster=True).label_lattice(weights, spacing, colours)

    def _guess_scale(self, cloud: Cloud) -> Scale:
        return rim_scale(cloud, self.min_samples or self.min_cluster_size)

    def _chosen_for(self, rows: Rows) -> Self:
        filled = super()._chosen_for(rows)
        fewest = min(filled.min_samples or 1, max(1, int(rows.cloud.weights.sum())))
        return self.filled(**{**dict(filled), "min_samples": fewest})

    def _fit(self, rows: Rows) -> HDBSCANFit:
        min_cluster_size = chosen(self.min_cluster_size)
        with stage("Finding neighbours", 0.0, 0.4):
            cloud = rows.cloud
            core, near = _core_distances(cloud, chosen(self.min_samples))
        with stage("Building the spanning tree", 0.4, 0.85):
            a, b, weight = spanning_tree(cloud.tree, core, near, cloud.blocks)
        with stage("Selecting clusters", 0.85, 1.0):
            rising = lexicographic_order(weight[:, None])[0]
            a, b, weight = (gather(column, rising) for column in (a, b, weight))
            limit = self.noise_distance or np.inf
            edges = a, b, np.minimum(weight, limit)
            condensed, between_rows = run_both(
                lambda: condense(cloud, np.minimum(core, limit), edges, at_least(min_cluster_size)),
                lambda: _link_rows(cloud, core, a, b, weight),
            )
            tree, node, level = condensed
            rules = chosen(self.selection), chosen(self.selection_distance)
            groups, strength = select_clusters(*condensed, *rules, bool(self.allow_single_cluster))
            if self.noise_distance:  # a single cluster has no birth that would bound it
                beyond = level <= 1 / limit
                groups[beyond], strength[beyond] = -1, 0.0
            labels, selected = cloud.number(groups)
            tree.label[selected] = np.arange(1, len(selected) + 1)
        return HDBSCANFit(
            labels=cloud.to_rows(labels, 0),
            method=self,
            core_distances=cloud.to_rows(core),
            strength=cloud.to_rows(strength, 0),
            tree=tree,
            branch=cloud.to_rows(node, -1),
            level=cloud.to_rows(level, 0),
            spanning_tree=between_rows,
        )


def _core_distances(cloud: Cloud, min_samples: int) -> tuple[np.ndarray, Neighbours]:
    """The core distances, and the table of neighbours from which most of them are read."""
    total = cloud.weights.sum()
    if total < at_least(min_samples):
        raise InputError(
            f"min_samples is {min_samples}, but the points count only {total:g} in all. "
            "Lower it, or leave it unset."
        )
    needed = min_samples * len(cloud) / total
    narrow, wide = _TABLE_WIDTHS
    width = min(int(max(narrow, needed if needed <= 2 * wide else wide)), len(cloud) - 1)
    near = nearest_neighbours(cloud.tree, width, cloud.blocks)
    return cloud.radii_from(near, min_samples, np.arange(len(cloud))), near


def _link_rows(
    cloud: Cloud, core: np.ndarray, a: np.ndarray, b: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """The spanning tree over rows: coincident ones hang on one of them, at their core distance."""
    rows = np.flatnonzero(cloud.point_of_row >= 0)
    points = cloud.point_of_row[rows]
    row_of_point = np.empty(len(cloud), np.int32)
    row_of_point[points] = rows
    edges = np.array([gather(row_of_point, a), gather(row_of_point, b), weight]).T
    if len(rows) == len(cloud):
        return edges
    twins = np.column_stack([rows, row_of_point[points], core[points]])
    edges = np.vstack([edges, twins[twins[:, 0] != twins[:, 1]]])
    return edges[np.argsort(edges[:, 2])]
