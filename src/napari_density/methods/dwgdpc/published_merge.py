"""The paper's merge: all delegates link to all others, and density peaks run on the domains."""

import numpy as np

from napari_density.methods.dwgdpc.delegations import Delegates
from napari_density.methods.peaks import DecisionGraph, density_ranks, split_at_peaks
from napari_density.model.errors import InputError
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks

MAX_DOMAINS = 4000


def merge_as_published(
    delegates: Delegates, tie_break: np.ndarray, mode: str, n_clusters: int | None
) -> tuple[np.ndarray, DecisionGraph]:
    """Each domain's group."""
    count = len(tie_break)
    if count > MAX_DOMAINS:
        raise InputError(
            f"The published merge compares every pair of domains, and takes at most "
            f"{MAX_DOMAINS:,}; these data have {count:,}. Use merge='graph', or raise n_neighbors."
        )
    distances = domain_distances(delegates, mode)
    density = domain_density(distances)
    ranks = density_ranks(density, tie_break)
    distances[ranks[None, :] >= ranks[:, None]] = np.inf
    parent = distances.argmin(axis=1)
    delta = distances[np.arange(count), parent]
    return split_at_peaks(density, ranks, parent, delta, n_clusters, (density * delta).min() / 2)


def similarities(delegates: Delegates) -> np.ndarray:
    """S(i, j): exp(-d / 2m) summed over two domains' links, m being their mean length."""
    starts = np.append(0, np.cumsum(np.bincount(delegates.domain)))
    matrix = np.zeros((len(starts) - 1, len(starts) - 1))
    run_chunks(_sum_links, len(matrix), delegates.points, starts, matrix, first=1)
    return matrix


def domain_distances(delegates: Delegates, mode: str) -> np.ndarray:
    """1 / W(i, j) + 1 / W(j, i)."""
    sizes = np.bincount(delegates.domain)
    links = sizes * (sizes.sum() - sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Links run both ways, so as many enter a domain as leave it, and "in" equals "out".
        weights = similarities(delegates) / links[:, None]
        inverse = 1 / (weights + weights.T if mode == "out-out" else weights)
    np.fill_diagonal(inverse, 0)
    return inverse + inverse.T


def domain_density(distances: np.ndarray) -> np.ndarray:
    return np.exp(distances / (-2 * (distances.mean() or 1))).sum(axis=1)


@kernel
def _sum_links(
    start: int, stop: int, points: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    lengths = np.empty(np.diff(starts).max() ** 2)
    for a in range(start, stop):
        for b in range(a):
            count = 0
            for i in range(starts[a], starts[a + 1]):
                for j in range(starts[b], starts[b + 1]):
                    gap = 0.0
                    for axis in range(points.shape[1]):
                        gap += (points[i, axis] - points[j, axis]) ** 2
                    lengths[count] = np.sqrt(gap)
                    count += 1
            falloff, total = 0.5 * count / max(lengths[:count].sum(), 1e-300), 0.0
            for link in range(count):
                total += np.exp(-falloff * lengths[link])
            out[a, b] = out[b, a] = total
