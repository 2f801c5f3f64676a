"""QuickShift++ (Jiang, Jang and Kpotufe, 2018)."""

from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.domains import NeighbourMethod
from napari_density.methods.peaks import density_ranks, find_saddles, tree_roots
from napari_density.methods.scale import MIN_CLUSTER_SIZE, drop_small
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import invert
from napari_density.neighbours.nearest import nearest_denser, nearest_neighbours

BETA = parameter(
    0.6, "Depth (β)", "The share by which density may fall within a core. More merges.", gt=0, lt=1
)


class QuickShiftPP(NeighbourMethod):
    """Connected tops of the density are cores, and every other point climbs into one.

    Examples
    --------
    >>> nd.QuickShiftPP(n_neighbors=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "quickshiftpp"
    title: ClassVar[str] = "QuickShift++"
    citation: ClassVar[str] = (
        "Jiang, Jang and Kpotufe (2018). Quickshift++: provably good initializations for "
        "sample-based mean shift."
    )

    beta: float = BETA
    min_cluster_size: int | None = MIN_CLUSTER_SIZE

    def _chosen_for(self, rows: Rows) -> Self:
        """A stray point is a core of its own, which counts only for a caller who chose k."""
        smallest = 1 if self.n_neighbors else min(5, 1 + len(rows.points) // 20)
        return super()._chosen_for(rows).filled(min_cluster_size=smallest)

    def _fit(self, rows: Rows) -> Fit:
        peaks = climb_to_cores(rows.cloud, self.count_neighbours(rows.cloud), self.beta)[0]
        peaks = drop_small(peaks, rows.cloud.weights, chosen(self.min_cluster_size))
        return Fit(labels=rows.cloud.labels(peaks), method=self)


def climb_to_cores(cloud: Cloud, k: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
    """The peak of each point's core, and its radius r. The density is r to the power of -d."""
    with stage("Finding neighbours", 0.0, 0.6):
        held = min(k + 1, cloud.copies.sum()) * cloud.row_weight
        near = nearest_neighbours(cloud.tree, k, cloud.blocks)
        radii = cloud.radii_from(near, held, np.arange(len(cloud)))
    ranks = density_ranks(-radii, cloud.rank)
    a, column = np.nonzero(near.distances <= np.minimum(radii[:, None], radii[near.points]))
    b = near.points[a, column]
    higher, saddle = find_saddles(len(cloud), ranks[a], ranks[b], -np.maximum(radii[a], radii[b]))
    higher, saddle = invert(ranks)[higher[ranks]], -saddle[ranks]
    widest = radii * (1 - beta) ** (-1 / cloud.points.shape[1])  # in each point's own core
    top = tree_roots(np.where(saddle <= widest[higher], higher, np.arange(len(cloud))))
    with stage("Climbing to the cores", 0.6, 1.0):
        parent = nearest_denser(cloud.tree, ranks)[0]
    return tree_roots(np.where((saddle > widest)[top], top, parent)), radii
