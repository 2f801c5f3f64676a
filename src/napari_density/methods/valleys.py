"""Whether clusters are parted by more than the chance ripples of one density.

The scores of any data have a clearest gap somewhere. So a number of clusters that was read off them
stands only if the density also dips deeply between two peaks.
"""

import math

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.progress import aside
from napari_density.neighbours.disjoint_sets import find, unite
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.nearest import Neighbours
from napari_density.neighbours.threads import run_chunks

_SAMPLE = 2000
_MARGIN = 1.65  # over independent ripples: at most a few in 100 blobs and even fields dip deeper


@aside()
def count_peaks(cloud: Cloud, near: Neighbours, hills: np.ndarray) -> int:
    """How many peaks stand clear of all higher ones. `hills` divides the points."""
    size, k = near.points.shape
    if k < 2:
        return len(np.unique(hills))
    height, way_out, beyond = np.empty(size), np.empty(size), np.empty(size, np.int32)
    run_chunks(_log_densities, size, near, cloud.weights, _dimension(cloud, near), height)
    run_chunks(_highest_ways_out, size, near, hills, height, way_out, beyond)
    peaks = np.full(hills.max() + 1, -np.inf)
    np.maximum.at(peaks, hills, height)
    passes = np.flatnonzero(np.isfinite(way_out))
    passes = passes[np.argsort(-way_out[passes])]
    dips = _dips(peaks, hills[passes].astype(np.int32), beyond[passes], way_out[passes])
    # The logarithm of a density from k neighbours varies by 1/√k, and ripples every 2k points.
    by_chance = _MARGIN * math.sqrt(2 * math.log(max(2, size / (2 * k))) / k)
    return int(np.count_nonzero(dips > by_chance))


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
    hills: np.ndarray,
    height: np.ndarray,
    way_out: np.ndarray,
    beyond: np.ndarray,
) -> None:
    """Each point's best link to another hill, which is as high as its lower end."""
    points = near.points
    for i in range(start, stop):
        highest = -np.inf
        for column in range(points.shape[1]):
            j = points[i, column]
            if hills[j] != hills[i] and height[j] > highest:
                highest, beyond[i] = height[j], hills[j]
        way_out[i] = min(highest, height[i])


@kernel
def _dips(peaks: np.ndarray, a: np.ndarray, b: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Join hills across their passes, the highest first, and give each its dip to a higher one.

    That is infinite for the highest of those that passes connect.
    """
    parent, dips = np.empty(len(peaks), np.int32), np.empty(len(peaks))
    for hill in range(len(peaks)):
        parent[hill], dips[hill] = hill, np.inf if peaks[hill] > -np.inf else 0.0
    for link in range(len(levels)):
        one, other = find(parent, a[link]), find(parent, b[link])
        if unite(parent, one, other):
            dips[max(one, other)] = min(peaks[one], peaks[other]) - levels[link]
            peaks[min(one, other)] = max(peaks[one], peaks[other])
    return dips
