"""Agglomerative nesting (Kaufman and Rousseeuw, 1990)."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from napari_density.methods.base import ChartName, Method
from napari_density.methods.cloud import Rows
from napari_density.methods.peaks import N_CLUSTERS, require_points
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import invert
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_in_order

MAX_POINTS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class AGNESFit(Fit):
    linkage: np.ndarray
    """The merges in SciPy's form, over the usable rows in lexicographic order."""


class _Groups(NamedTuple):
    """The state of the Hausdorff linkage. A group goes by its first point."""

    of_point: np.ndarray
    names: np.ndarray
    """As SciPy numbers them."""
    to_point: np.ndarray
    """From each group to each point."""
    directed: np.ndarray
    """The farthest that a point of one group is from another group."""
    closest: np.ndarray
    """Among the later groups."""
    gap: np.ndarray
    """To the closest; -1 where that is unknown."""


class AGNES(Method):
    """Merges the two closest groups until K remain. It uses no density, so weights play no part.

    Examples
    --------
    >>> import napari_density as nd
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
        if size > MAX_POINTS:
            raise InputError(
                f"AGNES compares every pair of points and takes at most {MAX_POINTS:,}, not "
                f"{size:,}. DWG-DPC also gives a chosen number of clusters, and takes millions."
            )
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


def _clearest_cut(merges: np.ndarray, distinct: int) -> int:
    """The number of groups at the last gap in the heights that is half as wide as the widest."""
    heights = np.maximum.accumulate(merges[:, 2])[::-1][: min(distinct - 1, 2 * int(distinct**0.5))]
    gaps = -np.diff(np.log(heights))
    return 2 + int(np.flatnonzero(gaps >= gaps.max() / 2)[-1]) if len(gaps) else distinct


def _hausdorff_linkage(points: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    size = len(points)
    to_point = cdist(points, points)
    groups = _Groups(
        of_point=np.arange(size),
        names=np.arange(size),
        to_point=to_point,
        directed=to_point.copy(),
        closest=np.zeros(size, np.int64),
        gap=np.full(size, -1.0),
    )
    merges = np.empty((size - 1, 4))
    run_in_order(_merge_closest, size - 1, groups, merges, first=1)
    return merges


@kernel
def _merge_closest(start: int, stop: int, groups: _Groups, merges: np.ndarray) -> None:
    of_point, names, to_point, directed, closest, gap = groups
    size = len(of_point)
    for step in range(start, stop):
        a = _closest_pair(groups)
        b, members = closest[a], 0
        for g in range(size):
            directed[a, g], directed[g, a] = max(directed[a, g], directed[b, g]), 0.0
        for p in range(size):
            g = of_point[p] = a if of_point[p] == b else of_point[p]
            to_point[a, p] = min(to_point[a, p], to_point[b, p])
            directed[g, a] = max(directed[g, a], to_point[a, p])
            members += g == a
        merges[step, 0], merges[step, 1] = min(names[a], names[b]), max(names[a], names[b])
        merges[step, 2], merges[step, 3], names[a] = gap[a], members, size + step
        for g in range(size):
            nearer = g < a and max(directed[g, a], directed[a, g]) <= gap[g]
            if nearer or closest[g] == a or closest[g] == b:
                gap[g] = -1.0


@kernel
def _closest_pair(groups: _Groups) -> int:
    """The first group of the closest pair. Looks again for the groups whose `gap` is unknown."""
    of_point, _, _, directed, closest, gap = groups
    best = 0
    for g in range(len(gap)):
        if of_point[g] != g:
            continue
        if gap[g] < 0:
            gap[g] = np.inf
            for other in range(g + 1, len(gap)):
                if of_point[other] == other and directed[g, other] < gap[g]:
                    distance = max(directed[g, other], directed[other, g])
                    if distance < gap[g]:
                        closest[g], gap[g] = other, distance
        if gap[g] < gap[best]:
            best = g
    return best
