"""QuickDSC (Zheng and others, 2021)."""

from typing import ClassVar

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.domains import NeighbourMethod
from napari_density.methods.fastdec import CountedMethod
from napari_density.methods.peaks import density_ranks, split_at_peaks
from napari_density.methods.quick_shift_pp import BETA, climb_to_cores
from napari_density.neighbours.nearest import nearest_denser_among


class QuickDSC(NeighbourMethod, CountedMethod):
    """The clusters of QuickShift++, merged by running density peaks on their peaks.

    Examples
    --------
    >>> nd.QuickDSC(n_clusters=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "quickdsc"
    title: ClassVar[str] = "QuickDSC"
    citation: ClassVar[str] = (
        "Zheng and others (2021). QuickDSC: clustering by quick density subgraph estimation."
    )

    beta: float = BETA

    def _divide(self, cloud: Cloud, count: int) -> np.ndarray:
        k, peaks = self.count_neighbours(cloud), np.empty(0, int)
        while len(peaks) < count:  # with no neighbours, each point is a core
            of_point, radii = climb_to_cores(cloud, k, self.beta)
            (peaks, core), k = np.unique(of_point, return_inverse=True), k * 7 // 10
        ranks = density_ranks(-radii[peaks], cloud.rank[peaks])
        parent, delta = nearest_denser_among(cloud.points[peaks], ranks)
        density = 1 / np.maximum(radii[peaks], 1e-150)
        return split_at_peaks(density, ranks, parent, delta, count, 0.0)[0][core]
