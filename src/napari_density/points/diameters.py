"""Clusters of one width: parting those that touch, and the widths at which the parts are stable.

Round bells of a fixed size share the points by expectation maximisation, and those that come
close unite. Unlike peaks of the density they compete for points, so two that touch stay two.
Rings that touch are told apart by `rings`.
"""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_density.model.progress import report
from napari_density.model.units import round_digits
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.nearest import squared_distance
from napari_density.neighbours.threads import run_chunks
from napari_density.points.members import Centred
from napari_density.points.rings import label_rings

# In diameters. The bell is about a Gaussian of 0.46; a narrower one would halve a blurred ring.
_REACH, _SUPPORT = 1.0, 1.25
_FIRST_SPACING, _LAST_SPACING = 0.4, 0.8  # of the centres
_WIDEST_SINGLE = 0.6  # radius of gyration
_SAME_PLACE = 0.1
THIN = 0.5  # times as wide as long; round parts have about 0.75
_STEPS = 8
_TIE_BREAK = 1e-6  # the weight of each further axis in the order of the points
_SMALLEST_SHARE = 0.25  # of the part that a typical point is in

_WIDTH_STEP, _MOST_STEPS = 2 ** (1 / 4), 32
_BY_CHANCE, _STABLE, _CERTAIN = 0.65, 0.8, 0.97  # shares of the points; the first is along a curve
_FEWEST_MEMBERS = 8
_WITHIN_WIDTH = 0.8  # of the members: the rim of a blurred ring, or 1.8 deviations of a Gaussian


class Level(NamedTuple):
    """A width at which the clusters are stable."""

    diameter: float
    clusters: int
    stability: float
    steps: int = 1
    """For how many steps of the width they stay so."""

    @property
    def evidence(self) -> float:
        """In deviations, which are the same for any share after the arcsine of its root."""
        excess = np.arcsin(self.stability**0.5) - np.arcsin(_BY_CHANCE**0.5)
        return float(2 * excess * self.clusters**0.5)


