"""From what scikit-learn lets a caller pass to what the kernels take."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory

_BYTES_A_VALUE = 8 * 5  # the dense array, and the tree's copies of it


def checked_rows(estimator: Any, X: Any, *, reset: bool = True, **rules: Any) -> np.ndarray:
    """A dense (n, d) array. `reset` is for fitting, which records the features."""
    if not reset:
        check_is_fitted(estimator)
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, **rules)
    if issparse(X):
        require_memory(
            X.shape[0] * X.shape[1] * _BYTES_A_VALUE,
            "Making the sparse matrix dense",
            "Reduce its columns first, such as with TruncatedSVD.",
        )
        X = X.toarray()
    return np.ascontiguousarray(X)


def checked_weights(sample_weight: Any, size: int) -> np.ndarray | None:
    """One weight for each row. A row of weight 0 adds no density, but still gets a cluster."""
    if sample_weight is None:
        return None
    weights = np.full(size, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if not weights.any():
        raise InputError("sample_weight must hold at least one weight that is not zero.")
    return np.where(weights == 0, np.finfo(float).tiny, weights)


def require_euclidean(metric: Any, metric_params: dict | None, p: float | None = None) -> None:
    """Refuse, by its name, any distance that the kernels do not measure."""
    others = dict(metric_params or {})
    power = others.pop("p", 2 if p is None else p)
    if metric in ("minkowski", "p") and power != 2:
        raise_unsupported(f"metric={metric!r} with p={power}")
    if metric not in ("euclidean", "l2", "minkowski", "p"):
        raise_unsupported(f"metric={metric!r}")
    if others:
        raise_unsupported(f"metric_params={metric_params!r}")


def raise_unsupported(what: str) -> None:
    raise InputError(
        f"{what} is not supported, as napari-density measures only plain Euclidean distances. "
        "Leave it at its default, or use the class of sklearn.cluster."
    )
