"""The kernel density of weighted points: its value, and the kernel's mean, at any place."""

import math
from typing import Any, NamedTuple

import numpy as np

from napari_density.neighbours.intrinsics import (
    LANES,
    lanes_at_most,
    load_lanes,
    only_lanes,
    repeat_in_lanes,
    store_lanes,
    sum_lanes,
)
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.kdtree import KDTree
from napari_density.neighbours.threads import run_chunks
from napari_density.neighbours.tree_search import next_hits, search_scratch, start_search_around

_TAIL = 3.0  # bandwidths beyond √d, which leaves out under 0.01% of a Gaussian's mass
_SMALL_EXPONENT = 0.16


class Density(NamedTuple):
    """Each point within `bound` adds its weight times exp(-falloff × squared distance)."""

    tree: KDTree
    weights: np.ndarray
    """With a margin for the last read of a vector."""
    falloff: float
    bound: float
    """A squared distance."""
    squarings: int
    """See `_terms`."""


def kernel_density(tree: KDTree, weights: np.ndarray, bandwidth: float, flat: bool) -> Density:
    """With a flat ball of radius `bandwidth`, or a Gaussian of that standard deviation."""
    weights = np.append(weights, np.zeros(LANES))
    if flat:
        return Density(tree, weights, 0.0, float(bandwidth) ** 2, 0)
    reach = math.sqrt(tree.points.shape[1]) + _TAIL
    squarings = math.ceil(math.log2(reach**2 / 2 / _SMALL_EXPONENT))
    return Density(tree, weights, 0.5 / bandwidth**2, (reach * bandwidth) ** 2, squarings)


class Slope(NamedTuple):
    """What the kernel sees from each of some places."""

    value: np.ndarray
    shift: np.ndarray
    """(n, d): from the place to the kernel-weighted mean of the points; 0 where it sees none."""
    spread: np.ndarray
    """The points' weighted mean squared distance; a flat kernel's bound if one lies on its edge."""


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
    moments = np.empty(places.shape[1] * LANES)
    for i in range(start, stop):
        _sum_terms_at(density, places, i, slope, moments, stack, gaps)


@inlined
def _sum_terms_at(
    density: Density,
    places: np.ndarray,
    i: int,
    slope: Slope,
    moments: np.ndarray,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> None:
    tree, place = density.tree, places[i]
    total = squares = repeat_in_lanes(0.0)
    for axis in range(len(place)):
        store_lanes(moments, axis * LANES, total)
    on_edge, top = 0, start_search_around(tree, place, np.sqrt(density.bound), stack)
    while True:
        first, hits, top = next_hits(tree, place, density.bound, stack, top, gaps)
        if not hits:
            break
        squared = only_lanes(load_lanes(gaps, 0), hits)
        terms = _terms(density, first, hits, squared)
        total, squares = total + terms, squares + terms * squared
        on_edge |= lanes_at_most(squared * -1.0, -density.bound)
        for axis in range(len(place)):
            offsets = load_lanes(tree.columns[axis], first) - place[axis]
            store_lanes(moments, axis * LANES, load_lanes(moments, axis * LANES) + terms * offsets)
    value = slope.value[i] = sum_lanes(total)
    per_weight = 1 / value if value else 0.0
    for axis in range(len(place)):
        slope.shift[i, axis] = sum_lanes(load_lanes(moments, axis * LANES)) * per_weight
    flat_edge = on_edge and not density.falloff
    slope.spread[i] = density.bound if flat_edge else sum_lanes(squares) * per_weight


@inlined
def _terms(density: Density, first: int, hits: int, squared: Any) -> Any:
    """The vector of what the points in some lanes add.

    exp(x) is exp(x / 2ⁿ) squared n times. That argument is small enough for seven terms of the
    series to leave an error below 1e-9 of the kernel's height.
    """
    weights = only_lanes(load_lanes(density.weights, first), hits)
    if not density.falloff:
        return weights
    x = squared * (-density.falloff / (1 << density.squarings))
    x2 = x * x
    power = (x + 1.0) + x2 * (
        (x * (1 / 6) + 1 / 2) + x2 * ((x * (1 / 120) + 1 / 24) + x2 * (1 / 720))
    )
    for _ in range(density.squarings):
        power = power * power
    return weights * power


@kernel
def _sum_outer_products(
    start: int, stop: int, density: Density, places: np.ndarray, moments: np.ndarray
) -> None:
    stack, gaps = search_scratch()
    for i in range(start, stop):
        _sum_outer_products_at(density, places[i], moments[i], stack, gaps)


@inlined
def _sum_outer_products_at(
    density: Density, place: np.ndarray, moments: np.ndarray, stack: np.ndarray, gaps: np.ndarray
) -> None:
    tree, total = density.tree, 0.0
    top = start_search_around(tree, place, np.sqrt(density.bound), stack)
    while top:
        first, hits, top = next_hits(tree, place, density.bound, stack, top, gaps)
        terms = _terms(density, first, hits, only_lanes(load_lanes(gaps, 0), hits))
        total += sum_lanes(terms)
        for a in range(len(place)):
            along = terms * (load_lanes(tree.columns[a], first) - place[a])
            for b in range(len(place)):
                moments[a, b] += sum_lanes(along * (load_lanes(tree.columns[b], first) - place[b]))
    for a in range(len(place)):
        for b in range(len(place)):
            moments[a, b] /= total
