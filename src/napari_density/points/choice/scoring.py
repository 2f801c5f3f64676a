"""How well a method's labels agree with a reference."""

from collections.abc import Callable

import numpy as np

from napari_density.points.choice.mixture import Memberships

_LARGE = 4.0  # times the median cluster
_IMAGINED_NOISE = 0.1  # of the points
_MISCOUNT_COST = 0.3


def scorer(memberships: Memberships, counted: bool) -> Callable[[np.ndarray], float]:
    """From labels to a score of at most 1. If `counted`, false and lost clusters cost extra."""
    weighed = _large_damped(memberships)
    likeliest = Memberships(*(column[memberships.shares > 0.5] for column in memberships))

    def score(labels: np.ndarray) -> float:
        if not labels.any():
            return -1.0
        miscounted = _miscounted(likeliest, labels) if counted else 0.0
        return agreement(weighed, labels) - _MISCOUNT_COST * miscounted

    return score


def _large_damped(memberships: Memberships) -> Memberships:
    """Pairs grow as the square of a size, so one bright bead would outvote all other clusters."""
    sizes = memberships.sizes
    weights = np.r_[1.0, np.minimum(1.0, _LARGE * np.quantile(sizes, 0.5, method="lower") / sizes)]
    return memberships._replace(shares=memberships.shares * weights[memberships.clusters])


def _miscounted(memberships: Memberships, labels: np.ndarray) -> float:
    """1 - F1 over clusters. Pairs of points hardly tell of small false or lost ones."""
    found = labels[memberships.rows]
    stride = memberships.clusters.max() + 1
    pairs, shared = np.unique(found * stride + memberships.clusters, return_counts=True)
    own, expected = np.divmod(pairs, stride)
    mutual = 2 * shared > np.maximum(
        np.bincount(found)[own], np.bincount(memberships.clusters)[expected]
    )
    matched = np.count_nonzero(mutual & (own > 0) & (expected > 0))
    return float(
        1 - 2 * matched / (np.count_nonzero(np.unique(own)) + max(len(memberships.sizes), 1))
    )


def agreement(memberships: Memberships, labels: np.ndarray) -> float:
    """The adjusted Rand index that `labels` can expect if the reference is right, noise as a class.

    Some imagined noise, on which both agree, gives the index a meaning for a single cluster.
    """
    total = float(memberships.shares.sum())
    imagined, alone = _IMAGINED_NOISE * total, float(memberships.shares @ memberships.shares)

    def pairs(classes: np.ndarray) -> float:
        sizes = np.bincount(classes, memberships.shares)
        sizes[0] += imagined
        return float(sizes @ sizes) - alone

    found = labels[memberships.rows].astype(np.int64)
    in_both = pairs(found * (memberships.clusters.max() + 1) + memberships.clusters)
    in_reference, in_labels = pairs(memberships.clusters), pairs(found)
    by_chance = in_reference * in_labels / ((total + imagined) ** 2 - alone)
    return (in_both - by_chance) / ((in_reference + in_labels) / 2 - by_chance)
