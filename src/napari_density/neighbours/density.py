"""The kernel density of weighted points: its value, and the kernel's mean, at any place."""

import math
from typing import NamedTuple

import numpy as np

from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree, next_hits, search_scratch, start_search
from napari_density.neighbours.machine import pop_lane
from napari_density.neighbours.threads import run_chunks

_TAIL = 3.0  # bandwidths beyond √d, which leaves out under 0.01% of a Gaussian's mass


class Density(NamedTuple):
    """Each point within `bound` adds its weight times exp(-falloff × squared distance)."""

    tree: KDTree
    weights: np.ndarray
    falloff: float
    bound: float
    """A squared distance."""


def kernel_density(tree: KDTree, weights: np.ndarray, bandwidth: float, flat: bool) -> Density:
    """With a flat ball of radius `bandwidth`, or a Gaussian of that standard deviation."""
    if flat:
        return Density(tree, weights, 0.0, float(bandwidth) ** 2)
    reach = (math.sqrt(tree.points.shape[1]) + _TAIL) * bandwidth
    return Density(tree, weights, 0.5 / bandwidth**2, reach**2)


class Slope(NamedTuple):
    """What the kernel sees from each of some places."""

    value: np.ndarray
    shift: np.ndarray
    """(n, d): from the place to the kernel-weighted mean of the points; 0 where it sees none."""
    spread: np.ndarray
    """The points' weighted mean squared distance; for a flat kernel, the largest."""


def slope_at(density: Density, places: np.ndarray) -> Slope:
    slope = Slope(np.empty(len(places)), np.zeros(places.shape), np.empty(len(places)))
    run_chunks(_sum_terms, len(places), density, places, slope, first=16)
    return slope


def covariance_at(density: Density, places: np.ndarray) -> np.ndarray:
    """(n, d, d): the kernel-weighted mean outer product of the points' offsets from each place."""
    moments = np.zeros((*places.shape, places.shape[1]))
    run_chunks(_sum_outer_products, len(places), density, places, moments, first=1)
    return moments


@kernel
def _sum_terms(start: int, stop: int, density: Density, places: np.ndarray, slope: Slope) -> None:
    stack, gaps = search_scratch()
    for i in range(start, stop):
        _sum_terms_at(density, places, i, slope, stack, gaps)


@inlined
def _sum_terms_at(
    density: Density, places: np.ndarray, i: int, slope: Slope, stack: np.ndarray, gaps: np.ndarray
) -> None:
    tree, place, shift = density.tree, places[i], slope.shift[i]
    total = squares = farthest = 0.0
    top = start_search(1, stack)
    while top:
        first, hits, top = next_hits(tree, place, density.bound, stack, top, gaps)
        while hits:
            lane, hits = pop_lane(hits)
            term = _term(density, first + lane, gaps[lane])
            total, squares = total + term, squares + term * gaps[lane]
            farthest = max(farthest, gaps[lane])
            for axis in range(len(place)):
                shift[axis] += term * (tree.points[first + lane, axis] - place[axis])
    per_weight = 1 / total if total else 0.0
    for axis in range(len(place)):
        shift[axis] *= per_weight
    slope.value[i], slope.spread[i] = total, squares * per_weight if density.falloff else farthest


@inlined
def _term(density: Density, point: int, squared: float) -> float:
    falls = math.exp(-density.falloff * squared) if density.falloff else 1.0
    return density.weights[point] * falls


@kernel
def _sum_outer_products(
    start: int, stop: int, density: Density, places: np.ndarray, moments: np.ndarray
) -> None:
    stack, gaps = search_scratch()
    points, dims = density.tree.points, places.shape[1]
    for i in range(start, stop):
        place, total, top = places[i], 0.0, start_search(1, stack)
        while top:
            first, hits, top = next_hits(density.tree, place, density.bound, stack, top, gaps)
            while hits:
                lane, hits = pop_lane(hits)
                j = first + lane
                term = _term(density, j, gaps[lane])
                total += term
                for a in range(dims):
                    along = term * (points[j, a] - place[a])
                    for b in range(dims):
                        moments[i, a, b] += along * (points[j, b] - place[b])
        for a in range(dims):
            for b in range(dims):
                moments[i, a, b] /= total
