"""Medoidshift (Sheikh, Khan and Kanade, 2007)."""

import math
from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import KernelMethod, chosen
from napari_density.methods.cloud import Rows
from napari_density.methods.mean_shift import merge_ends
from napari_density.methods.peaks import tree_roots
from napari_density.methods.scale import MIN_CLUSTER_SIZE, Scale, drop_small
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.density import kernel_density, slope_at
from napari_density.neighbours.kdtree import build_tree


class MedoidShift(KernelMethod):
    """Mean shift in steps from point to point, repeated on the points where the paths end.

    Examples
    --------
    >>> nd.MedoidShift(bandwidth=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "medoidshift"
    title: ClassVar[str] = "Medoidshift"
    citation: ClassVar[str] = "Sheikh, Khan and Kanade (2007). Mode-seeking by medoidshifts."

    min_cluster_size: int | None = MIN_CLUSTER_SIZE
    merge_tolerance: float | None = parameter(
        None,
        "Merge roots within",
        "Roots this many bandwidths from a denser one join it. Unset, 1; with a bandwidth set, 0.",
        unit="widths",
        advanced=True,
        ge=0,
    )

    def at_scale(self, scale: Scale) -> Self:
        # A step shorter than the spacing is none, so the kernel is wider than mean shift's.
        return self.filled(
            bandwidth=0.7 * scale.radius,
            merge_tolerance=0 if self.bandwidth else 1,
            min_cluster_size=max(1, math.floor(scale.smallest)),
        )

    def _fit(self, rows: Rows) -> Fit:
        from scipy.spatial import KDTree

        cloud, bandwidth, done = rows.cloud, chosen(self.bandwidth), 0.0
        groups, before = np.arange(len(cloud)), np.empty(0, int)
        while not np.array_equal(groups, before):
            roots, weights = np.unique(groups), np.bincount(groups, cloud.weights)
            roots = roots[(tree := build_tree(cloud.points[roots])).order]
            with stage("Shifting", done, done := 0.9 + done / 10):
                density = kernel_density(tree, weights[roots], bandwidth, flat=False)
                slope = slope_at(density, tree.points)
            step = KDTree(tree.points).query(tree.points + slope.shift)[1]
            # Every step is uphill, but rounding could close a loop.
            step = np.where(slope.value[step] > slope.value, step, np.arange(len(roots)))
            moved = np.empty(len(cloud), int)
            moved[roots] = roots[tree_roots(step)]
            before, groups = groups, moved[groups]
        moved[roots] = merge_ends(
            tree.points, slope.value, chosen(self.merge_tolerance) * bandwidth
        )[0]
        groups = drop_small(moved[groups], cloud.weights, chosen(self.min_cluster_size))
        return Fit(labels=cloud.labels(groups), method=self)
