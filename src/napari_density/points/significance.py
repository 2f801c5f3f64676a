"""Whether clusters are more than chance: the same method, run on randomly placed points.

Labelling varies slowly over a cell, and falls off sharply at its edge or at that of a picked area.
A local mean would blur such an edge and make all within it look clustered. So the background is
the density of the fullest square that holds the point, which is true right up to an edge.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter, uniform_filter
from scipy.special import gammainc

from napari_density.methods.base import Method
from napari_density.model.progress import report
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import map_threads, run_chunks
from napari_density.points.items import Items, labels_or_noise, least_stay_chances, set_free
from napari_density.points.members import Centred
from napari_density.points.window import StudyWindow

_CELLS = 4  # along a side of the square
_MOST_CELLS = 3000  # along a side of the field
_FEWEST_IN_SQUARE, _SPARSE_QUANTILE = 38, 0.25
_EVEN_LEVEL = 0.05

_MOST_FIELDS = 39
_FEWEST_FIELDS = 4
_LARGEST_FIELD = 12_000
_WORK_IN_FIELDS = 3  # of the largest size
_CHEAP_AXES = 3
_RADII = 64  # each 2^¼ times the one before, and the last as long as the window
_FEWEST_PROBES, _MOST_PROBES, _MEMBERS_A_PROBE = 1, 12, 60
_GOLDEN_ANGLE = 2.399963  # its multiples spread evenly around a circle
_LEAST_EXPECTED = 1e-300  # so that no p-value underflows to 0
_TAIL = 20  # the chance clusters to which the tail is fitted
_FEWEST_IN_TAIL = 5


def estimate_background(plane: np.ndarray, width: float, even: np.ndarray) -> np.ndarray:
    """Points in a unit of area around each point: `even`, unless some square is too full for it.

    The square has this `width`, or more if it would hold too few of the sparser points.
    """
    side, enough = width / _CELLS, min(_FEWEST_IN_SQUARE, len(plane))
    while True:
        cells = tuple(_fill_gaps(np.floor((v - v.min()) / side)) for v in plane.T)
        shape, held = tuple(int(along.max()) + 1 for along in cells), enough / 4
        if max(shape) <= _MOST_CELLS:
            counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape))
            padded = np.pad(counts.reshape(shape).astype(float), _CELLS)
            squares = np.rint(uniform_filter(padded, _CELLS) * _CELLS**2)
            if (held := np.quantile(squares[_CELLS:, _CELLS:][cells], _SPARSE_QUANTILE)) >= enough:
                break
        side *= max(enough / held, 1.2) ** 0.5
    fullest = maximum_filter(squares, _CELLS, origin=-1)[_CELLS:, _CELLS:][cells]
    area = (side * _CELLS) ** 2
    most = np.argmax((fullest - even * area) / np.sqrt(even))
    if gammainc(fullest[most], even[most] * area) * np.count_nonzero(counts) > _EVEN_LEVEL:
        return even
    # The fullest of several squares is about one deviation too full.
    return np.maximum(even, (fullest - np.sqrt(fullest)) / area)


def _fill_gaps(cells: np.ndarray) -> np.ndarray:
    """Cell numbers in which no empty stretch is longer than a square, so that it costs nothing."""
    place, occupied = pd.factorize(cells, sort=True)
    return np.r_[0, np.cumsum(np.minimum(np.diff(occupied), _CELLS))].astype(np.intp)[place]


class Chance(NamedTuple):
    expected: float
    """The mean number of clusters among randomly placed points."""
    p_values: np.ndarray
    """For each cluster, the chance that random points hold any cluster as strong."""


def compare_with_chance(
    items: Items,
    groups: list[Any],
    clusters: Centred,
    window: StudyWindow,
    method: Method,
    radius: float,
    z_radius: float | None,
    blur: float = 0.0,
) -> Chance:
    """Compare the clusters with those of fields whose bodies are placed at random.

    A field holds one group, or for many points a part of one, in a box of the window's proportions.
    The fields' densities are those of the background, from its sparsest parts to its densest, and
    their clusters are weighted by the share of all items that each field stands for. Closeness
    within `blur` counts for no more than at that distance.
    """
    sizes = np.array([len(items.positions[rows]) for rows in groups])
    # For each item, how many the window would hold at its background's density; None for all.
    members = clusters.members
    crowds = None if items.background is None else items.background * window.area
    if crowds is None and len(groups) > 1:
        crowds = np.empty(len(items))
        crowds[np.concatenate(groups)] = np.repeat(sizes, sizes)
    own = np.full(len(members.counts), float(sizes[0]))
    if crowds is not None:
        own = members.reduce(np.maximum, crowds[members.rows])
    observed = measure_strengths(clusters, window, own, blur)

    # Neighbours are dearer to find in many dimensions, so the fields are smaller there.
    largest = int(_LARGEST_FIELD * np.clip(_CHEAP_AXES / items.positions.shape[1], 0.05, 1))
    fields = int(np.clip(_WORK_IN_FIELDS * largest // sizes.max(), _FEWEST_FIELDS, _MOST_FIELDS))
    # Seeded by the data, so that a run repeats exactly and no two files share their bad luck.
    rng = np.random.default_rng([len(items), *window.sides.astype(np.float32).view(np.uint32)])
    starts, drawn = np.r_[0, np.cumsum(sizes)], []
    for rank in (np.arange(fields) * 2 + 1) * len(items) // (2 * fields):
        report()
        group = np.searchsorted(starts, rank, "right") - 1
        crowd, within = sizes[group], rank - starts[group]
        if crowds is not None:
            crowd = np.partition(crowds[groups[group]], within)[within]
        field = _draw_random_field(items.take(groups[group]), window, largest, crowd, rng)
        drawn.append((field, crowd, sizes[group]))

    def strengths_and_weights(draw: tuple[Items, float, int]) -> tuple[np.ndarray, np.ndarray]:
        field, crowd, whole = draw
        made = Centred.of(field.positions, labels_or_noise(method, field.vectors(radius, z_radius)))
        # A part has as many as the whole where it is told how many, or is all one cluster.
        fixed = (method.given_n_clusters is not None) | (made.members.counts > len(field) / 2)
        found = measure_strengths(made, window, np.full(len(made.centres), crowd), blur)
        return found, len(items) / np.where(fixed, whole, len(field)) / fields

    found, weights = zip(*map_threads(strengths_and_weights, drawn), strict=True)
    unseen = len(items) / min(sizes.max(), largest) / (fields + 1)
    heaviest = 1 if items.bodies is None else np.bincount(items.bodies).max()
    null = np.concatenate(found), np.concatenate(weights)
    as_strong = _expected_as_strong(observed, *null, unseen, len(items), heaviest)
    p_values = np.minimum(-np.expm1(-as_strong), least_stay_chances(items, members))
    return Chance(float(null[1].sum()), p_values)


def _draw_random_field(
    items: Items, window: StudyWindow, largest: int, crowd: float, rng: np.random.Generator
) -> Items:
    """Some or all of the bodies, each moved whole to a random place in a box.

    They are as dense there as `crowd` items are in the window.
    """
    share = min(1.0, largest / len(items))
    if items.bodies is None:
        taken = items.take(rng.choice(len(items), round(share * len(items)), replace=False))
        bodies, shapes = np.arange(len(taken)), np.zeros_like(taken.positions)
    else:
        lots = rng.random(items.bodies.max() + 1)[items.bodies]
        taken = items.take(lots <= max(share, lots.min()))
        bodies, shapes = items.bodies[lots <= max(share, lots.min())], set_free(taken, rng)
    sides = _shrink(window.sides, len(taken) / crowd)
    # The longest side goes to x, and the shortest to z.
    box = np.zeros(items.positions.shape[1])
    box[len(box) - len(sides) :] = sides[::-1]
    moved = shapes + rng.random((bodies.max() + 1, len(box)))[bodies] * box
    return replace(taken, positions=np.mod(moved, box, out=np.zeros_like(moved), where=box > 0))


def _shrink(sides: np.ndarray, share: float) -> np.ndarray:
    """A box of that share of the volume. Long sides shrink first, so a slab keeps its depth."""
    if share > 1:
        return np.r_[sides[:2] * share ** (1 / len(sides[:2])), sides[2:]]
    volumes = np.cumsum(np.log(sides)) + np.log(share)
    for axes, log_volume in enumerate(volumes, 1):
        longest = np.exp(log_volume / axes)
        if axes == len(sides) or longest >= sides[axes]:
            return np.minimum(sides, longest)
    return sides


def measure_strengths(
    clusters: Centred, window: StudyWindow, crowds: np.ndarray, blur: float = 0.0
) -> np.ndarray:
    """How far each cluster's densest ball exceeds an even spread of `crowds` points.

    This is the scan statistic, the log likelihood ratio of a binomial count. Balls of many radii
    are tried around a few members, and only the cluster's own members count.
    """
    if not len(crowds) or not len(window.sides):
        return np.zeros(len(crowds))
    radii = window.sides[0] * 2 ** ((np.arange(_RADII) - _RADII + 1) / 4)
    shares = np.exp(window.log_share_within(np.maximum(radii, blur)))
    shares = np.maximum(shares, np.finfo(float).tiny)
    best = np.zeros(len(crowds))
    members, crowds = clusters.members, np.maximum(crowds, clusters.members.counts).astype(float)
    squares = np.empty(len(members.rows))
    scratch = squares, squares.view(np.int64), np.zeros_like(clusters.centres)
    arguments = clusters.offsets, members.starts, radii[0] ** 2, shares, crowds, best, *scratch

    def scan(start: int, stop: int) -> None:
        _scan(start, stop, *arguments, np.empty(_RADII + 1, np.int64))

    run_chunks(scan, len(best), first=16)
    return best


@inlined
def _nearest_member(own: np.ndarray, place: np.ndarray, squares: np.ndarray) -> tuple[int, float]:
    """The member nearest a place, and the sum of the squared distances, kept in `squares`."""
    nearest, least, total = 0, np.inf, 0.0
    for row in range(len(own)):
        squared = 0.0
        for axis in range(len(place)):
            step = own[row, axis] - place[axis]
            squared += step * step
        squares[row], total = squared, total + squared
        nearest, least = row if squared < least else nearest, min(least, squared)
    return nearest, total


@kernel
def _scan(
    start: int,
    stop: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    smallest: float,
    shares: np.ndarray,
    crowds: np.ndarray,
    best: np.ndarray,
    all_squares: np.ndarray,
    bits: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The probes are the member nearest the centre, and those nearest to places around it.

    The balls' squared radii are `smallest` times the powers of √2. The last four arguments
    are scratch: a float for each member, the same as integers, a place for each cluster, and rings.
    """
    for cluster in range(start, stop):
        first, end = starts[cluster], starts[cluster + 1]
        own, squares, place = offsets[first:end], all_squares[first:end], places[cluster]
        others, spread = crowds[cluster] - 1, 0.0
        for probe in range(min(_FEWEST_PROBES + len(own) // _MEMBERS_A_PROBE, _MOST_PROBES)):
            centre, total = _nearest_member(own, place, squares)
            spread = spread if probe else np.sqrt(total / len(own))
            for axis in range(len(place)):
                place[axis] = spread * np.sin(_GOLDEN_ANGLE * probe + axis * np.pi / 2)
            _nearest_member(own, own[centre], squares)
            for ring in range(len(counts)):
                counts[ring] = 0
            for row in range(len(own)):
                relative = squares[row] / smallest
                squares[row] = relative * relative
            for row in range(first, end):  # the exponent of a float is its logarithm, rounded down
                counts[min(max((bits[row] >> 52) - 1022, 0), _RADII)] += 1
            within = -1  # the probe itself is no evidence
            for ring in range(_RADII):
                within += counts[ring]
                expected = others * shares[ring]
                if counts[ring] and within > expected:
                    ratio = within * np.log(within / expected)
                    if within < others and ratio > best[cluster]:
                        ratio += (others - within) * np.log((others - within) / (others - expected))
                    best[cluster] = max(best[cluster], ratio)


def _expected_as_strong(
    observed: np.ndarray,
    null: np.ndarray,
    weights: np.ndarray,
    unseen: float,
    size: int,
    heaviest: int,
) -> np.ndarray:
    """How many chance clusters reach each observed strength.

    They are counted where the fields hold enough of them, with `unseen` added for one more field
    that might have. Beyond, their number falls off exponentially, as a scan statistic's does.
    """
    order = np.argsort(-null)
    null, reached = null[order], np.r_[0.0, np.cumsum(weights[order])]
    counted = reached[np.searchsorted(-null, -observed, side="right")] + unseen
    # Chernoff's bound for one ball, times all the balls that could have been tried.
    bound = np.maximum(size * _RADII * np.exp(-observed / heaviest), _LEAST_EXPECTED)
    tail = min(_TAIL, len(null) - 1)
    if tail < _FEWEST_IN_TAIL:
        return np.minimum(counted, bound)
    # The fall-off is itself estimated, which the Lomax form allows for.
    total_excess = max(float((null[:tail] - null[tail]).sum()), tail)
    beyond = np.maximum(observed - null[tail], 0)
    fitted = (reached[tail] + unseen) * (1 + beyond / total_excess) ** -tail
    return np.minimum(np.where(beyond > 0, fitted, counted), bound)
