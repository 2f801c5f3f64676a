"""Choosing the number of neighbours.

A small k follows thin and small clusters, and a large one tells overlapping ones apart. So where
the number of clusters is known, several are tried. They vote for the answers that resemble their
own, and an answer has the more say the fewer links between neighbours it cuts.
"""

import math

import numpy as np

from napari_density.neighbours.nearest import Neighbours

LINK_COUNTS = 5, 10, 20, 40
"""The neighbourhoods at which a division of the points is judged."""
_FEWEST_TRIED, _FEWEST, _USUAL, _MOST_USUAL = 5, 10, 20, 50
_OF_A_CLUSTER = 0.6  # the largest k to try, as a share of the mean cluster
_TRIED_ENTRIES = 1_500_000  # the largest n × k to try
_RUNGS_PER_DOUBLING = 4
_CLEAN_CUT = 1e-3  # of a cluster's links; cutting still fewer is no better


def usual_k(count: float) -> int:
    """The k for neighbourhoods that hold about `count` points."""
    return round(min(max(count, _FEWEST), _MOST_USUAL))


def ks_to_try(size: int, n_clusters: int | None) -> list[int]:
    """In rising order."""
    if not n_clusters or size * _USUAL > _TRIED_ENTRIES:
        return [max(1, min(_USUAL, size // 4))]
    most = max(1, min(int(size / n_clusters * _OF_A_CLUSTER), _TRIED_ENTRIES // size))
    fewest = min(_FEWEST_TRIED, most)
    rungs = round(_RUNGS_PER_DOUBLING * math.log2(most / fewest)) + 1
    return sorted({round(k) for k in np.geomspace(fewest, most, rungs)})


def link_weights(near: Neighbours, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `count` nearest, and the weights of its links, which fall with their length."""
    lengths = near.distances[:, :count]
    return near.points[:, :count], np.exp(lengths / -(lengths.mean() or 1))


def best_supported(answers: list[np.ndarray], near: Neighbours) -> int:
    """Which division of the points, each numbered from 0, wins the vote."""
    if len(answers) == 1 or not near.points.size:
        return 0
    links = [link_weights(near, count) for count in LINK_COUNTS]
    cuts = np.array([[_cut_share(groups, *each) for each in links] for groups in answers])
    together = np.zeros((len(answers), len(answers)))
    for a, b in zip(*np.triu_indices(len(answers)), strict=True):
        together[a, b] = together[b, a] = _pairs_together(answers[a], answers[b])
    own = np.diag(together)
    # Splitting off a few outliers cuts few links too, so uneven answers have less say.
    say = np.exp(-np.log(cuts + _CLEAN_CUT).mean(axis=1)) / own**2
    jaccard = together / (np.add.outer(own, own) - together)
    return int(np.argmax(jaccard**2 @ say))


def _cut_share(groups: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> float:
    """The mean share of a group's links that leave it: the normalised cut of Shi and Malik."""
    leaving = np.bincount(groups, (weights * (groups[ends] != groups[:, None])).sum(axis=1))
    total = np.bincount(groups, weights.sum(axis=1))
    return float(np.divide(leaving, total, out=np.ones(len(total)), where=total > 0).mean())


def _pairs_together(a: np.ndarray, b: np.ndarray) -> float:
    """How many ordered pairs of points share a group in both divisions."""
    return float((np.unique(a.astype(np.int64) << 32 | b, return_counts=True)[1] ** 2).sum())
