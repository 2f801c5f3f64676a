"""The scale of the clusters sought, from which methods derive what is unset, and kernels at it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.parameters import parameter
from napari_density.model.progress import aside
from napari_density.neighbours.arrays import group_means
from napari_density.neighbours.balls import at_least, weight_within
from napari_density.neighbours.blocks import FAR
from napari_density.neighbours.density import Density, kernel_density, slope_at
from napari_density.neighbours.grid import first_in_cell
from napari_density.neighbours.kdtree import build_tree

_SAMPLE = 2000
_MOST_NEIGHBOURS = 20
_FEWEST_SMOOTHED, _MOST_SMOOTHED = 10, 200
_BANDWIDTH_STEPS = 2.0 ** -np.arange(0, 3.1, 0.25)
_OVERSMOOTHING = 2.0  # peaks need more smoothing than the density itself does
_OUTLIER_SHARE = 0.05
_LARGEST_SMALLEST = 50
_KNEE_SHARE = 0.99  # of the k-distances; the rest are outliers that would bend the chord

FINE_CELL = 0.125
"""In bandwidths: a cell across which a Gaussian density is as good as linear."""
_CROWD = 4  # points in a cell
_FEW_SAVED = 2000  # points; fewer cost little, however crowded

BANDWIDTH = parameter(
    None,
    "Bandwidth",
    "The kernel's width: a Gaussian's standard deviation, or a flat ball's radius. "
    "Larger merges more.",
    quantity="length",
    gt=0,
)
KERNEL = parameter(
    "gaussian", "Kernel", "How points count by their distance: ever less, or alike up to an edge."
)
MIN_CLUSTER_SIZE = parameter(
    None, "Min cluster size", "Smaller clusters are noise.", quantity="count", ge=1
)
MIN_DENSITY = parameter(
    None,
    "Min density",
    "A peak at which the kernel's terms sum to less is noise.",
    quantity="count",
    ge=0,
)


class Scale(NamedTuple):
    """Clusters as a neighbourhood sees them. Counts are sums of sample weights."""

    radius: float
    """The radius of a neighbourhood that tells clusters from their surroundings."""
    count: float  # type: ignore[assignment]  # hides tuple.count
    """What such a neighbourhood holds at the rim of a cluster, its centre included."""
    smallest: float
    """What the smallest cluster worth reporting holds."""
    alone: bool = False
    """Whether the data seem to hold just one cluster."""
    on_background: bool = False
    """Whether other points lie between the clusters, which the radius and count keep out."""

    def holding(self, least: float) -> "Scale":
        """This scale, with no count below `least`."""
        return self._replace(count=max(self.count, least), smallest=max(self.smallest, least))


ANY_SCALE = Scale(1.0, 1.0, 1.0)
"""For a method that is complete, and to learn how a parameter follows the radius."""


@aside()
def rim_scale(cloud: Cloud, count: float | None = None) -> Scale:
    """A small neighbourhood, as large as at the knee of the sorted k-distances.

    The knee is where clusters give way to the sparse points around them.
    """
    rows, dims = int(cloud.copies.sum()), cloud.points.shape[1]
    few = min(max(4, round(math.log(rows)), min(2 * dims, _MOST_NEIGHBOURS)), max(2, rows // 2))
    count = count or few * cloud.row_weight
    radii = _sample_radii(cloud, count)
    radii = radii[: math.ceil(len(radii) * _KNEE_SHARE)]
    below_chord = np.linspace(radii[0], radii[-1], len(radii)) - radii
    knee = max(int(below_chord.argmax()), len(radii) // 2) if below_chord.max() > 0 else -1
    smallest = max(count, min(math.sqrt(rows) / 2, _LARGEST_SMALLEST) * cloud.row_weight)
    return Scale(float(radii[knee]), count, smallest)


@aside()
def smooth_scale(cloud: Cloud, radius: float | None = None) -> Scale:
    """A neighbourhood wide enough that chance makes no peaks in the density, and no wider.

    Unless it is given, the radius starts from the one that holds √n points, and shrinks while
    narrower Gaussians predict left-out points much better. There is no count, so nothing is noise
    for being sparse.
    """
    rows, weight = int(cloud.copies.sum()), cloud.row_weight
    few = min(max(2.0, math.sqrt(rows)), _MOST_SMOOTHED)
    smallest = min(rows // 10, few / 4) * weight
    if radius:
        return Scale(radius, 0.0, smallest)
    # A kernel takes in far fewer points along a line than it does in a plane.
    widest = float(np.median(_sample_radii(cloud, few * weight)))
    widest *= 2.5 if cloud.points.shape[1] == 1 else 1
    bandwidths = widest * _BANDWIDTH_STEPS
    likeliest = max(bandwidths, key=lambda bandwidth: _left_out_likelihood(cloud, bandwidth))
    narrowest = float(np.median(_sample_radii(cloud, _FEWEST_SMOOTHED * weight)))
    bandwidth = min(widest, max(narrowest, _OVERSMOOTHING * likeliest))
    return Scale(2 * bandwidth, 0.0, smallest)


def _left_out_likelihood(cloud: Cloud, bandwidth: float) -> float:
    """The mean log density that the other points give a point; the worst few count as the next."""
    sample = _spread_evenly(cloud, _SAMPLE // 4)
    density = kernel_density(cloud.tree, cloud.weights, bandwidth, flat=False)
    others = slope_at(density, cloud.points[sample]).value - cloud.weights[sample]
    least = max(np.quantile(others, _OUTLIER_SHARE), np.finfo(float).tiny)
    return float(np.log(np.maximum(others, least)).mean() - len(cloud.points.T) * np.log(bandwidth))


def _spread_evenly(cloud: Cloud, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, len(cloud) - 1, count).astype(np.int64))


def _sample_radii(cloud: Cloud, count: float) -> np.ndarray:
    """The sorted radii that hold `count` around evenly spread points; all finite and positive."""
    sample = _spread_evenly(cloud, _SAMPLE)
    radii = cloud.radii_holding(min(count, cloud.weights.sum()), sample)
    if len(radii := radii[(radii > 0) & (radii < FAR)]):
        return np.sort(radii)
    if len(cloud) == 1:
        return np.ones(1)
    # Every point is a pile that holds the count by itself, so stay well short of the next pile.
    alike = replace(cloud, weights=np.ones(len(cloud)), copies=np.ones_like(cloud.copies))
    return alike.radii_holding(2, sample).min(keepdims=True) / 4


def drop_small(groups: np.ndarray, weights: np.ndarray, min_cluster_size: int) -> np.ndarray:
    """The groups, with -1 for those that weigh too little. A size of 1 keeps all."""
    if min_cluster_size <= 1:
        return groups
    heavy = np.bincount(groups + 1, weights) >= at_least(min_cluster_size)
    return np.where(heavy[groups + 1], groups, -1)


def gaussian_density(
    cloud: Cloud, bandwidth: float, cell: float
) -> tuple[Density, np.ndarray, np.ndarray]:
    """The cloud's density, in which each crowded cell of this side counts as its centroid.

    That bounds the work for one place however dense the data, and changes the terms only in the
    second order of the cell's side. With a side of 0 all points count for themselves.
    Also gives the places that stand in for the points, and which of them stands for each point.
    """
    own = np.arange(len(cloud))
    firsts = first_in_cell(cloud.points, cell) if cell else own
    firsts = np.where(np.bincount(firsts)[firsts] >= _CROWD, firsts, own)
    kept = firsts == own
    if np.count_nonzero(~kept) < _FEW_SAVED:
        return kernel_density(cloud.tree, cloud.weights, bandwidth, flat=False), cloud.points, own
    stand_in = (np.cumsum(kept) - 1)[firsts]
    offsets = group_means(stand_in, cloud.points - cloud.points[firsts], cloud.weights)
    places, weights = cloud.points[kept] + offsets, np.bincount(stand_in, cloud.weights)
    tree = build_tree(places)
    return kernel_density(tree, weights[tree.order], bandwidth, flat=False), places, stand_in


def density_at_points(cloud: Cloud, bandwidth: float, flat: bool = False) -> np.ndarray:
    """The sum of the kernel's terms at each point, its own included."""
    if flat:
        return weight_within(cloud.tree, cloud.weights, bandwidth)
    density, places, stand_in = gaussian_density(cloud, bandwidth, FINE_CELL * bandwidth)
    slope = slope_at(density, places)
    # The shift towards the mean is h² times the gradient of the density's logarithm.
    rise = np.einsum("ij,ij->i", cloud.points - places[stand_in], slope.shift[stand_in])
    return slope.value[stand_in] * np.exp(rise / bandwidth**2)
