"""DWG-DPC with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, ClusterMixin

from napari_density.estimators.checks import checked_rows
from napari_density.methods import dwgdpc

_DEFAULTS = dwgdpc.DWGDPC()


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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        method = dwgdpc.DWGDPC(**self.get_params())
        self._rows = checked_rows(self, X, copy=True, ensure_min_samples=method.n_clusters or 1)
        fit: Any = method.fit(self._rows)
        self.labels_, self.density_ = fit.labels.astype(np.intp) - 1, fit.density
        self.n_clusters_, self.n_neighbors_ = fit.n_clusters, fit.n_neighbors
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each new row's nearest fitted row."""
        X = checked_rows(self, X, reset=False)
        return self.labels_[KDTree(self._rows).query(X)[1]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
