"""BIRCH (Zhang, Ramakrishnan and Livny, 1996), by scikit-learn."""

from typing import ClassVar, Self

import numpy as np

from napari_density.methods.agnes import refuse_many
from napari_density.methods.base import chosen
from napari_density.methods.cloud import Cloud
from napari_density.methods.fastdec import CountedMethod
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import report
from napari_density.neighbours.arrays import invert

_MOST_HALVINGS = 30  # of the radius, by when rounding decides what a leaf holds


class BIRCH(CountedMethod):
    """Gathers the points in small leaves in one pass, and merges those. It ignores weights.

    Examples
    --------
    >>> nd.BIRCH(n_clusters=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "birch"
    title: ClassVar[str] = "BIRCH"
    citation: ClassVar[str] = (
        "Zhang, Ramakrishnan and Livny (1996). BIRCH: an efficient data clustering method for very "
        "large databases."
    )

    leaf_radius: float | None = parameter(
        None, "Leaf radius", "The most that a leaf's points scatter.", quantity="length", gt=0
    )

    def at_scale(self, scale: Scale) -> Self:
        return self.filled(leaf_radius=scale.radius / 2)

    def _divide(self, cloud: Cloud, count: int) -> np.ndarray:
        from sklearn.cluster import Birch

        centred, in_order = cloud.points - np.median(cloud.points, axis=0), invert(cloud.rank)
        for halvings in range(_MOST_HALVINGS):  # until there are leaves enough
            report(halvings / _MOST_HALVINGS)
            radius = chosen(self.leaf_radius) / 2**halvings
            model = Birch(threshold=radius, n_clusters=None, compute_labels=False)
            leaves = model.fit(centred[in_order.repeat(cloud.copies[in_order])]).subcluster_centers_
            refuse_many(self.title, len(leaves), "leaves", "Raise leaf_radius.")
            if len(leaves) > count:
                model.set_params(n_clusters=count).partial_fit()
            if len(np.unique(groups := model.predict(centred))) == count:
                break
        return groups
