"""What a method finds as its radius and its count move."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_density.analysis.agreement import rand_index
from napari_density.methods.base import Method
from napari_density.model.progress import stage
from napari_density.model.units import rounded

Labeller = Callable[[Method], np.ndarray]
"""Gives the same points' labels for any parameters."""

_CURVE_FACTORS = 2 ** np.linspace(-2, 2, 17)
_MAP_STEPS = np.arange(-4, 5), np.arange(-3, 4)
POINT_STEPS = 2 ** (1 / 3), 2 ** (1 / 2)
"""From one cell of the map to the next, the factors on the radius and on the count."""
_PIXEL_COUNT_STEP = 1.15
_MOST_COMPARED = 5000
_SWALLOWS_ALL = 0.98


class RadiusSweep(NamedTuple):
    radii: np.ndarray
    clusters: np.ndarray


class Stability(NamedTuple):
    """Grids with a row for each count and a column for each radius."""

    radii: np.ndarray
    counts: np.ndarray
    clusters: np.ndarray
    agreement: np.ndarray
    """The mean ARI with the four cells around; NaN where nothing, or all as one, is a cluster."""


def sweep_radius(method: Method, label: Labeller) -> RadiusSweep:
    """The number of clusters, from a quarter of the method's radius to four times it."""
    name = str(method.radius_parameter)
    radii = _as_shown(getattr(method, name) * _CURVE_FACTORS)
    found = _each(method, label, [{name: radius} for radius in radii], 1.0)
    return RadiusSweep(radii, np.array([clusters for clusters, _ in found]))


def pixel_steps(dimensions: int) -> tuple[float, float]:
    """Pixels are evenly spread, so all that happens lies close to a full neighbourhood."""
    return _PIXEL_COUNT_STEP ** (1 / dimensions), _PIXEL_COUNT_STEP


def map_stability(method: Method, label: Labeller, steps: tuple[float, float]) -> Stability:
    """How little the result changes around each pair of radius and count near the method's."""
    radius_name, count_name = str(method.radius_parameter), str(method.count_parameter)
    radii = _as_shown(getattr(method, radius_name) * steps[0] ** _MAP_STEPS[0])
    counts = getattr(method, count_name) * steps[1] ** _MAP_STEPS[1]
    counts = np.unique(np.maximum(1, (counts + 0.5).astype(int)))
    cells = [{radius_name: radius, count_name: int(count)} for count in counts for radius in radii]
    found = _each(method, label, cells, 0.7)
    shape = len(counts), len(radii)
    labels = np.array([sample for _, sample in found]).reshape(*shape, -1)
    trivial = np.apply_along_axis(_is_trivial, 2, labels)
    total, pairs = np.zeros(shape), np.zeros(shape)
    with stage("Comparing the results", 0.7, 1):
        for row, column in np.ndindex(shape):
            for other in ((row + 1, column), (row, column + 1)):
                if other[0] < shape[0] and other[1] < shape[1]:
                    telling = not (trivial[row, column] or trivial[other])
                    score = rand_index(labels[row, column], labels[other]) if telling else 0.0
                    for cell in ((row, column), other):
                        total[cell], pairs[cell] = total[cell] + score, pairs[cell] + 1
    clusters = np.array([number for number, _ in found]).reshape(shape)
    return Stability(radii, counts, clusters, np.where(trivial, np.nan, total / pairs))


def _as_shown(radii: np.ndarray) -> np.ndarray:
    """Rounded as a click rounds them, so that a run repeats what the plot shows."""
    return np.array([rounded(radius) for radius in radii])


def _is_trivial(labels: np.ndarray) -> bool:
    return not 0 < np.bincount(labels)[1:].max(initial=0) < _SWALLOWS_ALL * len(labels)


def _each(
    method: Method, label: Labeller, changes: list[dict[str, float]], stop: float
) -> list[tuple[int, np.ndarray]]:
    """For each change, the number of clusters and the labels of a fixed sample."""
    found, width = [], stop / len(changes)
    for done, change in enumerate(changes):
        with stage("Trying parameters", done * width, (done + 1) * width):
            labels = label(method.replace(**change))
        found.append(
            (int(labels.max(initial=0)), labels[:: 1 + len(labels) // _MOST_COMPARED].copy())
        )
    return found
