"""Agglomerative nesting (Kaufman and Rousseeuw, 1990)."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from napari_density.methods.base import ChartName, Method
from napari_density.methods.cloud import Rows
from napari_density.methods.peaks import N_CLUSTERS, require_points
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import report, stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import invert
from napari_density.neighbours.disjoint_sets import components

MAX_POINTS = 10_000
_SCALES = "DWG-DPC also gives a chosen number of clusters, and takes millions."


@dataclass(frozen=True, kw_only=True, eq=False)
class AGNESFit(Fit):
    linkage: np.ndarray
    """The merges in SciPy's form, over the usable rows in lexicographic order."""


class AGNES(Method):
    """Merges the two closest groups until K remain. It uses no density, so weights play no part.

    Examples
    --------
    >>> nd.AGNES(n_clusters=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "agnes"
    title: ClassVar[str] = "AGNES"
    citation: ClassVar[str] = (
        "Kaufman and Rousseeuw (1990). Finding Groups in Data: An Introduction to Cluster Analysis."
    )
    charts: ClassVar[tuple[ChartName, ...]] = ("dendrogram",)

    n_clusters: int | None = N_CLUSTERS
    linkage: Literal["average", "single", "complete", "hausdorff"] = parameter(
        "average",
        "Linkage",
        "The distance between two groups: the mean, least or greatest between their points, "
        "or the farthest that a point of one is from the other.",
    )

    def at_scale(self, scale: Scale) -> Self:
        return self.filled(n_clusters=1 if scale.alone else None)

    def _fit(self, rows: Rows) -> AGNESFit:
        from scipy.cluster.hierarchy import linkage

        size = len(rows.points)
        refuse_many(self.title, size, "points")
        cloud = rows.cloud
        require_points(cloud, self.n_clusters)
        in_order = invert(cloud.rank)
        point_of_leaf = np.repeat(in_order, cloud.copies[in_order])
        with stage("Merging groups", 0.0, 1.0):
            points = cloud.points[point_of_leaf]
            by_hand = self.linkage == "hausdorff" or size == 1
            merges = _hausdorff_linkage(points) if by_hand else linkage(points, self.linkage)
        made = size - (self.n_clusters or _clearest_cut(merges, len(cloud)))
        children = merges[:made, :2].ravel()
        roots = components(2 * size, children, np.repeat(size + np.arange(made), 2))
        groups = np.empty(len(cloud), np.int32)
        groups[point_of_leaf] = roots[:size]
        return AGNESFit(labels=cloud.labels(groups), method=self, linkage=merges)


def refuse_many(title: str, count: int, what: str, way_out: str = _SCALES) -> None:
    if count > MAX_POINTS:
        limit = f"takes at most {MAX_POINTS:,}, not {count:,}"
        raise InputError(f"{title} compares every pair of {what} and {limit}. {way_out}")


def _clearest_cut(merges: np.ndarray, distinct: int) -> int:
    """The number of groups at the last gap in the heights that is half as wide as the widest."""
    heights = np.maximum.accumulate(merges[:, 2])[::-1][: min(distinct - 1, 2 * int(distinct**0.5))]
    gaps = -np.diff(np.log(heights))
    return 2 + int(np.flatnonzero(gaps >= gaps.max() / 2)[-1]) if len(gaps) else distinct


def _hausdorff_linkage(points: np.ndarray) -> np.ndarray:
    """A group goes by its first point."""
    from scipy.spatial.distance import cdist

    size, to_point = len(points), cdist(points, points)  # from each group to each point
    directed = to_point.copy()  # the farthest that a point of one group is from another group
    np.fill_diagonal(directed, np.inf)
    closest, gaps = directed.argmin(axis=1), directed.min(axis=1)
    groups, names, merges = np.arange(size), np.arange(size), np.empty((size - 1, 4))
    for step in range(size - 1):
        report(step / size)
        a, b = sorted([first := gaps.argmin(), closest[first]])
        groups[groups == b], to_point[a] = a, np.minimum(to_point[a], to_point[b])
        merges[step] = *sorted(names[[a, b]]), gaps[first], np.count_nonzero(groups == a)
        names[a], gaps[b], towards = size + step, np.inf, np.zeros(size)
        np.maximum.at(towards, groups, to_point[a])
        live = np.flatnonzero(np.isfinite(gaps))
        directed[live, a], directed[a] = towards[live], np.maximum(directed[a], directed[b])
        is_nearer = np.maximum(towards, directed[a]) < gaps
        for own in live[(is_nearer | (closest == a) | (closest == b) | (groups == a))[live]]:
            apart = np.maximum(directed[own, live], directed[live, own])
            closest[own], gaps[own] = live[apart.argmin()], apart.min()
    return merges
