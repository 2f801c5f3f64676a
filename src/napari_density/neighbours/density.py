"""The kernel density of weighted points: its value, and the kernel's mean, at any place."""

import math
from typing import NamedTuple

import numpy as np

from napari_density.neighbours.intrinsics import (
    LANES,
    Vector,
    choose_lanes,
    lanes_at_most,
    load_lanes,
    multiply_add,
    pop_lane,
    repeat_in_lanes,
    squared_gaps,
    store_lanes,
    sum_lanes,
)
from napari_density.neighbours.jit import inlined, loop
from napari_density.neighbours.kdtree import (
    CLOSED,
    KDTree,
    Scratch,
    fill_packet,
    next_hits,
    next_leaf,
    packet_count,
    search_scratch,
    start_search,
)
from napari_density.neighbours.threads import run_chunks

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
    return climb(density, places.copy(), 1, 0.0)


def climb(density: Density, places: np.ndarray, steps: int, shortest: float) -> Slope:
    """Move the places by so many steps of mean shift, each until one is no longer than `shortest`.

    Returns what each saw before its last step.
    """
    slope = Slope(np.empty(len(places)), np.zeros(places.shape), np.empty(len(places)))
    arguments = density, places, steps, float(shortest) ** 2, slope
    room = search_scratch(density.tree, LANES, (places.shape[1] + 2) * LANES)
    run_chunks(_climb, packet_count(len(places)), *arguments, first=1, scratch=room)
    return slope


def covariance_at(density: Density, places: np.ndarray) -> np.ndarray:
    """(n, d, d): the kernel-weighted mean outer product of the points' offsets from each place."""
    moments, room = np.zeros((*places.shape, places.shape[1])), search_scratch(density.tree)
    run_chunks(_sum_outer_products, len(places), density, places, moments, first=1, scratch=room)
    return moments / slope_at(density, places).value[:, None, None]


@loop
def _climb(
    start: int,
    stop: int,
    density: Density,
    places: np.ndarray,
    steps: int,
    still: float,
    slope: Slope,
    scratch: Scratch,
) -> None:
    packet, sums = scratch.packet, scratch.more
    for first in range(start * LANES, stop * LANES, LANES):
        moving = (1 << fill_packet(packet, places, first, density.bound)) - 1
        for _ in range(steps):
            lanes, on_edge = moving, _sum_terms(density, places, first, scratch)
            while lanes:
                lane, lanes = pop_lane(lanes)
                i, own, squared = first + lane, sums[lane], 0.0
                value = slope.value[i] = sum_lanes(load_lanes(own, 0))
                per_weight = 1 / value if value else 0.0
                for axis in range(places.shape[1]):
                    shift = sum_lanes(load_lanes(own, (2 + axis) * LANES)) * per_weight
                    slope.shift[i, axis], squared = shift, squared + shift * shift
                    packet[axis, lane] = places[i, axis] = places[i, axis] + shift
                spread = sum_lanes(load_lanes(own, LANES)) * per_weight
                slope.spread[i] = density.bound if on_edge >> lane & 1 else spread
                if squared <= still:
                    packet[-1, lane], moving = CLOSED, moving ^ 1 << lane


@inlined
def _sum_terms(density: Density, places: np.ndarray, first: int, scratch: Scratch) -> int:
    """A place's row of `sums` gets vectors of its terms: plain, by the square, by each offset.

    Returns the lanes that have a point on the edge of a flat kernel.
    """
    stack, _, packet, sums = scratch
    tree, dims = density.tree, places.shape[1]
    for lane in range(LANES):
        for vector in range(dims + 2):
            store_lanes(sums[lane], vector * LANES, repeat_in_lanes(0.0))
    on_edge, top = 0, start_search(1, stack)
    while top:
        leaf, lanes, top = next_leaf(tree, packet, stack, top)
        points, count = tree.runs[leaf, 0], tree.runs[leaf, 1] - tree.runs[leaf, 0]
        weights = choose_lanes((1 << count) - 1, load_lanes(density.weights, points), 0.0)
        while lanes:
            lane, lanes = pop_lane(lanes)
            place, own = places[first + lane], sums[lane]
            squared = squared_gaps(tree.columns, points, place)
            terms = _terms(density, weights, squared)
            store_lanes(own, 0, load_lanes(own, 0) + terms)
            _add_to(own, 1, terms, squared)
            for axis in range(dims):
                _add_to(own, 2 + axis, terms, load_lanes(tree.columns[axis], points) - place[axis])
            if not density.falloff:
                inside = choose_lanes(lanes_at_most(terms, 0.0), repeat_in_lanes(0.0), squared)
                on_edge |= int(lanes_at_most(repeat_in_lanes(density.bound), inside) > 0) << lane
    return on_edge


@inlined
def _add_to(sums: np.ndarray, place: int, terms: Vector, factors: Vector) -> None:
    store_lanes(sums, place * LANES, multiply_add(terms, factors, load_lanes(sums, place * LANES)))


@inlined
def _terms(density: Density, weights: Vector, squared: Vector) -> Vector:
    """The vector of what points of these weights add.

    exp(x) is exp(x / 2ⁿ) squared n times. That argument is small enough for seven terms of the
    series to leave an error below 1e-9 of the kernel's height.
    """
    if density.falloff:
        x = squared * (-density.falloff / (1 << density.squarings))
        power = multiply_add(x, 1 / 720, 1 / 120)
        for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
            power = multiply_add(power, x, coefficient)
        for _ in range(density.squarings):
            power = power * power
        weights = weights * power
    return choose_lanes(lanes_at_most(squared, density.bound), weights, 0.0)


@loop
def _sum_outer_products(
    start: int, stop: int, density: Density, places: np.ndarray, out: np.ndarray, scratch: Scratch
) -> None:
    stack, gaps, _, _ = scratch
    for i in range(start, stop):
        tree, place, moments = density.tree, places[i], out[i]
        top = start_search(1, stack)
        while top:
            first, hits, top = next_hits(tree, place, density.bound, stack, top, gaps)
            weights = choose_lanes(hits, load_lanes(density.weights, first), 0.0)
            terms = _terms(density, weights, load_lanes(gaps, 0))
            for a in range(len(place)):
                along = terms * (load_lanes(tree.columns[a], first) - place[a])
                for b in range(len(place)):
                    offsets = load_lanes(tree.columns[b], first) - place[b]
                    moments[a, b] += sum_lanes(along * offsets)
