"""k-means, as the method to beat: it knows no noise, and only clusters that are round."""

import warnings
from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import Rows
from napari_density.methods.peaks import require_points
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import parameter
from napari_density.model.progress import report
from napari_density.model.results import Fit

_MOST_DISTANCES = 500_000_000  # in one step
_SEEDING_DISTANCES = 10_000_000
_DISTANCES_A_CALL = 100_000_000
_MOST_STEPS = 100


class KMeans(Method):
    """scikit-learn's k-means, with the interface of a method. No menu lists it."""

    name: ClassVar[str] = "kmeans"
    title: ClassVar[str] = "k-means"

    n_clusters: int | None = parameter(None, "Clusters (K)", "How many clusters to make.", ge=1)

    def at_scale(self, scale: Scale) -> Self:
        return self

    def _fit(self, rows: Rows) -> Fit:
        from sklearn import cluster
        from sklearn.exceptions import ConvergenceWarning

        cloud, k = rows.cloud, self.n_clusters or 1
        require_points(cloud, k)
        if len(cloud) * k > _MOST_DISTANCES:
            raise InputError(
                f"{k:,} clusters of {len(cloud):,} points would take too long. "
                "Compare on a smaller region."
            )
        few = slice(None, None, max(1, len(cloud) // max(2 * k, _SEEDING_DISTANCES // k)))
        centres, _ = cluster.kmeans_plusplus(
            cloud.points[few], k, sample_weight=cloud.weights[few], random_state=0
        )
        steps = int(np.clip(_DISTANCES_A_CALL // (len(cloud) * k), 1, _MOST_STEPS))
        for done in range(0, _MOST_STEPS, steps):  # in pieces, so that Cancel is heard
            report(done / _MOST_STEPS)
            model = cluster.KMeans(k, init=centres, n_init=1, max_iter=steps)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(cloud.points, sample_weight=cloud.weights)
            if np.allclose(model.cluster_centers_, centres, 0, 1e-4 * cloud.points.std()):
                break
            centres = model.cluster_centers_
        return Fit(labels=cloud.labels(model.labels_), method=self)
