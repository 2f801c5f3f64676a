"""Graphs of weighted links: between points that share neighbours, and between groups that merge."""

from functools import partial
from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.progress import report
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours
from napari_density.neighbours.spanning_tree import Links
from napari_density.neighbours.threads import map_threads

_LINKS_AT_ONCE = 2**18
_WALKED, _STEPS, _ROUNDS = 10, 3, 4  # neighbours, and then steps along the links to them


def sum_links(*parts: Links) -> Links:
    """One link for each pair of different ends, from the smaller."""
    from scipy.sparse import coo_array

    a, b, weight = map(np.concatenate, zip(*parts, strict=True))
    ends = np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]
    pairs = coo_array((weight[a != b], ends), (ends[1].max(initial=0) + 1,) * 2).tocsr().tocoo()
    return Links(pairs.row, pairs.col, pairs.data)


def link_groups(
    cloud: Cloud, near: Neighbours, k: int, groups: np.ndarray, falloff: float
) -> list[Links]:
    """The links from each point to those of its k nearest that are in another group.

    A link weighs exp(-falloff × its length) times the weights of its ends, and the cube of the
    Jaccard index of their neighbourhoods.
    """
    k = min(k, near.points.shape[1])
    step = 1 + _LINKS_AT_ONCE // max(k, 1)
    weigh = partial(_weigh_links, step, near, k, cloud.weights, groups, falloff)
    return map_threads(lambda first: sum_links(Links(*weigh(first))), range(0, len(cloud), step))


@kernel
def _weigh_links(
    step: int,
    near: Neighbours,
    k: int,
    weights: np.ndarray,
    groups: np.ndarray,
    falloff: float,
    first: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For `step` points from `first` on. A neighbourhood holds the point itself too."""
    a, b, weight = np.empty(step * k, np.int32), np.empty(step * k, np.int32), np.empty(step * k)
    points, inside, count = near.points, np.zeros(len(groups), np.uint8), 0
    for i in range(first, min(first + step, len(groups))):
        for column in range(k):
            inside[i] = inside[points[i, column]] = 1
        for column in range(k):
            j = points[i, column]
            if groups[j] != groups[i]:
                shared = 1
                for other in range(k):
                    shared += inside[np.uint32(points[j, other])]
                jaccard, length = shared / (2 * k + 2 - shared), near.distances[i, column]
                a[count], b[count] = groups[i], groups[j]
                weight[count] = weights[i] * weights[j] * jaccard**3 * np.exp(-falloff * length)
                count += 1
        for column in range(k):
            inside[i] = inside[points[i, column]] = 0
    return a[:count], b[:count], weight[:count]


class Merges(NamedTuple):
    """From the last to the first. Each joins the group that holds item a to the one with b."""

    a: np.ndarray
    b: np.ndarray
    smaller: np.ndarray
    """The volume of the smaller group."""
    distance: np.ndarray
    """The product of both volumes over the weight of the links between them."""


def merge_linked(links: Links, volumes: np.ndarray) -> Merges:
    """Merge the two groups of the least `distance`, again and again, until no link is left.

    A union is never closer to a third group than both its parts were. So all pairs that are each
    other's closest can merge at once.
    """
    volumes, leader, rng = volumes.copy(), np.arange(len(volumes)), np.random.default_rng(0)
    merges, total = [Merges(*np.zeros((2, 0), int), *np.zeros((2, 0)))], len(links.a)
    while len(links.a):
        report(1 - len(links.a) / total)
        a, b, weight = links
        with np.errstate(divide="ignore", over="ignore"):  # a long link may weigh nothing
            distance, pairs = volumes[a] * volumes[b] / weight, np.arange(len(a))
        # Equal links are drawn by lot. Taken in order, those along a chain would need a round each.
        for by_lot in (False, True):
            key = rng.permutation(len(pairs)).astype(float) if by_lot else distance
            least = np.full(len(volumes), np.inf)
            np.minimum.at(least, np.r_[a, b], np.r_[key, key])
            mutual = (key == least[a]) & (key == least[b])
            a, b, pairs = a[mutual], b[mutual], pairs[mutual]
        merges.append(Merges(a, b, np.minimum(volumes[a], volumes[b]), distance[pairs]))
        volumes[a], leader[b] = volumes[a] + volumes[b], a
        links = sum_links(Links(leader[links.a], leader[links.b], weight))
    columns = [np.concatenate(each) for each in zip(*merges, strict=True)]
    return Merges(*(column[np.argsort(columns[3], kind="stable")[::-1]] for column in columns))


def settle_rims(nearest: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each point joins the group in which short random walks from it most often end.

    That is repeated a few times, but never so that a group is emptied.
    """
    from scipy.sparse import csr_array

    ends, rows = nearest[:, :_WALKED], np.arange(len(groups) + 1)
    walk = csr_array((np.ones(ends.size), ends.ravel(), rows * ends.shape[1]), (len(ends),) * 2)
    walk += walk.T
    walk.data /= np.repeat(walk.sum(axis=1), np.diff(walk.indptr))
    for _ in range(_ROUNDS if groups.any() else 0):
        report()
        shares = csr_array((np.ones(len(groups)), groups, rows))
        for _ in range(_STEPS):
            shares = walk @ shares
        starts = shares.indptr[:-1]
        most = np.repeat(np.maximum.reduceat(shares.data, starts), np.diff(shares.indptr))
        settled = np.maximum.reduceat(shares.indices * (shares.data == most), starts)
        if len(np.unique(settled)) <= groups.max():
            break
        groups = settled
    return groups
