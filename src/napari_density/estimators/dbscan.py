"""DBSCAN with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn import cluster

from napari_density.estimators.checks import checked_rows, checked_weights, require_euclidean
from napari_density.methods import dbscan
from napari_density.methods.dbscan.on_tree import border_labels
from napari_density.neighbours.arrays import inverted
from napari_density.neighbours.kdtree import build_tree


class DBSCAN(cluster.DBSCAN):
    """`sklearn.cluster.DBSCAN` on our kernels, with the same labels, and with `predict`.

    Parameters
    ----------
    eps, min_samples
        As in scikit-learn.
    metric, metric_params, p
        Any distance but the Euclidean one is refused.
    algorithm, leaf_size, n_jobs
        Accepted, and without effect. `set_threads` sets the number of threads.

    Attributes
    ----------
    labels_, core_sample_indices_, components_
        As in scikit-learn.

    Examples
    --------
    >>> from napari_density.estimators import DBSCAN
    >>> model = DBSCAN(eps=1.5, min_samples=2).fit([[0], [1], [9]])
    >>> model.labels_.tolist(), model.predict([[2], [5]]).tolist()
    ([0, 0, -1], [0, -1])
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored, and no weight may be negative."""
        self._validate_params()
        require_euclidean(self.metric, self.metric_params, self.p)
        X = checked_rows(self, X)
        method = dbscan.DBSCAN(eps=self.eps, min_samples=self.min_samples)
        fit = method.fit_renumbered(X, _by_first_row, checked_weights(sample_weight, len(X)))
        self.labels_ = fit.labels.astype(np.intp) - 1
        self.core_sample_indices_ = np.flatnonzero(fit.core)
        self.components_ = X[self.core_sample_indices_]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster that each new row would be a border point of, or -1."""
        X = checked_rows(self, X, reset=False)
        if not len(self.components_):
            return np.full(len(X), -1, np.intp)
        cores = build_tree(self.components_)
        labels = self.labels_[self.core_sample_indices_[cores.order]].astype(np.int32) + 1
        return border_labels(cores, labels, X.copy(), float(self.eps), False).astype(np.intp) - 1


def _by_first_row(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """scikit-learn numbers the clusters in the order of their first core rows."""
    first = np.full(labels.max(), rows.max(), rows.dtype)
    np.minimum.at(first, labels - 1, rows)
    return inverted(np.argsort(first))[labels - 1] + 1
