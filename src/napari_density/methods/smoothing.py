"""What the methods that smooth the points with a kernel share."""

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.parameters import parameter
from napari_density.neighbours.arrays import group_means
from napari_density.neighbours.balls import at_least, weight_within
from napari_density.neighbours.density import Density, kernel_density, slope_at
from napari_density.neighbours.grid import first_in_cell
from napari_density.neighbours.kdtree import build_tree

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
    "gaussian",
    "Kernel",
    "How points count by their distance: ever less, or alike up to an edge.",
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


def drop_small(groups: np.ndarray, weights: np.ndarray, min_cluster_size: int) -> np.ndarray:
    """The groups, with -1 for those that weigh too little. A size of 1 keeps all."""
    if min_cluster_size <= 1:
        return groups
    heavy = np.bincount(groups + 1, weights) >= at_least(min_cluster_size)
    return np.where(heavy[groups + 1], groups, -1)


def gaussian_density(cloud: Cloud, bandwidth: float, cell: float) -> Density:
    """The cloud's density, in which each crowded cell of this side counts as its centroid.

    That bounds the work for one place however dense the data, and changes the terms only in the
    second order of the cell's side. With a side of 0 all points count for themselves.
    """
    return _density_of_stand_ins(cloud, bandwidth, *_stand_ins(cloud, cell))


def density_at_points(cloud: Cloud, bandwidth: float, flat: bool = False) -> np.ndarray:
    """The sum of the kernel's terms at each point, its own included."""
    if flat:
        return weight_within(cloud.tree, cloud.weights, bandwidth)
    places, stand_in = _stand_ins(cloud, FINE_CELL * bandwidth)
    slope = slope_at(_density_of_stand_ins(cloud, bandwidth, places, stand_in), places)
    # The shift towards the mean is h² times the gradient of the density's logarithm.
    rise = np.einsum("ij,ij->i", cloud.points - places[stand_in], slope.shift[stand_in])
    return slope.value[stand_in] * np.exp(rise / bandwidth**2)


def _stand_ins(cloud: Cloud, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """The places that stand in for the points, and which of them stands for each point."""
    own = np.arange(len(cloud))
    firsts = first_in_cell(cloud.points, cell) if cell else own
    firsts = np.where(np.bincount(firsts)[firsts] >= _CROWD, firsts, own)
    kept = firsts == own
    if np.count_nonzero(~kept) < _FEW_SAVED:
        return cloud.points, own
    stand_in = (np.cumsum(kept) - 1)[firsts]
    offsets = group_means(stand_in, cloud.points - cloud.points[firsts], cloud.weights)
    return cloud.points[kept] + offsets, stand_in


def _density_of_stand_ins(
    cloud: Cloud, bandwidth: float, places: np.ndarray, stand_in: np.ndarray
) -> Density:
    if places is cloud.points:
        return kernel_density(cloud.tree, cloud.weights, bandwidth, flat=False)
    tree, weights = build_tree(places), np.bincount(stand_in, cloud.weights)
    return kernel_density(tree, weights[tree.order], bandwidth, flat=False)
