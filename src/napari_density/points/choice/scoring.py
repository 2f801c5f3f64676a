"""How well a method's labels agree with a sketch."""

from collections.abc import Callable

import numpy as np

from napari_density.points.choice.sketch import Sketch

_GIANT = 4.0  # times the median cluster
_IMAGINED_NOISE = 0.1  # of the points
_MISCOUNT_COST = 0.3


def scorer(sketch: Sketch) -> Callable[[np.ndarray], float]:
    """From labels to a score of at most 1. Clusters are counted only if the sketch is certain."""
    weighed = _without_giants(sketch)

    def score(labels: np.ndarray) -> float:
        if not labels.any():
            return -1.0
        miscounted = _miscounted(sketch, labels) if sketch.is_certain else 0.0
        return agreement(weighed, labels) - _MISCOUNT_COST * miscounted

    return score


def _without_giants(sketch: Sketch) -> Sketch:
    """Pairs grow as the square of a size, so one bright bead would outvote all other clusters."""
    sizes = sketch.sizes
    weights = np.r_[1.0, np.minimum(1.0, _GIANT * np.quantile(sizes, 0.5, method="lower") / sizes)]
    return sketch._replace(shares=sketch.shares * weights[sketch.clusters])


def _miscounted(sketch: Sketch, labels: np.ndarray) -> float:
    """1 - F1 over clusters. Pairs of points hardly tell of small false or lost ones."""
    found = labels[sketch.rows]
    stride = sketch.clusters.max() + 1
    pairs, shared = np.unique(found * stride + sketch.clusters, return_counts=True)
    own, sketched = np.divmod(pairs, stride)
    mutual = 2 * shared > np.maximum(
        np.bincount(found)[own], np.bincount(sketch.clusters)[sketched]
    )
    matched = np.count_nonzero(mutual & (own > 0) & (sketched > 0))
    return float(1 - 2 * matched / (np.count_nonzero(np.unique(own)) + len(sketch.sizes)))


def agreement(sketch: Sketch, labels: np.ndarray) -> float:
    """The adjusted Rand index that `labels` can expect if the sketch is right, noise as a class.

    Some imagined noise, on which both agree, gives the index a meaning for a single cluster.
    """
    total = float(sketch.shares.sum())
    imagined, alone = _IMAGINED_NOISE * total, float(sketch.shares @ sketch.shares)

    def pairs(classes: np.ndarray) -> float:
        sizes = np.bincount(classes, sketch.shares)
        sizes[0] += imagined
        return float(sizes @ sizes) - alone

    found = labels[sketch.rows].astype(np.int64)
    in_both = pairs(found * (sketch.clusters.max() + 1) + sketch.clusters)
    in_sketch, in_labels = pairs(sketch.clusters), pairs(found)
    by_chance = in_sketch * in_labels / ((total + imagined) ** 2 - alone)
    return (in_both - by_chance) / ((in_sketch + in_labels) / 2 - by_chance)
