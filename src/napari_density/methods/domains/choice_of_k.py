"""Choosing the number of neighbours.

A small k follows thin and small clusters, and a large one tells overlapping ones apart. So where
the number of clusters is known, several are tried, and the answer with most support is kept.
"""

import math

import numpy as np

_FEWEST, _USUAL, _MOST_USUAL = 10, 20, 50
_OF_A_CLUSTER = 0.4  # the largest k to try, as a share of the mean cluster
_TRIED_ENTRIES = 1_500_000  # the largest n × k to try
_RUNGS_PER_DOUBLING = 2
SURE_MARGIN = 10.0


def usual_k(count: float) -> int:
    """The k for neighbourhoods that hold about `count` points."""
    return round(min(max(count, _FEWEST), _MOST_USUAL))


def ks_to_try(size: int, n_clusters: int | None) -> list[int]:
    """In rising order."""
    if not n_clusters or size * _USUAL > _TRIED_ENTRIES:
        return [max(1, min(_USUAL, size // 4))]
    most = max(1, min(int(size / n_clusters * _OF_A_CLUSTER), _TRIED_ENTRIES // size))
    fewest = min(_FEWEST, most)
    rungs = round(_RUNGS_PER_DOUBLING * math.log2(most / fewest)) + 1
    return sorted({round(k) for k in np.geomspace(fewest, most, rungs)})


def best_supported(answers: list[np.ndarray], margins: list[float]) -> int:
    """Which labelling the others agree with most, each having a say by the margin it won by."""
    if len(answers) == 1:
        return 0
    say = np.log(np.clip(margins, 1.01, SURE_MARGIN))
    together = np.array([[_pairs_together(a, b) for a in answers] for b in answers])
    own = np.diag(together)
    jaccard = together / (np.add.outer(own, own) - together)
    return int(np.argmax(jaccard**4 @ say))  # only near agreement counts


def _pairs_together(a: np.ndarray, b: np.ndarray) -> float:
    """How many ordered pairs of rows share a cluster in both labellings."""
    both = (a.astype(np.int64) << 32 | b)[a > 0]
    return float((np.unique(both, return_counts=True)[1] ** 2).sum())
