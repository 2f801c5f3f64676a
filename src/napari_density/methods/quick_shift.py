"""Quick shift (Vedaldi and Soatto, 2008)."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import ChartName, KernelMethod, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.peaks import DecisionGraph, density_ranks, tree_roots
from napari_density.methods.scale import (
    MIN_CLUSTER_SIZE,
    Scale,
    density_at_points,
    drop_small,
    smooth_scale,
)
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.nearest import nearest_denser

_REACH = 2.0  # bandwidths; two Gaussians closer than this have one peak


@dataclass(frozen=True, kw_only=True, eq=False)
class QuickShiftFit(Fit):
    density: np.ndarray
    decision_graph: DecisionGraph
    """The points by falling distance to a denser one. Those beyond `max_distance` are roots."""


class QuickShift(KernelMethod):
    """Each point links to the nearest denser one within reach, and the trees are the clusters.

    Examples
    --------
    >>> nd.QuickShift(bandwidth=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "quickshift"
    title: ClassVar[str] = "Quick shift"
    citation: ClassVar[str] = (
        "Vedaldi and Soatto (2008). Quick shift and kernel methods for mode seeking."
    )
    is_global: ClassVar[bool] = False
    charts: ClassVar[tuple[ChartName, ...]] = ("link lengths",)

    max_distance: float | None = parameter(
        None, "Longest link (τ)", "No link is longer. Larger merges more.", quantity="length", gt=0
    )
    min_cluster_size: int | None = MIN_CLUSTER_SIZE

    def at_scale(self, scale: Scale) -> Self:
        bandwidth = self.bandwidth or (self.max_distance or scale.radius) / _REACH
        return self.filled(
            bandwidth=bandwidth,
            max_distance=_REACH * bandwidth,
            min_cluster_size=max(1, math.floor(scale.smallest)),
        )

    def _guess_scale(self, cloud: Cloud) -> Scale:
        return smooth_scale(cloud, self.bandwidth or self.max_distance)

    def _fit(self, rows: Rows) -> QuickShiftFit:
        max_distance = chosen(self.max_distance)
        with stage("Measuring density", 0.0, 0.7):
            cloud = rows.cloud
            density = density_at_points(cloud, chosen(self.bandwidth))
        with stage("Linking points", 0.7, 1.0):
            parent, delta = nearest_denser(cloud.tree, density_ranks(density, cloud.rank))
            roots = tree_roots(np.where(delta <= max_distance, parent, np.arange(len(cloud))))
        farthest_first = np.argsort(-delta)
        delta[farthest_first[0]] = delta[farthest_first[1:]].max(initial=max_distance)
        return QuickShiftFit(
            labels=cloud.labels(drop_small(roots, cloud.weights, chosen(self.min_cluster_size))),
            method=self,
            density=cloud.to_rows(density),
            decision_graph=DecisionGraph(density[farthest_first], delta[farthest_first]),
        )
