"""Delegations: the few points that stand for a domain, from its centre and all around its rim."""

import math
from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.domains.trees import Domains
from napari_density.neighbours.arrays import gathered, inverted, sorted_keys
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

_ALL_GO = 4  # from a domain of up to this many


class Delegates(NamedTuple):
    """In the order of their domains."""

    points: np.ndarray
    domain: np.ndarray


def choose_delegates(cloud: Cloud, domains: Domains, size: int, dense_share: float) -> Delegates:
    """At most `size` for each domain, `dense_share` of them its densest points."""
    by_rank = inverted(domains.ranks)
    keys = gathered(domains.of_point, by_rank).astype(np.int64) << 32 | np.arange(len(by_rank))
    members = gathered(by_rank, sorted_keys(keys, 32) & 0xFFFFFFFF)
    members = np.repeat(members, gathered(cloud.copies, members))
    starts = np.append(0, np.cumsum(np.bincount(domains.of_point, cloud.copies))).astype(np.int64)
    goes = np.zeros(len(members), bool)
    dense = round(dense_share * size)
    arguments = (cloud.points, members, starts, dense, size - dense, goes)
    run_chunks(_choose, len(domains.peaks), *arguments, first=16)
    chosen = members[goes]
    return Delegates(gathered(cloud.points, chosen), gathered(domains.of_point, chosen))


@kernel
def _choose(
    start: int,
    stop: int,
    points: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    dense: int,
    outer: int,
    goes: np.ndarray,
) -> None:
    """`members` lists each domain's rows by falling density."""
    total = np.empty(points.shape[1])
    for domain in range(start, stop):
        first, last = starts[domain], starts[domain + 1]
        size = last - first
        rim = size if size <= _ALL_GO else math.floor(size - (math.sqrt(size) - 2) ** 2)
        all_rim = rim <= outer or size <= _ALL_GO
        for i in range(first, last):
            goes[i] = i - first < dense or (all_rim and i >= last - rim)
        if outer and not all_rim:
            _spread_over_rim(points, members, last - rim, last, outer, goes, total)


@inlined
def _spread_over_rim(
    points: np.ndarray,
    members: np.ndarray,
    first: int,
    last: int,
    wanted: int,
    goes: np.ndarray,
    total: np.ndarray,
) -> None:
    """Take the least dense, then again and again the one farthest from the mean of those taken."""
    for axis in range(len(total)):
        total[axis] = 0.0
    pick = last - 1
    for taken in range(1, wanted + 1):
        goes[pick] = True
        for axis in range(len(total)):
            total[axis] += points[members[pick], axis]
        farthest = -1.0
        for i in range(last - 1, first - 1, -1):
            gap = 0.0
            for axis in range(len(total)):
                gap += (points[members[i], axis] * taken - total[axis]) ** 2
            if gap > farthest and not goes[i]:
                pick, farthest = i, gap
