"""HDBSCAN with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree
from sklearn import cluster
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils.validation import check_is_fitted

from napari_density.estimators.checks import checked_rows, raise_unsupported, require_euclidean
from napari_density.methods import hdbscan
from napari_density.methods.hdbscan.select import select_clusters
from napari_density.model.errors import InputError
from napari_density.neighbours.disjoint_sets import components

_NOISE, _INFINITE, _MISSING = -1, -2, -3


class HDBSCAN(cluster.HDBSCAN):
    """`sklearn.cluster.HDBSCAN` on our kernels, with `predict`.

    Edges of equal weight are removed together, so that the order of the rows changes nothing.
    scikit-learn removes them one by one, and so labels a few rows at the rims otherwise.

    Parameters
    ----------
    min_cluster_size, min_samples, cluster_selection_epsilon, max_cluster_size
        As in scikit-learn.
    cluster_selection_method, allow_single_cluster, store_centers
        As in scikit-learn.
    metric, metric_params, alpha
        Any distance but the plain Euclidean one is refused.
    algorithm, leaf_size, n_jobs, copy
        Accepted, and without effect. The input is never changed.

    Attributes
    ----------
    labels_, probabilities_, centroids_, medoids_
        As in scikit-learn. A row that holds infinity has the label -2, and one with NaN -3.

    Examples
    --------
    >>> from napari_density.estimators import HDBSCAN
    >>> HDBSCAN(min_cluster_size=3).fit_predict([[0], [1], [2], [10], [11], [12]]).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._validate_params()
        require_euclidean(self.metric, self.metric_params)
        if self.alpha != 1:
            raise_unsupported(f"alpha={self.alpha}")
        X = checked_rows(self, X, ensure_all_finite=False)
        finite = np.isfinite(X).all(axis=1)
        rows, min_samples = X[finite], self.min_samples or self.min_cluster_size
        if len(rows) < max(2, min_samples):
            raise InputError(
                f"min_samples ({min_samples}) must be at most the number of finite samples, of "
                f"which there must be more than one, but n_samples={len(rows)}."
            )
        fit: Any = hdbscan.HDBSCAN(
            min_cluster_size=self.min_cluster_size, min_samples=min_samples, noise_distance=0
        ).fit(rows)
        labels, probabilities, self._reaches = self._selected(fit, rows)
        self._rows, self._finite, self._hierarchy = rows, finite, fit
        self.labels_ = _marking_unusable(X, finite, labels)
        self.probabilities_ = np.where(self.labels_ == _MISSING, np.nan, 0.0)
        self.probabilities_[finite] = probabilities
        if self.store_centers:
            self._store_centres(rows, labels, probabilities)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each new row's nearest fitted row, or -1 where it is too sparse for that.

        A new row joins if its mutual reachability with that row would attach it to the cluster.
        """
        X = checked_rows(self, X, reset=False, ensure_all_finite=False)
        finite = np.isfinite(X).all(axis=1)
        others = max(1, self._hierarchy.method.min_samples - 1)  # the new row counts itself
        distances, near = KDTree(self._rows).query(X[finite], [1, others])
        labels = self.labels_[self._finite][near[:, 0]]
        attached = distances[:, 1] <= np.append(self._reaches, 0)[labels]
        return _marking_unusable(X, finite, np.where(attached, labels, _NOISE))

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """DBSCAN's clusters of core points at this radius, read off the fitted hierarchy."""
        check_is_fitted(self)
        a, b, weight = self._hierarchy.spanning_tree.T
        short = weight < cut_distance
        groups = components(len(self._rows), a[short], b[short])
        large = np.bincount(groups) >= min_cluster_size
        labels = self.labels_.copy()
        labels[self._finite] = np.where(large, np.cumsum(large) - 1, _NOISE)[groups]
        return labels

    def _selected(self, fit: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels, the probabilities, and the longest edge that attaches to each cluster."""
        tree, level, epsilon = fit.tree, fit.level, self.cluster_selection_epsilon
        branches, _ = select_clusters(
            tree,
            fit.branch,
            level,
            self.cluster_selection_method,
            epsilon,
            self.allow_single_cluster,
            self.max_cluster_size or np.inf,
        )
        floors = tree.birth.copy()
        if len(floors):  # a single cluster keeps the rows that last until it splits or ends
            floors[-1] = 1 / epsilon if epsilon else tree.death[-1]
            branches[level < floors[branches]] = _NOISE
        by_first_row = branches[np.sort(np.unique(branches, return_index=True)[1])]
        selected = by_first_row[by_first_row >= 0]
        label_of_branch = np.full(len(floors) + 1, _NOISE, np.intp)
        label_of_branch[selected] = np.arange(len(selected))
        with np.errstate(invalid="ignore"):  # coincident rows last for ever
            probabilities = np.fmin(level / np.append(tree.death, np.inf)[branches], 1.0)
        reaches = np.nextafter(1 / floors[selected], np.inf)
        return label_of_branch[branches], probabilities * (branches >= 0), reaches

    def _store_centres(self, rows: np.ndarray, labels: np.ndarray, strength: np.ndarray) -> None:
        order = np.argsort(labels, kind="stable")
        clusters = np.split(order, np.searchsorted(labels[order], range(labels.max() + 1)))[1:]
        shape = len(clusters), rows.shape[1]
        if self.store_centers in ("centroid", "both"):
            centroids = [np.average(rows[own], axis=0, weights=strength[own]) for own in clusters]
            self.centroids_ = np.reshape(centroids, shape)
        if self.store_centers in ("medoid", "both"):
            self.medoids_ = np.reshape([_medoid(rows[m], strength[m]) for m in clusters], shape)


def _medoid(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = pairwise_distances_chunked(rows, reduce_func=lambda distances, _: distances @ weights)
    return rows[np.concatenate(list(sums)).argmin()]


def _marking_unusable(X: np.ndarray, finite: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The finite rows' labels, among scikit-learn's marks for the other rows."""
    marked = np.where(np.isnan(X).any(axis=1), _MISSING, _INFINITE).astype(np.intp)
    marked[finite] = labels
    return marked
