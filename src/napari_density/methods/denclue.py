"""DENCLUE (Hinneburg and Keim, 1998)."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from napari_density.methods.base import KernelMethod, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.mean_shift import PATH_TOLERANCE, find_modes
from napari_density.methods.scale import (
    FINE_CELL,
    MIN_CLUSTER_SIZE,
    MIN_DENSITY,
    Scale,
    density_at_points,
    drop_small,
    gaussian_density,
)
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.balls import at_least
from napari_density.neighbours.density import Density, slope_at
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.nearest import nearest_neighbours

_SAME_ATTRACTOR = 0.5  # bandwidths
_SEGMENTS = 8  # tried from each point and from each attractor
_STEP = 0.25  # bandwidths between the places at which a segment is measured
_NARROWING = 0.7  # of mean shift's bandwidth, since chance peaks are joined again
_LEVEL_SHARE = 0.6  # of the points' median density, for a threshold that is unset


@dataclass(frozen=True, kw_only=True, eq=False)
class DENCLUEFit(Fit):
    attractors: np.ndarray
    """(m, d): every peak of the density, noise included."""
    attractor_density: np.ndarray
    attractor_labels: np.ndarray


class DENCLUE(KernelMethod):
    """Points climb to peaks of the density, and peaks that a dense path joins are one cluster.

    Examples
    --------
    >>> nd.DENCLUE(bandwidth=2, min_density=1).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "denclue"
    title: ClassVar[str] = "DENCLUE"
    citation: ClassVar[str] = (
        "Hinneburg and Keim (1998). An efficient approach to clustering in large multimedia "
        "databases with noise."
    )

    min_density: float | None = MIN_DENSITY
    min_cluster_size: int | None = MIN_CLUSTER_SIZE

    def at_scale(self, scale: Scale) -> Self:
        bandwidth = self.bandwidth or scale.radius / 2
        return self.filled(
            bandwidth=bandwidth,
            min_density=scale.count / 2,
            min_cluster_size=max(1, math.floor(scale.smallest)),
        )

    def at_object_scale(self, scale: Scale) -> Self:
        return self.filled(min_density=0.0, min_cluster_size=1).at_scale(scale)

    def without_density_floor(self) -> Self:
        return self.filled(min_density=0.0)

    def _guess_scale(self, cloud: Cloud) -> Scale:
        scale = super()._guess_scale(cloud)
        radius = scale.radius * _NARROWING
        density = density_at_points(cloud, self.bandwidth or radius / 2)
        return Scale(radius, 2 * _LEVEL_SHARE * float(np.median(density)), scale.smallest)

    def _fit(self, rows: Rows) -> DENCLUEFit:
        bandwidth = chosen(self.bandwidth)
        cloud, level = rows.cloud, at_least(chosen(self.min_density))
        with stage("Climbing to the peaks", 0.0, 0.6):
            tolerances = _SAME_ATTRACTOR, PATH_TOLERANCE
            peak_of, peaks, heights = find_modes(cloud, bandwidth, False, *tolerances)
        with stage("Joining peaks", 0.6, 1.0):
            # Each point climbs to its peak, so a dense segment between two basins completes a path.
            dense, high = density_at_points(cloud, bandwidth) >= level, heights >= level
            density = gaussian_density(cloud, bandwidth, FINE_CELL * bandwidth)[0]
            join = partial(_dense_segments, density=density, level=level, step=_STEP * bandwidth)
            joins = join(cloud.points[dense], peak_of[dense]), join(peaks[high], *np.nonzero(high))
            group_of_peak = np.where(high, components(len(peaks), *np.hstack(joins)), -1)
        groups = drop_small(group_of_peak[peak_of], cloud.weights, chosen(self.min_cluster_size))
        labels, peak_labels = cloud.number(groups)[0], np.zeros(len(peaks), np.int32)
        peak_labels[peak_of] = labels
        return DENCLUEFit(
            labels=cloud.to_rows(labels, 0),
            method=self,
            attractors=peaks,
            attractor_density=heights,
            attractor_labels=peak_labels,
        )


def _dense_segments(
    places: np.ndarray, basins: np.ndarray, density: Density, level: float, step: float
) -> np.ndarray:
    """(2, m): the pairs of basins between whose places a short segment stays above the level."""
    if len(places) < 2:
        return np.empty((2, 0), np.int32)
    tree = build_tree(places)
    basins = basins[tree.order]
    near = nearest_neighbours(tree, min(_SEGMENTS, len(places) - 1))
    # Beyond twice the kernel's reach, nothing of the two ends is left in the middle.
    crossing = (basins[near.points] != basins[:, None]) & (near.distances**2 <= 4 * density.bound)
    a, b = np.nonzero(crossing)[0], near.points[crossing]
    pieces = np.ceil(near.distances[crossing] / step)
    for piece in range(1, int(pieces.max(initial=0))):
        inner = np.flatnonzero(piece < pieces)
        start, end = tree.points[a[inner]], tree.points[b[inner]]
        values = slope_at(density, start + (end - start) * (piece / pieces[inner, None])).value
        a, b, pieces = (np.delete(column, inner[values < level]) for column in (a, b, pieces))
    return np.array([basins[a], basins[b]])
