"""The radius and count at which DBSCAN agrees best with a sketch."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.scale import Scale
from napari_density.model.progress import aside
from napari_density.points.choice.sketch import Sketch
from napari_density.points.choice.views import View
from napari_density.points.items import labels_or_noise

Place = tuple[int, int, int]
"""Steps of the radius from the pilot, of the count from the fewest, and of the smallest size."""

_RADIUS_STEP, _COUNT_STEP, _SMALLEST_STEP = 2 ** (1 / 4), 2 ** (1 / 6), 3.0
_FIRST_RADII, _ANY_RADII = (-4, -1, 2), range(-12, 13, 2)
_FIRST_CORE_SHARES = (0.4, 0.75, 0.98)  # of the clustered points
# A larger radius holds more, so the best pairs lie along a diagonal ridge.
_MOVES, _MOST_MOVES = ((0, 1, 0), (0, 2, 0), (1, 0, 0), (1, 2, 0), (2, 4, 0)), 12
_WIDE_MOVES, _MOST_WIDE_MOVES = ((0, 3, 0), (2, 0, 0), (2, 4, 0), (0, 0, 1)), 3
_FEWEST = 3
_COUNT_COST = 0.002  # of two scales that do as well, the lower count loses fewer faint clusters
_GIANT = 4.0  # times the median cluster
_IMAGINED_NOISE = 0.1
_SMALL_QUANTILE = 0.1
_SMALLEST_SHARE = 0.5  # of a small cluster in the sketch


def best_scale(
    view: View,
    sketch: Sketch,
    pilot: float,
    radius: float | None,
    count: float | None,
    method: Method | None,
    false_cost: float = 0.0,
) -> Scale:
    """Climb from a few first guesses, with DBSCAN, which is quick, and then on with `method`.

    The scale is for all points, not just those in view. A `radius` or `count` that is given is
    kept. `false_cost` is charged for the share of the clusters that lie in the background.
    """
    weighed, alone = _without_giants(sketch), len(sketch.sizes) == 1
    small = _SMALLEST_SHARE * float(np.quantile(sketch.sizes, _SMALL_QUANTILE, method="lower"))

    def scale_at(place: Place) -> Scale:
        held = max(1, round(view.thinned(count) if count else _FEWEST * _COUNT_STEP ** place[1]))
        smallest = max(held, small * _SMALLEST_STEP ** place[2])
        return Scale(radius or rounded(pilot * _RADIUS_STEP ** place[0]), held, smallest, alone)

    @cache
    @aside()
    def agreement_of(filled: Method) -> float:
        labels = labels_or_noise(filled, view.points)
        if not labels.any():
            return -1.0
        return agreement(weighed, labels) - false_cost * _false_share(sketch, labels)

    def climb(tried: Method, places: list[Place], moves: tuple[Place, ...], most: int) -> Place:
        def score(place: Place) -> float:
            scale = scale_at(place)
            return agreement_of(tried.at_scale(scale)) - _COUNT_COST * np.log2(scale.count)

        best = max(places, key=score)
        for _ in range(most):
            steps = (np.add(best, sign * np.array(move)) for move in moves for sign in (1, -1))
            around = [(int(r), max(int(c), 0), min(int(s), 0)) for r, c, s in steps]
            best, before = max([best, *around], key=score), best
            if best == before:
                break
        return best

    guesses = _first_guesses(view, sketch, scale_at, _ANY_RADII if count else _FIRST_RADII)
    place = climb(DBSCAN(), guesses, _MOVES, _MOST_MOVES)
    if method is not None and not isinstance(method, DBSCAN):
        # A low count suits DBSCAN where there is no background, but smooths too little for others.
        place = climb(
            method,
            [place, *guesses[1::3], (*place[:2], -2), (*place[:2], -5)],
            _WIDE_MOVES,
            _MOST_WIDE_MOVES,
        )
    return for_all_points(scale_at(place), view, count)


def for_all_points(scale: Scale, view: View, count: float | None) -> Scale:
    """A scale that was found in a view, with its thinning undone."""
    count = count or 1 + (scale.count - 1) / view.kept
    smallest = max(count, scale.smallest / view.kept)
    return Scale(scale.radius, count, smallest, scale.alone and view.is_whole)


def rounded(length: float) -> float:
    """To the three digits that a summary shows, so that typing them in repeats the run."""
    return float(f"{length:.3g}")


def _first_guesses(
    view: View, sketch: Sketch, scale_at: Callable[[Place], Scale], steps: Iterable[int]
) -> list[Place]:
    """For each radius, the counts that make some, most and all of the clustered points core."""
    core = sketch.sizes.sum() / len(view.points) * np.array(_FIRST_CORE_SHARES)
    guesses = []
    for step in steps:
        held = 1 + view.neighbours_within(scale_at((step, 0, 0)).radius)
        counts = np.log(np.quantile(held, 1 - core) / _FEWEST) / np.log(_COUNT_STEP)
        guesses += [(step, max(0, round(count)), 0) for count in counts]
    return guesses


def _without_giants(sketch: Sketch) -> Sketch:
    """Pairs grow as the square of a size, so one bright bead would outvote all other clusters."""
    sizes = sketch.sizes
    weights = np.r_[1.0, np.minimum(1.0, _GIANT * np.quantile(sizes, 0.5, method="lower") / sizes)]
    return sketch._replace(shares=sketch.shares * weights[sketch.clusters])


def _false_share(sketch: Sketch, labels: np.ndarray) -> float:
    """The share of the clusters in `labels` that are mostly the sketch's background."""
    lean = np.where(sketch.clusters, sketch.shares, -sketch.shares)
    return float(np.mean(np.bincount(labels[sketch.rows], lean, labels.max() + 1)[1:] < 0))


def agreement(sketch: Sketch, labels: np.ndarray) -> float:
    """The adjusted Rand index that `labels` can expect if the sketch is right, noise as a class.

    Some imagined noise, on which both agree, gives the index a meaning for a single cluster.
    """
    total = float(sketch.shares.sum())
    imagined, alone = _IMAGINED_NOISE * total, float(sketch.shares @ sketch.shares)

    def pairs(classes: np.ndarray) -> float:
        sizes = np.bincount(classes, sketch.shares)
        sizes[0] += imagined
        return float(sizes @ sizes) - alone

    found = labels[sketch.rows].astype(np.int64)
    in_both = pairs(found * (sketch.clusters.max() + 1) + sketch.clusters)
    in_sketch, in_labels = pairs(sketch.clusters), pairs(found)
    by_chance = in_sketch * in_labels / ((total + imagined) ** 2 - alone)
    return (in_both - by_chance) / ((in_sketch + in_labels) / 2 - by_chance)
