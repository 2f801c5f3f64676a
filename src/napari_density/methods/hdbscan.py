"""HDBSCAN (Campello, Moulavi and Sander, 2013)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from napari_density.methods.base import ChartName, Method, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.condensed_tree import CondensedTree, condense, select_clusters
from napari_density.methods.scale import Scale, rim_scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import gather, lexicographic_order
from napari_density.neighbours.balls import at_least, radius_holding
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours, nearest_neighbours
from napari_density.neighbours.spanning_tree import spanning_tree
from napari_density.neighbours.threads import run_both

_CORE_SHARE = 1 / 3  # of a small cluster
_PIXEL_LIMIT = 1.5  # radii
_TABLE_WIDTHS = 6, 24  # wider tables save searches for the spanning tree, but cost more than that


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


class HDBSCAN(Method):
    """Clusters are the stretches that last longest as the density threshold rises.

    Examples
    --------
    >>> import napari_density as nd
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
            a, b, weight = spanning_tree(cloud.tree, core, near)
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
            groups, strength = select_clusters(
                tree,
                node,
                level,
                chosen(self.selection),
                chosen(self.selection_distance),
                bool(self.allow_single_cluster),
            )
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
    near = nearest_neighbours(cloud.tree, width)
    core = _radius_in_table(near, cloud.weights, at_least(min_samples))
    if len(beyond := np.flatnonzero(np.isnan(core))):
        core[beyond] = radius_holding(cloud.tree, cloud.weights, min_samples, beyond)
    return core, near


@kernel
def _radius_in_table(near: Neighbours, weights: np.ndarray, wanted: float) -> np.ndarray:
    """NaN where a point's row holds too little."""
    points, distances = near
    radii = np.empty(len(weights))
    for i in range(len(weights)):
        held, column = weights[i], 0
        while held < wanted and column < points.shape[1]:
            held += weights[points[i, column]]
            column += 1
        radii[i] = np.nan if held < wanted else distances[i, column - 1] if column else 0.0
    return radii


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
