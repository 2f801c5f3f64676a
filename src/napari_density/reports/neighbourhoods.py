"""Any method seen as DBSCAN sees it, by a radius and a count, and what it finds as those move."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import usable_rows
from napari_density.methods.scale import rim_scale
from napari_density.model.errors import InputError
from napari_density.model.progress import stage
from napari_density.model.units import round_digits
from napari_density.neighbours.balls import (
    UNWEIGHTED,
    at_least,
    count_within,
    radius_holding,
    weight_within,
)
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.lattice import ON_THE_SPHERE
from napari_density.reports.agreement import rand_index

NOISE, BORDER, CORE = 1, 2, 3
ROLE_NAMES = {NOISE: "noise", BORDER: "border", CORE: "core"}
_RIM_SHARE = 0.1  # of the clustered points fall short of an implied threshold
_SAMPLE = 5000
_NEAR_THRESHOLD = 0.2  # of the points

Labeller = Callable[[Method], np.ndarray]
"""Gives the same points' labels for any parameters."""

_CURVE_FACTORS = 2 ** np.linspace(-2, 2, 17)
_MAP_STEPS = np.arange(-4, 5), np.arange(-3, 4)
_POINT_STEPS = 2 ** (1 / 3), 2 ** (1 / 2)
"""From one cell of the map to the next, the factors on the radius and on the count."""
_PIXEL_COUNT_STEP = 1.15
_MOST_COMPARED = 5000
_SWALLOWS_ALL = 0.98


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """The balls of one radius around points that may have weights."""

    points: np.ndarray
    weights: np.ndarray | None
    radius: float

    @cached_property
    def counts(self) -> np.ndarray:
        """What each ball holds, its centre included."""
        if not len(self.points):
            return np.zeros(0)
        return count_within(self.points, self.radius * ON_THE_SPHERE, weights=self.weights)

    def quartiles(self) -> np.ndarray:
        return np.percentile(self.counts, [25, 50, 75]) if len(self.points) else np.full(3, np.nan)

    def roles(self, threshold: float, clustered: np.ndarray | None = None) -> np.ndarray:
        """CORE where a ball holds `threshold`, BORDER within reach of such a point, else NOISE.

        Where it is known which points a method `clustered`, the noise is the others.
        """
        core = self.counts >= at_least(threshold)
        if clustered is not None:
            return np.where(clustered, np.where(core, CORE, BORDER), NOISE).astype(np.uint8)
        roles = np.where(core, CORE, NOISE).astype(np.uint8)
        if core.any() and not core.all():
            tree, reach = build_tree(self.points[core]), self.radius * ON_THE_SPHERE
            reached = weight_within(tree, UNWEIGHTED, reach, self.points[~core], enough=1)
            roles[~core] = np.where(reached > 0, BORDER, NOISE)
        return roles

    def shares(self, threshold: float, clustered: np.ndarray | None = None) -> dict[str, float]:
        roles = self.roles(threshold, clustered)
        return {
            f"{name}_share": float(np.mean(roles == role)) if len(roles) else np.nan
            for role, name in reversed(ROLE_NAMES.items())
        }


def k_distances(
    points: np.ndarray, weights: np.ndarray | None, count: float, among: np.ndarray | None = None
) -> np.ndarray:
    """The sorted radii that hold `count`, around a sample of the points marked in `among`."""
    cloud = usable_rows(points, weights).cloud
    places = np.sort(cloud.point_of_row if among is None else cloud.point_of_row[among])
    sample = places[:: 1 + len(places) // _SAMPLE]
    held = min(count, cloud.weights.sum())
    return np.sort(radius_holding(cloud.tree, cloud.weights, held, sample))


def implied_neighbourhoods(
    method: Method, points: np.ndarray, weights: np.ndarray | None, clustered: np.ndarray
) -> tuple[Neighbourhoods, float]:
    """The method's radius and threshold. One that it lacks makes 9 in 10 clustered points core."""
    radius, count = method.own_radius, method.own_count
    if radius:
        radius /= method.radius_share
    among = clustered if clustered.any() else np.ones(len(points), bool)
    if not radius and not len(points):
        raise InputError(
            "There is nothing here to take a radius from. Use data that show something, or set "
            "the radius yourself, as in DBSCAN(eps=4)."
        )
    if not radius and count:
        radius = float(np.quantile(k_distances(points, weights, count, among), 1 - _RIM_SHARE))
    if not radius:
        radius = rim_scale(usable_rows(points, weights).cloud, count).radius
    balls = Neighbourhoods(points, weights, radius)
    if not count:
        count = np.quantile(balls.counts[among], _RIM_SHARE) if len(points) else 1
        count = max(1, int(count))
    return balls, count


def share_left(before: np.ndarray, after: np.ndarray, threshold: float) -> float | None:
    """The share of their neighbours that points kept, of those whose count was near `threshold`.

    Thinning at random leaves every point the same share. Dropping frames leaves a blinking
    molecule its own repeats, which matter most in the sparse places where the threshold lies.
    """
    apart = np.abs(np.log(before / threshold))
    near = apart <= np.quantile(apart, _NEAR_THRESHOLD) if len(apart) else np.zeros(0, bool)
    had = np.sum(before[near] - 1)
    return float(np.sum(after[near] - 1) / had) if had > 0 and after[near].max() > 1 else None


class Stability(NamedTuple):
    """Grids with a row for each count and a column for each radius."""

    radii: np.ndarray
    counts: np.ndarray
    clusters: np.ndarray
    agreement: np.ndarray
    """The mean ARI with the four cells around; NaN where nothing, or all as one, is a cluster."""


def sweep_radius(method: Method, label: Labeller) -> tuple[np.ndarray, np.ndarray]:
    """Radii from a quarter of the method's to four times it, and the number of clusters at each."""
    name = str(method.radius_parameter)
    radii = _as_shown(getattr(method, name) * _CURVE_FACTORS)
    found = _each(method, label, [{name: radius} for radius in radii], 1.0)
    return radii, np.array([clusters for clusters, _ in found])


def map_stability(method: Method, label: Labeller, spacing: tuple[float, ...] | None) -> Stability:
    """How little the result changes around each pair of radius and count near the method's.

    Pixels, which have a `spacing`, are evenly spread, so all happens close to a full neighbourhood.
    """
    steps = (
        (_PIXEL_COUNT_STEP ** (1 / len(spacing)), _PIXEL_COUNT_STEP) if spacing else _POINT_STEPS
    )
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
    return np.array([round_digits(radius) for radius in radii])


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
        sample = labels[:: 1 + len(labels) // _MOST_COMPARED].copy()
        found.append((int(labels.max(initial=0)), sample))
    return found
