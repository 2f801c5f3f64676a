"""The scale of the clusters sought, from which every method derives its unset parameters."""

import math
from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.neighbours.balls import radius_holding

_SAMPLE = 2000
_MOST_NEIGHBOURS = 20
_MOST_SMOOTHED = 200
_LARGEST_SMALLEST = 50
_KNEE_SHARE = 0.99  # of the k-distances; the rest are outliers that would bend the chord


class Scale(NamedTuple):
    """Clusters as a neighbourhood sees them. Counts are sums of sample weights."""

    radius: float
    """The radius of a neighbourhood that tells clusters from their surroundings."""
    count: float
    """What such a neighbourhood holds at the rim of a cluster, its centre included."""
    smallest: float
    """What the smallest cluster worth reporting holds."""


def rim_scale(cloud: Cloud, count: float | None = None) -> Scale:
    """A small neighbourhood, as large as at the knee of the sorted k-distances.

    The knee is where clusters give way to the sparse points around them.
    """
    rows, dims = int(cloud.copies.sum()), cloud.points.shape[1]
    few = min(max(4, round(math.log(rows)), min(2 * dims, _MOST_NEIGHBOURS)), max(2, rows // 2))
    count = count or few * _mean_weight(cloud)
    radii = _sampled_radii(cloud, count)
    radii = radii[: math.ceil(len(radii) * _KNEE_SHARE)]
    below_chord = np.linspace(radii[0], radii[-1], len(radii)) - radii
    knee = max(int(below_chord.argmax()), len(radii) // 2) if below_chord.max() > 0 else -1
    smallest = max(count, min(math.sqrt(rows) / 2, _LARGEST_SMALLEST) * _mean_weight(cloud))
    return Scale(float(radii[knee]), count, smallest)


def smooth_scale(cloud: Cloud) -> Scale:
    """A neighbourhood of about √n points, wide enough that chance makes no peaks in the density.

    It sets no count, so nothing is noise for being sparse.
    """
    rows, weight = int(cloud.copies.sum()), _mean_weight(cloud)
    few = min(max(2.0, math.sqrt(rows)), _MOST_SMOOTHED)
    radius = 2 * float(np.median(_sampled_radii(cloud, few * weight)))
    smallest = min(rows // 10, few / 4) * weight
    return Scale(radius, 0.0, smallest)


def _mean_weight(cloud: Cloud) -> float:
    return float(cloud.weights.sum() / cloud.copies.sum())


def _sampled_radii(cloud: Cloud, count: float) -> np.ndarray:
    """The sorted radii that hold `count` around evenly spread points; all finite and positive."""
    sample = np.unique(np.linspace(0, len(cloud) - 1, _SAMPLE).astype(np.int64))
    radii = radius_holding(cloud.tree, cloud.weights, min(count, cloud.weights.sum()), sample)
    if radii.any():
        return np.sort(radii[radii > 0])
    if len(cloud) == 1:
        return np.ones(1)
    # Every point is a pile that holds the count by itself, so stay well short of the next pile.
    return radius_holding(cloud.tree, np.ones(len(cloud)), 2, sample).min(keepdims=True) / 4
