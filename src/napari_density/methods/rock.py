"""ROCK (Guha, Rastogi and Shim, 2000)."""

from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import chosen
from napari_density.methods.cloud import Cloud
from napari_density.methods.dbscan import EPS
from napari_density.methods.fastdec import CountedMethod
from napari_density.methods.links import Links, merge_linked, sum_links
from napari_density.methods.scale import Scale
from napari_density.model.memory import require_memory
from napari_density.neighbours.balls import count_within
from napari_density.neighbours.disjoint_sets import components

_BYTES_A_LINK = 100
_OUTLYING = 0.1  # of the mean cluster: a lighter group that nothing links to others is noise


class ROCK(CountedMethod):
    """Merges the groups whose points have the most neighbours in common, for their sizes.

    Examples
    --------
    >>> nd.ROCK(n_clusters=2, eps=1.5).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "rock"
    title: ClassVar[str] = "ROCK"
    citation: ClassVar[str] = (
        "Guha, Rastogi and Shim (2000). ROCK: a robust clustering algorithm for categorical "
        "attributes."
    )

    eps: float | None = EPS

    def at_scale(self, scale: Scale) -> Self:
        return self.filled(eps=scale.radius)

    def _divide(self, cloud: Cloud, count: int) -> np.ndarray:
        from scipy.sparse import csr_array
        from scipy.spatial import KDTree

        eps, weights, tree = chosen(self.eps), cloud.weights, KDTree(cloud.points)
        most = int(count_within(cloud.points, 2 * eps).sum())
        require_memory(most * _BYTES_A_LINK, f"ROCK, with {most:,} links,", "Lower eps.")
        pairs = tree.sparse_distance_matrix(tree, eps, output_type="ndarray")
        i, j = pairs["i"], pairs["j"]
        near = csr_array((weights[i] * np.sqrt(weights[j]), (i, j)))
        common = (near @ near.T).tocoo()
        a, b, *_ = merge_linked(sum_links(Links(common.row, common.col, common.data)), weights)
        island = components(len(cloud), a, b)
        held = np.bincount(island, weights)
        large = int(np.sum(held >= _OUTLYING * weights.sum() / count))
        is_kept = np.isin(island, np.argsort(-held, kind="stable")[: np.clip(large, 1, count)])
        made = np.flatnonzero(is_kept[a])[max(0, count - max(large, 1)) :]
        return np.where(is_kept, components(len(cloud), a[made], b[made]), -1)
