"""The radius and count at which DBSCAN agrees best with a sketch."""

from functools import cache

import numpy as np

from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.scale import Scale
from napari_density.model.progress import stage
from napari_density.points.choice.sketch import Sketch
from napari_density.points.choice.views import View

_RADIUS_STEP, _COUNT_STEP = 2 ** (1 / 4), 2 ** (1 / 6)
_FIRST_RADII = (-4, -1, 2)  # steps from the pilot radius
_FIRST_CORE_SHARES = (0.4, 0.75, 0.98)  # of the clustered points
# A larger radius holds more, so the best pairs lie along a diagonal ridge.
_MOVES = ((0, 1), (0, 2), (1, 0), (1, 2), (2, 4))
_MOST_MOVES = 12
_FEWEST = 3
_COUNT_COST = 0.002  # of two scales that do as well, the lower count loses fewer faint clusters
_GIANT = 4.0  # times the median cluster
_IMAGINED_NOISE = 0.1
_SMALLEST_SHARE = 0.5  # of a small cluster in the sketch


def best_scale(
    view: View, sketch: Sketch, pilot: float, radius: float | None, count: float | None
) -> Scale:
    """Climb from a few first guesses. A `radius` or `count` that is given is kept."""

    def parameters(place: tuple[int, int]) -> tuple[float, int]:
        held = round(count or _FEWEST * _COUNT_STEP ** max(place[1], 0))
        return radius or pilot * _RADIUS_STEP ** place[0], max(held, 1)

    weighed = _without_giants(sketch)

    @cache
    def score(eps: float, min_samples: int) -> float:
        with stage("Choosing parameters", 0.5, 0.5):
            labels = DBSCAN(eps, min_samples).fit(view.points).labels
        return agreement(weighed, labels) - _COUNT_COST * np.log2(min_samples)

    def best_of(places: list[tuple[int, int]]) -> tuple[int, int]:
        return max(places, key=lambda place: score(*parameters(place)))

    clustered = sketch.sizes.sum() / len(view.points)
    guesses = []
    for step in range(-12, 13, 2) if count else _FIRST_RADII:
        held = 1 + view.neighbours_within(parameters((step, 0))[0])
        for least in np.quantile(held, 1 - clustered * np.array(_FIRST_CORE_SHARES)):
            guesses.append((step, max(0, round(np.log(least / _FEWEST) / np.log(_COUNT_STEP)))))
    place = best_of(guesses)
    for _ in range(_MOST_MOVES):
        around = [(place[0] + s * a, max(0, place[1] + s * b)) for a, b in _MOVES for s in (1, -1)]
        place, before = best_of([place, *around]), place
        if place == before:
            break
    return Scale(
        *parameters(place), _SMALLEST_SHARE * float(np.quantile(sketch.sizes, 0.1, method="lower"))
    )


def _without_giants(sketch: Sketch) -> Sketch:
    """Pairs grow as the square of a size, so one bright bead would outvote all other clusters."""
    sizes = sketch.sizes
    weights = np.r_[1.0, np.minimum(1.0, _GIANT * np.quantile(sizes, 0.5, method="lower") / sizes)]
    return sketch._replace(shares=sketch.shares * weights[sketch.clusters])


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
