"""The methods as scikit-learn estimators, for pipelines, grid searches and existing scripts."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.spatial import KDTree
from sklearn import cluster
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import VALID_METRICS, NearestNeighbors
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from napari_density.methods import dbscan, dwgdpc, hdbscan
from napari_density.methods.cloud import by_metric, usable_rows
from napari_density.methods.dbscan.on_points import Rules, border_labels
from napari_density.methods.hdbscan import select_clusters
from napari_density.methods.mean_shift import STOP_TOLERANCE, merge_ends
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.neighbours.arrays import invert
from napari_density.neighbours.balls import UNWEIGHTED
from napari_density.neighbours.blocks import FAR
from napari_density.neighbours.density import Density, kernel_density, slope_at
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.grid import first_in_cell
from napari_density.neighbours.kdtree import build_tree

_BYTES_A_VALUE = 8 * 5  # the dense array, and the tree's copies of it
_NOISE, _INFINITE, _MISSING = -1, -2, -3
_ROUNDING = 1e-9  # bandwidths; seeds that see the same rows land this close, and go on as one
# Here and below, a message starts as scikit-learn's does, since scripts and filters match it.
_TWO_POWERS = (
    "Parameter p is found in metric_params. The corresponding parameter from __init__ is ignored."
)
_COPY_UNSET = "The default value of `copy` will change from False to True in 1.10. Give either."
_DEFAULTS = dwgdpc.DWGDPC()

__all__ = ["DBSCAN", "DWGDPC", "HDBSCAN", "MeanShift"]


def check_rows(estimator: Any, X: Any, *, reset: bool = True, **rules: Any) -> np.ndarray:
    """A dense (n, d) array. `reset` is for fitting, which records the features."""
    if not reset:
        check_is_fitted(estimator)
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, **rules)
    if issparse(X) and getattr(estimator, "metric", None) == "precomputed":
        return X
    if issparse(X):
        way_out = "Reduce its columns first, such as with TruncatedSVD."
        require_memory(np.prod(X.shape) * _BYTES_A_VALUE, "Making the sparse matrix dense", way_out)
        X = X.toarray()
    return np.ascontiguousarray(X)


def check_weights(sample_weight: ArrayLike, size: int) -> np.ndarray | None:
    """One weight for each row. A row of weight 0 adds no density, but still gets a cluster."""
    if sample_weight is None:
        return None
    weights = np.full(size, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if not weights.any():
        raise InputError("sample_weight must hold at least one weight that is not zero.")
    return np.where(weights == 0, np.finfo(float).tiny, weights)


class DBSCAN(cluster.DBSCAN):
    """`sklearn.cluster.DBSCAN` on our kernels, with the same labels, and with `predict`.

    Parameters
    ----------
    eps, min_samples, metric, metric_params, p
        As in scikit-learn.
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

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._validate_params()
        given, X = X, check_rows(self, X)
        weights = check_weights(sample_weight, X.shape[0])
        has_no_points = self.metric == "precomputed" or (self.metric == "cosine" and not X.any())
        if has_no_points or (weights is not None and weights.min() < 0):
            # There is no search to speed up, or no count could stop early.
            return super().fit(X if issparse(given) else given, sample_weight=sample_weight)
        if self.p is not None and "p" in (self.metric_params or {}):
            warnings.warn(_TWO_POWERS, SyntaxWarning, stacklevel=2)
        points, metric = by_metric(X, self.metric, **_metric_keywords(self))
        rows = usable_rows(points, weights, metric)
        method = dbscan.DBSCAN(eps=self.eps, min_samples=self.min_samples)
        fit = method.fit_renumbered(rows, _number_by_first_row)
        self.labels_ = fit.labels.astype(np.intp) - 1
        self.core_sample_indices_ = np.flatnonzero(fit.core)
        self.components_ = X[self.core_sample_indices_]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster that each new row would be a border point of, or -1."""
        X = check_rows(self, X, reset=False)
        if not len(labels := self.labels_[self.core_sample_indices_]):
            return np.full(X.shape[0], -1, np.intp)
        if self.metric == "precomputed" or by_metric(X, self.metric, **_metric_keywords(self))[1]:
            distances, near = _find_nearest(self, self.components_, X, 1)
            return np.where(distances[:, 0] <= self.eps, labels[near[:, 0]], _NOISE)
        cores, rules = build_tree(self.components_), Rules(UNWEIGHTED, float(self.eps), 0.0, False)
        return border_labels(cores, labels[cores.order].astype(np.int32) + 1, X.copy(), rules) - 1


def _metric_keywords(estimator: BaseEstimator) -> dict[str, Any]:
    has_power = estimator.metric in ("minkowski", "p") and getattr(estimator, "p", None)
    given = ({"p": estimator.p} if has_power else {}) | (estimator.metric_params or {})
    if estimator.metric == "mahalanobis" and "V" in given:  # as scikit-learn's trees take it
        given["VI"] = np.linalg.inv(given.pop("V"))
    return given


def _find_nearest(
    estimator: BaseEstimator, fitted: np.ndarray, X: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    if estimator.metric == "precomputed":
        raise InputError("predict needs the rows themselves, and not precomputed distances.")
    given = _metric_keywords(estimator)
    search = NearestNeighbors(metric=estimator.metric, p=given.pop("p", 2), metric_params=given)
    return search.fit(fitted).kneighbors(X, count)


def _number_by_first_row(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """scikit-learn numbers the clusters in the order of their first core rows."""
    first = np.full(labels.max(), rows.max(), rows.dtype)
    np.minimum.at(first, labels - 1, rows)
    return invert(np.argsort(first))[labels - 1] + 1


class HDBSCAN(cluster.HDBSCAN):
    """`sklearn.cluster.HDBSCAN` on our kernels, with `predict`.

    Edges of equal weight are removed together, so that the order of the rows changes nothing.
    scikit-learn removes them one by one, and so labels a few rows at the rims otherwise.

    Parameters
    ----------
    min_cluster_size, min_samples, cluster_selection_epsilon, max_cluster_size
        As in scikit-learn.
    cluster_selection_method, allow_single_cluster, store_centers, metric, metric_params
        As in scikit-learn.
    alpha
        Only 1.
    algorithm, leaf_size, n_jobs, copy
        Accepted, and without effect. The input is never changed.

    Attributes
    ----------
    labels_, probabilities_, centroids_, medoids_
        As in scikit-learn. A row that holds infinity has the label -2, and one with NaN -3.
    outlier_scores_
        From 0 in the middle of a cluster to nearly 1 far from any (GLOSH).

    Examples
    --------
    >>> from napari_density.estimators import HDBSCAN
    >>> HDBSCAN(3, copy=True).fit_predict([[0], [1], [2], [10], [11], [12]]).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._validate_params()
        self._check_support(X)
        X = check_rows(self, X, ensure_all_finite=False)
        points, metric = by_metric(X, self.metric, **_metric_keywords(self))
        is_graph, X = issparse(X), points if self.metric == "precomputed" else X
        finite = np.isfinite(points).all(axis=1)
        rows, min_samples = X[finite], self.min_samples or self.min_cluster_size
        if len(rows) < max(2, min_samples):
            raise InputError(
                f"min_samples ({min_samples}) must be at most the number of finite samples, of "
                f"which there must be more than one, but n_samples={len(rows)}."
            )
        counts = {"min_cluster_size": self.min_cluster_size, "min_samples": min_samples}
        method = hdbscan.HDBSCAN(**counts, noise_distance=0)
        fit: Any = method.fit(points[finite], metric=metric)
        if is_graph and fit.spanning_tree[-1, 2] > FAR / 2:
            cause = "HDBSCAN cannot be performed on a disconnected graph"
            if fit.core_distances.max() > FAR / 2:
                cause = f"There exists points with fewer than {min_samples} neighbors"
            raise InputError(f"{cause}. Store more distances, or use nd.cluster, which allows it.")
        self._rows, self._finite, self._hierarchy = rows, finite, fit
        labels, strength, self._reaches = self._select(fit)
        if self.store_centers:
            self._store_centres(rows, labels, strength)
        self.labels_ = _mark_unusable(X, finite, labels)
        self.probabilities_ = np.where(self.labels_ == _MISSING, np.nan, 0.0)
        self.outlier_scores_ = np.full(len(X), np.nan)
        self.probabilities_[finite], self.outlier_scores_[finite] = strength, fit.outlier_scores
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster of each new row's nearest fitted row, or -1 where it is too sparse for that.

        A new row joins if its mutual reachability with that row would attach it to the cluster.
        """
        X = check_rows(self, X, reset=False, ensure_all_finite=False)
        finite = np.isfinite(X).all(axis=1)
        others = max(1, self._hierarchy.method.min_samples - 1)  # the new row counts itself
        distances, near = _find_nearest(self, self._rows, np.where(finite[:, None], X, 1), others)
        labels = self.labels_[self._finite][near[:, 0]]
        attached = distances[:, -1] <= np.append(self._reaches, 0)[labels]
        return _mark_unusable(X, finite, np.where(attached, labels, _NOISE)[finite])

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

    def _check_support(self, X: Any) -> None:
        if self.copy == "warn":
            warnings.warn(_COPY_UNSET, FutureWarning, stacklevel=3)
        if self.alpha != 1:
            raise InputError(f"alpha={self.alpha} is not supported. Leave it at 1.")
        if self.algorithm.endswith("tree") and self.metric not in VALID_METRICS[self.algorithm]:
            raise InputError(
                f"{self.metric} is not a valid metric for a tree-based algorithm. Please select a "
                "different metric. Unset algorithm to keep this one."
            )
        if self.algorithm.endswith("tree") and issparse(X):
            raise InputError("Sparse data matrices only support algorithm `brute`. Leave it unset.")
        if self.metric == "precomputed" and self.store_centers:
            raise InputError("Cannot store centers when using a precomputed distance matrix.")

    def _select(self, fit: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels, the probabilities, and the longest edge that attaches to each cluster."""
        tree, level, epsilon = fit.tree, fit.level, self.cluster_selection_epsilon
        rules = self.cluster_selection_method, epsilon, self.allow_single_cluster
        largest = self.max_cluster_size or np.inf
        branches, _ = select_clusters(tree, fit.branch, level, *rules, largest)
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
            medoids = [self._medoid(rows[own], strength[own]) for own in clusters]
            self.medoids_ = np.reshape(medoids, shape)

    def _medoid(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        blocks = pairwise_distances_chunked(rows, metric=self.metric, **_metric_keywords(self))
        return rows[np.concatenate([block @ weights for block in blocks]).argmin()]


def _mark_unusable(X: np.ndarray, finite: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The finite rows' labels, among scikit-learn's marks for the other rows."""
    marked = np.select([np.isnan(X).any(1), np.isinf(X).any(1)], [_MISSING, _INFINITE], _NOISE)
    marked[finite] = labels
    return marked


class MeanShift(cluster.MeanShift):
    """`sklearn.cluster.MeanShift` on our kernels, with the same centres and labels.

    As there, the kernel is a flat ball, a row belongs to its nearest centre, and the centres come
    by falling density. `napari_density.MeanShift` labels a row by where it climbs to instead.

    Parameters
    ----------
    bandwidth, seeds, bin_seeding, min_bin_freq, cluster_all, max_iter
        As in scikit-learn.
    n_jobs
        Used only to estimate an unset bandwidth. `set_threads` sets the number of threads.

    Attributes
    ----------
    cluster_centers_, labels_, n_iter_
        As in scikit-learn.

    Examples
    --------
    >>> from napari_density.estimators import MeanShift
    >>> MeanShift(bandwidth=3).fit([[0], [1], [2], [10], [11]]).cluster_centers_.tolist()
    [[1.0], [10.5]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._validate_params()
        X = validate_data(self, X, dtype=[np.float64, np.float32])
        bandwidth = self.bandwidth or cluster.estimate_bandwidth(X, n_jobs=self.n_jobs)
        cloud = usable_rows(X, None).cloud
        density = kernel_density(cloud.tree, cloud.weights, bandwidth, flat=True)
        seeds = np.array(self._seeds(X, cloud.points, bandwidth), np.float64, order="C")
        ends, counts, self.n_iter_ = _climb(density, seeds, float(bandwidth), self.max_iter)
        if not len(ends):
            raise InputError(
                f"No point was within bandwidth={bandwidth:f} of any seed. Give other seeds, or a "
                "larger bandwidth."
            )
        # Of two equally dense ends scikit-learn prefers the larger coordinates, and we the smaller.
        kept = merge_ends(-ends, counts, bandwidth)[1]
        densest_first = np.lexsort((*ends[kept].T[::-1], counts[kept]))[::-1]
        self.cluster_centers_ = ends[kept[densest_first]].astype(X.dtype)
        distances, nearest = KDTree(self.cluster_centers_).query(X)
        self.labels_ = np.where(self.cluster_all | (distances <= bandwidth), nearest, -1)
        return self

    def _seeds(self, X: np.ndarray, distinct: np.ndarray, bandwidth: float) -> np.ndarray:
        if self.seeds is None:
            binned = self.bin_seeding
            return cluster.get_bin_seeds(X, bandwidth, self.min_bin_freq) if binned else distinct
        seeds = check_array(self.seeds, input_name="seeds")
        if seeds.shape[1] != X.shape[1]:
            raise InputError(f"The seeds have {seeds.shape[1]} features, and X has {X.shape[1]}.")
        return seeds


def _climb(
    density: Density, seeds: np.ndarray, bandwidth: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Where the seeds that see any row come to rest, how many they see, and the most steps."""
    ends, counts, step = [np.empty((0, seeds.shape[1]))], [np.empty(0)], -1
    while len(seeds):
        step += 1
        slope = slope_at(density, seeds)
        seeds = seeds + slope.shift
        still = np.linalg.norm(slope.shift, axis=1) <= STOP_TOLERANCE * bandwidth
        still |= step == max_iter
        ends.append(seeds[still & (slope.value > 0)])
        counts.append(slope.value[still & (slope.value > 0)])
        seeds = seeds[~still]
        if len(seeds):
            seeds = seeds[first_in_cell(seeds, _ROUNDING * bandwidth) == np.arange(len(seeds))]
    return np.concatenate(ends), np.concatenate(counts), step


class DWGDPC(ClusterMixin, BaseEstimator):
    """`napari_density.DWGDPC` as a scikit-learn estimator. No row is noise.

    Parameters
    ----------
    n_clusters, n_neighbors, merge, mode, delegation_size, dense_share
        Those of `napari_density.DWGDPC`. The first two are chosen from the data if they are None.

    Attributes
    ----------
    labels_
        Each row's cluster, from 0.
    n_clusters_, n_neighbors_
        The number of clusters that were made, and of neighbours that were used.
    density_
        Each row's density.

    Examples
    --------
    >>> from napari_density.estimators import DWGDPC
    >>> model = DWGDPC(n_clusters=2).fit([[0], [1], [2], [10], [11], [12]])
    >>> model.predict([[3], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_neighbors: int | None = None,
        merge: str = _DEFAULTS.merge,
        mode: str = _DEFAULTS.mode,
        delegation_size: int = _DEFAULTS.delegation_size,
        dense_share: float = _DEFAULTS.dense_share,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.merge = merge
        self.mode = mode
        self.delegation_size = delegation_size
        self.dense_share = dense_share

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        method = dwgdpc.DWGDPC(**self.get_params())
        self._rows = check_rows(self, X, copy=True, ensure_min_samples=method.n_clusters or 1)
        fit: Any = method.fit(self._rows)
        self.labels_, self.density_ = fit.labels.astype(np.intp) - 1, fit.density
        self.n_clusters_, self.n_neighbors_ = fit.n_clusters, fit.n_neighbors
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster of each new row's nearest fitted row."""
        X = check_rows(self, X, reset=False)
        return self.labels_[KDTree(self._rows).query(X)[1]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
