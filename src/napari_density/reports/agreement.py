"""How far two labellings agree. Noise (0) counts as one class."""

import numpy as np

from napari_density.model.progress import report

_MOST_EXACT_TERMS = 5_000_000  # of the expected mutual information: about a second
_MATCH_IOU = 0.5


def rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index: 1 for the same partition, about 0 for unrelated ones."""
    from sklearn.metrics import adjusted_rand_score

    report()
    return float(adjusted_rand_score(first.ravel(), second.ravel())) if first.size else np.nan


def object_f1(first: np.ndarray, second: np.ndarray) -> float:
    """F1 over objects, two of which match if they share more than half of their union."""
    from skimage.metrics import contingency_table

    report()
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
    ari = rand_index(truth, found)
    report()
    nmi = metrics.normalized_mutual_info_score(truth, found)
    report()
    sizes = np.sort(np.bincount(truth)), np.sort(np.bincount(found))
    # The exact sum has a term for each possible overlap of each pair of clusters.
    terms = sum(a @ (len(b) - np.searchsorted(b, a)) for a, b in (sizes, sizes[::-1]))
    if terms <= _MOST_EXACT_TERMS:
        ami = metrics.adjusted_mutual_info_score(truth, found)
    else:  # among this many labels, any one shuffle scores what shuffles do on average
        shuffled = np.random.default_rng(0).permutation(found)
        chance = metrics.normalized_mutual_info_score(truth, shuffled)
        ami = (nmi - chance) / (1 - chance) if chance < 1 else nmi
    of_objects = {"F1": object_f1(truth, found)} if objects else {}
    return {"ARI": ari, "NMI": nmi, "AMI": ami} | of_objects
