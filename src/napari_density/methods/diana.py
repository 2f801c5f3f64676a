"""Divisive analysis (Kaufman and Rousseeuw, 1990)."""

from typing import ClassVar

import numpy as np

from napari_density.methods.agnes import AGNES, refuse_many
from napari_density.methods.cloud import Cloud
from napari_density.methods.fastdec import CountedMethod
from napari_density.model.progress import report


class DIANA(CountedMethod):
    """Splits the widest cluster in two, again and again, until there are K.

    Examples
    --------
    >>> nd.DIANA(n_clusters=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "diana"
    title: ClassVar[str] = "DIANA"
    citation: ClassVar[str] = AGNES.citation

    def _divide(self, cloud: Cloud, count: int) -> np.ndarray:
        from scipy.spatial.distance import cdist, pdist

        refuse_many(self.title, len(cloud), "points")
        groups, widths = np.zeros(len(cloud), int), np.full(count, -1.0)
        for new in range(1, count):
            report(new / count)
            own = np.flatnonzero(groups == (old := widths.argmax()))
            points = cloud.points[own := own[np.argsort(cloud.rank[own])]]
            leaves = _split_off(cdist(points, points), cloud.weights[own], cloud.copies[own])
            groups[own[leaves]] = new
            for part in (old, new):
                widths[part] = pdist(cloud.points[groups == part]).max(initial=-1)
        return groups


def _split_off(distances: np.ndarray, weights: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Whether each point is in the splinter group, which the most remote one starts."""
    leaves, to_splinter = np.zeros(len(weights), bool), 0 * weights
    to_all = np.einsum("ij,j->i", distances, weights)  # BLAS rounds by its number of threads
    for _ in range(len(weights) - 1):
        others = np.maximum(weights @ ~leaves - weights / copies, (weights / copies).min())
        gain = (to_all - to_splinter) / others - to_splinter / (weights @ leaves or 1)
        if gain[mover := np.where(leaves, -np.inf, gain).argmax()] <= 0 and leaves.any():
            break
        leaves[mover], to_splinter = True, to_splinter + weights[mover] * distances[mover]
    return leaves
