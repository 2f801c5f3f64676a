"""How far two labellings agree. Noise (0) counts as one class."""

import numpy as np

from napari_density.model.progress import report

MOST_AMI_PAIRS = 250_000
"""AMI weighs every pair of a true and a found cluster, so past this many it is left out."""
_MATCH_IOU = 0.5


def rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index: 1 for the same partition, about 0 for unrelated ones."""
    from sklearn.metrics import adjusted_rand_score

    report()
    return float(adjusted_rand_score(first.ravel(), second.ravel())) if first.size else np.nan


def object_f1(first: np.ndarray, second: np.ndarray) -> float:
    """F1 over objects, two of which match if they share more than half of their union."""
    from skimage.metrics import contingency_table

    if not first.any() and not second.any():
        return 1.0
    shared = contingency_table(first, second, sparse_type="array").tocoo()
    sizes = shared.sum(axis=1), shared.sum(axis=0)
    union = sizes[0][shared.row] + sizes[1][shared.col] - shared.data
    matches = np.sum((shared.row > 0) & (shared.col > 0) & (shared.data > _MATCH_IOU * union))
    return float(2 * matches / sum(np.count_nonzero(size[1:]) for size in sizes))


def scores(truth: np.ndarray, found: np.ndarray, objects: bool) -> dict[str, float]:
    """ARI, NMI, AMI and, for objects, F1, of labels that count from 1 without gaps."""
    from sklearn import metrics

    truth, found = truth.ravel(), found.ravel()
    scored = {"ARI": rand_index(truth, found), "NMI": np.nan, "AMI": np.nan}
    if truth.size:
        report()
        scored["NMI"] = metrics.normalized_mutual_info_score(truth, found)
    if truth.size and int(truth.max()) * int(found.max()) <= MOST_AMI_PAIRS:
        report()
        scored["AMI"] = metrics.adjusted_mutual_info_score(truth, found)
    return scored | ({"F1": object_f1(truth, found)} if objects else {})
