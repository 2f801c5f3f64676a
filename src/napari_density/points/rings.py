"""Rings of one radius in a plane, by a Hough transform.

Where rings touch, the points are densest at the contacts, which is where any bell would settle.
So each pair of near points proposes two centres, and a likelihood ratio judges those.
"""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree as SciPyTree

from napari_density.model.progress import report
from napari_density.model.units import round_digits
from napari_density.neighbours.balls import UNWEIGHTED, weight_within
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    build_tree,
    next_hits,
    search_scratch,
    start_search,
)
from napari_density.neighbours.nearest import nearest_neighbours
from napari_density.neighbours.threads import run_chunks
from napari_density.points.sampling import pick_middle_rows, pick_spaced, put_in_fixed_order

FEWEST_ALIKE = 6
"""Fewer clusters share no width: any square field is stable as four."""

# In radii. A point's log likelihood ratio is that of a Gaussian ring against an even disc.
_DISC, _THICKNESS, _SPACING, _DIAMETER = 1.25, 0.17, 1.85, 2.2
_ON_RING, _IN_HOLE, _RING_COST = 0.8, -1.6, 5.0
_LEAST_GAIN = 0.055  # for each point; rings give over 0.08, and other patterns under 0.04
_SMALLEST_SHARE = 0.45  # of the points of a typical ring
_NEIGHBOURS = 12  # within a radius of a point, down to which dense rings are thinned
_STUDIED, _PROBES = 600, 100  # points
_STEPS = 4