def part_clusters(
    points: np.ndarray, labels: np.ndarray, diameter: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """Labels in which clusters too wide for one are parted. A part far too light is noise.

    A filament stays whole, since its parts are thin. So does, among rings, what is not made of any.
    """
    members, _, offsets = Centred.of(points, labels)
    squares = members.mean(np.einsum("ij,ij->i", offsets, offsets))
    if not (is_wide := squares > (_WIDEST_SINGLE * diameter) ** 2).any():
        return labels
    own = members.spread_out(is_wide)
    rows, whole = members.rows[own], len(is_wide)
    if (rings := label_rings(points.take(members.rows, axis=0), diameter)) is not None:
        parts = rings[own]
        is_wide &= members.mean(1.0 * (rings > 0)) > 0.5
    else:
        parts = _find_parts(offsets.compress(own, axis=0) / diameter, members.counts[is_wide])
        is_wide &= ~_are_thin(points.take(rows, axis=0)[:, -2:], parts, labels[rows] - 1, whole)
    parted, is_cut = labels.copy(), is_wide[labels[rows] - 1]
    parted[rows[is_cut]] = np.where(parts, whole + parts, 0)[is_cut]
    masses = np.bincount(parted, weights, whole + 1)[1:]
    least = _SMALLEST_SHARE * np.median(masses[masses > 0])
    kept = np.r_[False, masses > least * (np.arange(len(masses)) >= whole)]
    return (np.cumsum(kept, dtype=np.int32) * kept).take(parted)


def _are_thin(plane: np.ndarray, parts: np.ndarray, clusters: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` clusters, whether its parts are far longer than wide on the whole."""
    pieces = Centred.of(plane, parts)
    firsts = pieces.members.rows[pieces.members.starts[:-1]]
    return np.bincount(clusters[firsts], np.divide(*pieces.widths_and_lengths) - THIN, count) < 0


def find_centres(
    points: np.ndarray, diameter: float, backwards: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the bells among the points, and each point's bell from 1, or 0."""
    parts = _find_parts(points * ((-1 if backwards else 1) / diameter), np.array([len(points)]))
    return Centred.of(points, parts).centres, parts


def list_widths(points: np.ndarray) -> np.ndarray:
    """Rising widths, from the narrowest at which a cluster would have enough members."""
    if len(points) < _FEWEST_MEMBERS:
        return np.empty(0)
    reach = KDTree(points).query(points[:: len(points) // 500 + 1], [_FEWEST_MEMBERS])[0]
    narrowest = np.median(reach)
    return narrowest * _WIDTH_STEP ** np.arange(_MOST_STEPS if narrowest else 0)


def find_stable_levels(points: np.ndarray, steps: int = _MOST_STEPS) -> list[Level]:
    """From narrow to wide.

    A width is stable if most points keep their centre when it grows by a step and the centres are
    seeded from the other end. Each run of such widths is one level, measured on its clusters.
    """
    rungs: list[Level] = []
    widths = list_widths(points)[2 : steps + 3]  # bells of the first two hold too few
    found = ((w, *find_centres(points, w, step % 2 == 1)) for step, w in enumerate(widths))
    for (width, centres, parts), (_, wider, wider_parts) in pairwise(found):
        if len(centres) < 2:
            break
        report()
        own = parts[parts > 0] - 1
        moves = np.linalg.norm(centres[own] - wider[wider_parts[parts > 0] - 1], axis=1)
        stability = min(np.sum(moves < _SAME_PLACE * width) / len(points), _CERTAIN)
        stability *= len(own) >= _FEWEST_MEMBERS * len(centres)
        distances = np.linalg.norm(points[parts > 0] - centres[own], axis=1)
        diameter = max(2 * np.quantile(distances, _WITHIN_WIDTH), width)
        rungs.append(Level(round_digits(diameter), len(centres), stability))
    runs = [list(run) for ok, run in groupby(rungs, lambda r: r.stability >= _STABLE) if ok]
    return [max(run, key=lambda rung: rung.stability)._replace(steps=len(run)) for run in runs]


def _find_parts(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each point's part from 1, or 0, for groups that lie in turn. Lengths are in diameters."""
    group, starts = np.repeat(np.arange(len(sizes)), sizes), np.r_[0, np.cumsum(sizes)]
    along = points @ _TIE_BREAK ** np.arange(points.shape[1])
    order, parts = np.argsort(along + 2 * np.ptp(along) * group), np.zeros(len(points), np.int32)
    scratch = np.zeros((2, *points.shape)), np.zeros((3, len(points)))
    ordered = points.take(order, axis=0)
    run_chunks(_part_groups, len(sizes), ordered, starts, parts, *scratch, first=16)
    earlier = np.r_[0, np.cumsum(np.maximum.reduceat(parts, starts[:-1]))]
    parts[order] = np.where(parts, earlier[group] + parts, 0)
    return parts


@kernel
def _part_groups(
    start: int,
    stop: int,
    points: np.ndarray,
    starts: np.ndarray,
    parts: np.ndarray,
    vectors: np.ndarray,
    values: np.ndarray,
) -> None:
    """Each group is sorted along the first axis, so all that a centre reaches is in one strip.

    Every point starts as a centre, which keeps that row, and has no mass once it has united.
    """
    centres, sums = vectors[0], vectors[1]
    masses, totals, nearest = values[0], values[1], values[2]
    for group in range(start, stop):
        first, end = starts[group], starts[group + 1]
        for row in range(first, end):
            masses[row], nearest[row] = 1.0, _REACH**2
            for axis in range(points.shape[1]):
                centres[row, axis] = points[row, axis]
        for step in range(_STEPS + 1):
            spacing = _FIRST_SPACING + (_LAST_SPACING - _FIRST_SPACING) * step / _STEPS
            _unite_close(points, first, end, spacing, spacing + min(step, _REACH), centres, masses)
            if step < _STEPS:
                _share_points(points, first, end, centres, masses, totals, sums)
        typical, count = 0.0, 0
        for own in range(first, end):
            typical += masses[own] ** 2 / (end - first)
        for own in range(first, end):
            if masses[own] >= _SMALLEST_SHARE * typical:
                count += 1
                row = first + np.searchsorted(points[first:end, 0], centres[own, 0] - _REACH)
                while row < end and points[row, 0] < centres[own, 0] + _REACH:
                    squared = squared_distance(points, row, centres, own)
                    if squared < nearest[row]:
                        nearest[row], parts[row] = squared, count
                    row += 1


@inlined
def _unite_close(
    points: np.ndarray,
    first: int,
    end: int,
    spacing: float,
    strip: float,
    centres: np.ndarray,
    masses: np.ndarray,
) -> None:
    for a in range(first, end):
        b = a + 1
        while masses[a] and b < end and points[b, 0] < points[a, 0] + strip:
            if masses[b] and squared_distance(centres, a, centres, b) < spacing**2:
                share = masses[b] / (masses[a] + masses[b])
                for axis in range(points.shape[1]):
                    centres[a, axis] += share * (centres[b, axis] - centres[a, axis])
                masses[a], masses[b] = masses[a] + masses[b], 0.0
            b += 1


@inlined
def _share_points(
    points: np.ndarray,
    first: int,
    end: int,
    centres: np.ndarray,
    masses: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """One step of expectation maximisation: sum each point's terms, then move to its shares."""
    along, totals[first:end] = points[first:end, 0], 0.0
    for moving in range(2):
        for own in range(first, end):
            if not masses[own]:
                continue
            row, mass = first + np.searchsorted(along, centres[own, 0] - _REACH), 0.0
            while row < end and points[row, 0] < centres[own, 0] + _REACH:
                squared = squared_distance(points, row, centres, own)
                if squared < _REACH**2:
                    term = masses[own] * (1 - squared / _SUPPORT**2) ** 3
                    if moving:
                        mass += term / totals[row]
                        for axis in range(points.shape[1]):
                            sums[own, axis] += term / totals[row] * points[row, axis]
                    else:
                        totals[row] += term
                row += 1
            if moving:
                masses[own] = mass
                for axis in range(points.shape[1]):
                    centres[own, axis], sums[own, axis] = sums[own, axis] / (mass or 1.0), 0.0
