"""Any method seen as DBSCAN sees it: a radius, a count, and core, border and noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import usable_rows
from napari_density.methods.scale import rim_scale
from napari_density.model.errors import InputError
from napari_density.neighbours.balls import (
    UNWEIGHTED,
    at_least,
    count_within,
    radius_holding,
    weight_within,
)
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.lattice import ON_THE_SPHERE

NOISE, BORDER, CORE = 1, 2, 3
ROLE_NAMES = {NOISE: "noise", BORDER: "border", CORE: "core"}
_RIM_SHARE = 0.1  # of the clustered points fall short of an implied threshold
_SAMPLE = 5000
_NEAR_THRESHOLD = 0.2  # of the points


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
