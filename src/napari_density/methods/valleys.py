"""Whether clusters are parted by more than the chance ripples of one density.

The scores of any data have a clearest gap somewhere. So a number of clusters that was read off them
stands only if the density also dips between some cluster and the rest.
"""

import math

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.progress import aside
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours
from napari_density.neighbours.threads import run_chunks

_SAMPLE = 2000
_MARGIN = 1.4  # over the deepest dip that so many independent ripples would show


@aside()
def has_valley(cloud: Cloud, near: Neighbours, groups: np.ndarray) -> bool:
    """Whether every way out of some group, over links to `near` points, leads through a dip."""
    size, k = near.points.shape
    if k < 2 or not np.ptp(groups):
        return bool(np.ptp(groups))
    height, way_out = np.empty(size), np.empty(size)
    run_chunks(_log_densities, size, near, cloud.weights, _dimension(cloud, near), height)
    run_chunks(_highest_ways_out, size, near, groups, height, way_out)
    peaks, passes = np.full((2, groups.max() + 1), -np.inf)
    np.maximum.at(peaks, groups, height)
    np.maximum.at(passes, groups, way_out)
    present = np.isfinite(peaks)
    second = np.sort(peaks)[-2]  # the highest peak stands out only as far as the next does
    depth = (np.minimum(peaks[present], second) - passes[present]).max()
    # The logarithm of a density from k neighbours varies by 1/√k, and ripples every 2k points.
    return bool(depth > _MARGIN * math.sqrt(2 * math.log(max(2, size / (2 * k))) / k))


def _dimension(cloud: Cloud, near: Neighbours) -> float:
    """That in which the points spread, by how their neighbours' distances grow."""
    distances = near.distances[:: 1 + len(cloud) // _SAMPLE] + np.finfo(float).tiny
    growth = (np.log(distances[:, -1:]) - np.log(distances[:, :-1])).mean()
    return 1 / max(float(growth), 1 / cloud.points.shape[1])


@kernel
def _log_densities(
    start: int, stop: int, near: Neighbours, weights: np.ndarray, dims: float, height: np.ndarray
) -> None:
    points, distances = near
    for i in range(start, stop):
        held, reach = weights[i], 1e-300
        for column in range(points.shape[1]):
            held, reach = held + weights[points[i, column]], reach + distances[i, column]
        height[i] = np.log(held) - dims * np.log(reach)


@kernel
def _highest_ways_out(
    start: int,
    stop: int,
    near: Neighbours,
    groups: np.ndarray,
    height: np.ndarray,
    way_out: np.ndarray,
) -> None:
    """A link is as high as its lower end."""
    points = near.points
    for i in range(start, stop):
        highest = -np.inf
        for column in range(points.shape[1]):
            if groups[points[i, column]] != groups[i]:
                highest = max(highest, height[points[i, column]])
        way_out[i] = min(highest, height[i])
