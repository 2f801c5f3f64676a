"""Domains: the trees in which each point follows the nearest denser one of its k neighbours."""

from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.methods.peaks import (
    density_ranks,
    tree_roots,
)
from napari_density.model.progress import report
from napari_density.neighbours.arrays import gathered
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours, distance_to
from napari_density.neighbours.threads import run_chunks

_SHRINK = 0.7  # of k, while there are fewer domains than clusters


class Domains(NamedTuple):
    of_point: np.ndarray
    peaks: np.ndarray
    """The densest point of each domain."""
    density: np.ndarray
    ranks: np.ndarray
    """Of the points, by falling density."""
    k: int
    """The number of neighbours in the end."""
    mean_length: float
    """μ, the mean distance to them."""


def find_domains(cloud: Cloud, near: Neighbours, k: int, at_least: int) -> Domains:
    """Lower k until there are `at_least` domains, which must not exceed the distinct points."""
    size = len(cloud)
    while True:
        report()
        lengths, density, parent = np.empty(size), np.empty(size), np.empty(size, np.int32)
        run_chunks(_sum_lengths, size, near, cloud.points, cloud.copies, k, lengths, first=4096)
        mean = lengths.sum() / max(1, k * cloud.copies.sum())
        falloff = 0.5 / mean if mean else 0.0
        arguments = (
            near,
            cloud.points,
            cloud.copies,
            k,
            cloud.weights / cloud.copies,
            falloff,
            density,
        )
        run_chunks(_sum_terms, size, *arguments, first=4096)
        del lengths, arguments
        ranks = density_ranks(density, cloud.rank)
        run_chunks(_find_parents, size, near, cloud.copies, k, ranks, parent, first=4096)
        is_peak = parent == np.arange(size)
        if np.count_nonzero(is_peak) >= at_least:
            of_point = gathered(np.cumsum(is_peak, dtype=np.int32) - 1, tree_roots(parent))
            return Domains(of_point, np.flatnonzero(is_peak), density, ranks, k, mean)
        k = int(_SHRINK * k)


# In all three kernels, a point's k nearest others are its own copies first, and then as many
# copies of each neighbour as there is room for.


@kernel
def _sum_lengths(
    start: int,
    stop: int,
    near: Neighbours,
    places: np.ndarray,
    copies: np.ndarray,
    k: int,
    lengths: np.ndarray,
) -> None:
    points = near.points
    for i in range(start, stop):
        room, total = max(0, k - (copies[i] - 1)), 0.0
        for column in range(min(k, points.shape[1])):
            taken = min(room, copies[points[i, column]])
            room, total = room - taken, total + taken * distance_to(near, places, i, column)
        lengths[i] = total * copies[i]


@kernel
def _sum_terms(
    start: int,
    stop: int,
    near: Neighbours,
    places: np.ndarray,
    copies: np.ndarray,
    k: int,
    row_weights: np.ndarray,
    falloff: float,
    density: np.ndarray,
) -> None:
    points = near.points
    for i in range(start, stop):
        twins = min(k, copies[i] - 1)
        # A weight above 1 stands for coincident others, whose terms are exp(0).
        room, total = k - twins, twins * row_weights[i] + max(row_weights[i] - 1, 0.0)
        for column in range(min(k, points.shape[1])):
            j = points[i, column]
            taken = min(room, copies[j])
            room -= taken
            total += (
                taken * row_weights[j] * np.exp(-falloff * distance_to(near, places, i, column))
            )
        density[i] = total


@kernel
def _find_parents(
    start: int,
    stop: int,
    near: Neighbours,
    copies: np.ndarray,
    k: int,
    ranks: np.ndarray,
    parent: np.ndarray,
) -> None:
    points = near.points
    for i in range(start, stop):
        parent[i], room = i, k - (copies[i] - 1)
        for column in range(min(k, points.shape[1])):
            j = points[i, column]
            if room <= 0:
                break
            if ranks[j] < ranks[i]:
                parent[i] = j
                break
            room -= copies[j]