def find_ring_diameter(points: np.ndarray, diameters: Iterable[float]) -> float | None:
    """That of the rings which the points form, if it is within a step of these rising diameters."""
    if points.shape[1] < 2 or len(points) < FEWEST_ALIKE * _NEIGHBOURS:
        return None
    plane = put_in_fixed_order(_flatten(points[pick_middle_rows(points, 20 * _STUDIED)]))
    whole, tried = build_tree(plane), []
    for radius in (diameter / _DIAMETER for diameter in diameters):
        report()
        step = _choose_step(whole, radius)
        if len(plane) < FEWEST_ALIKE * _NEIGHBOURS * step:
            break
        tree = build_tree(plane[pick_middle_rows(plane, min(_STUDIED, len(plane) // step), step)])
        tried.append((_propose_centres(tree, radius)[1].clip(0).mean(), radius, tree))
    if not tried:
        return None
    _, radius, tree = max(tried, key=lambda each: each[0])
    radius, _, gains = _fit_rings(tree, radius)
    gains = gains[gains > 0]
    is_clear = len(gains) >= FEWEST_ALIKE and gains.sum() > _LEAST_GAIN * len(tree.points)
    return round_digits(_DIAMETER * radius) if is_clear else None


def label_rings(points: np.ndarray, diameter: float) -> np.ndarray | None:
    """Each point's ring from 1, or 0. None unless the points form rings of about this diameter."""
    if not (found := find_ring_diameter(points, diameter * np.array([0.9, 1, 1.1]))):
        return None
    plane, radius = _flatten(points), found / _DIAMETER
    ordered = put_in_fixed_order(plane)
    step = _choose_step(build_tree(ordered), radius)
    thinned = ordered[pick_middle_rows(ordered, len(plane) // step, step)]
    centres = _fit_rings(build_tree(thinned), radius)[1]
    nearest = SciPyTree(centres).query(plane, distance_upper_bound=(_DISC + _THICKNESS) * radius)[1]
    counts = np.bincount(nearest, minlength=len(centres) + 1)
    counts[-1] = 0  # of the points on no ring
    kept = counts > _SMALLEST_SHARE * (counts @ counts) / counts.sum()
    return (np.cumsum(kept, dtype=np.int32) * kept)[nearest]


def _flatten(points: np.ndarray) -> np.ndarray:
    """The points along the two axes on which they spread most, whatever a few failed fits do."""
    lower, upper = np.quantile(points, [0.05, 0.95], axis=0)
    return points.take(np.sort(np.argsort(lower - upper)[:2]), axis=1)


def _count_neighbours(tree: KDTree, radius: float) -> int:
    probes = tree.points[:: len(tree.points) // _PROBES + 1].copy()
    return int(np.median(weight_within(tree, UNWEIGHTED, radius, probes)))


def _choose_step(tree: KDTree, radius: float) -> int:
    return round(_count_neighbours(tree, radius) / _NEIGHBOURS) or 1


def _propose_centres(tree: KDTree, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Those of both circles through each point and a partner about a radius away, with gains."""
    rank = min(_count_neighbours(tree, radius), _NEIGHBOURS)
    half = (tree.points[nearest_neighbours(tree, rank).points[:, -1]] - tree.points) / 2
    squares = np.maximum((half**2).sum(axis=1, keepdims=True), (radius * 1e-9) ** 2)
    across = half[:, ::-1] * [1, -1] * np.sqrt(np.maximum(radius**2 / squares - 1, 0))
    centres = np.vstack([tree.points + half + across, tree.points + half - across])
    return centres, _score(tree, centres, radius)[:, 0]


def _fit_rings(tree: KDTree, radius: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The refined radius, centres that keep their distance, and each one's gain."""
    centres, gains = _propose_centres(tree, radius)
    centres = centres[np.argsort(-gains)[: 1 + np.count_nonzero(gains > -_RING_COST)]]
    centres = centres[pick_spaced(centres, _SPACING * radius)]
    for _ in range(_STEPS):
        scores = _score(tree, centres, radius)
        centres += 2 * radius * scores[:, 2:]
        radius *= 1 + np.median(scores[:, 1])
    return radius, centres, _score(tree, centres, radius)[:, 0]


def _score(tree: KDTree, centres: np.ndarray, radius: float) -> np.ndarray:
    scores, room = np.zeros((len(centres), 4)), search_scratch(tree)
    run_chunks(_score_rings, len(centres), tree, centres, radius, scores, first=2048, scratch=room)
    return scores


@loop
def _score_rings(
    start: int,
    stop: int,
    tree: KDTree,
    centres: np.ndarray,
    radius: float,
    scores: np.ndarray,
    scratch: Scratch,
) -> None:
    """The gain of each ring, and how far its points lie outside it on average: in all, y and x.

    Rayleigh's statistic is taken off for up to four lobes, so that a few blobs make no ring.
    """
    stack, squared = scratch.stack, scratch.gaps
    for ring in range(start, stop):
        centre, top = centres[ring], start_search(1, stack)
        gain, count, mass, outside = -_RING_COST, 1e-9, 1e-300, 0.0
        pull = one = two = three = four = 0j
        while top:
            first, hits, top = next_hits(tree, centre, (_DISC * radius) ** 2, stack, top, squared)
            while hits:
                lane, hits = pop_lane(hits)
                distance, point = np.sqrt(squared[lane]), tree.points[first + lane]
                off = distance / radius - 1
                ratio = _ON_RING - (off / _THICKNESS) ** 2
                gain += max(ratio, _IN_HOLE)
                if ratio > _IN_HOLE:
                    way = complex(point[0] - centre[0], point[1] - centre[1]) * (1 / distance)
                    weight = (ratio - _IN_HOLE) ** 2 / distance  # or neighbours would widen it
                    count, mass = count + 1, mass + weight
                    outside, pull = outside + weight * off, pull + weight * off * way
                    twice = way * way
                    one, two = one + way, two + twice
                    three, four = three + twice * way, four + twice * twice
        for lobes in (one, two, three, four):
            gain -= (lobes.real**2 + lobes.imag**2) / count - 1
        scores[ring, 0], scores[ring, 1] = gain, outside / mass
        scores[ring, 2], scores[ring, 3] = pull.real / mass, pull.imag / mass
