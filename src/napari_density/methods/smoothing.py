"""What the methods that smooth the points with a kernel share."""

from typing import Any

import numpy as np

from napari_density.methods.cloud import Cloud
from napari_density.model.parameters import parameter
from napari_density.neighbours.balls import at_least, weight_within
from napari_density.neighbours.density import Density, kernel_density, slope_at
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.sharing import first_in_cell

FINE_CELL = 0.125
"""In bandwidths: a cell across which a Gaussian density is as good as linear."""
_CROWD = 8  # points to a cell, from which a density is worth carrying over from cell to point


def bandwidth_parameter() -> Any:
    return parameter(
        None,
        "Bandwidth",
        "The kernel's width: a Gaussian's standard deviation, or a flat ball's radius. "
        "Larger merges more.",
        quantity="length",
        gt=0,
    )


def kernel_parameter() -> Any:
    return parameter(
        "gaussian",
        "Kernel",
        "How points count by their distance: ever less, or alike up to an edge.",
    )


def min_cluster_size_parameter() -> Any:
    return parameter(
        None, "Min cluster size", "Smaller clusters are noise.", quantity="count", ge=1
    )


def min_density_parameter() -> Any:
    return parameter(
        None,
        "Min density",
        "A peak at which the kernel's terms sum to less is noise.",
        quantity="count",
        ge=0,
    )


def without_small(groups: np.ndarray, weights: np.ndarray, min_cluster_size: int) -> np.ndarray:
    """The groups, with -1 for those that weigh too little. A size of 1 keeps all."""
    if min_cluster_size <= 1:
        return groups
    heavy = np.bincount(groups + 1, weights) >= at_least(min_cluster_size)
    return np.where(heavy[groups + 1], groups, -1)


def gaussian_density(cloud: Cloud, bandwidth: float, cell: float) -> Density:
    """The cloud's density. Where cells of this side are crowded, each counts as its centroid.

    That bounds the work for one place however dense the data, and changes the terms only in the
    second order of the cell's side. With a side of 0 all points count for themselves.
    """
    tree, weights = cloud.tree, cloud.weights
    if cell:
        firsts = first_in_cell(cloud.points, cell)
        kept = np.flatnonzero(firsts == np.arange(len(cloud)))
        if len(kept) < len(cloud) / 2:
            weights = np.bincount(firsts, weights)[kept]
            offsets = (cloud.points - cloud.points[firsts]).T * cloud.weights
            moments = np.column_stack([np.bincount(firsts, axis)[kept] for axis in offsets])
            tree = build_tree(cloud.points[kept] + moments / weights[:, None])
            weights = weights[tree.order]
    return kernel_density(tree, weights, bandwidth, flat=False)


def density_at_points(cloud: Cloud, bandwidth: float, flat: bool = False) -> np.ndarray:
    """The sum of the kernel's terms at each point, its own included."""
    if flat:
        return weight_within(cloud.tree, cloud.weights, bandwidth)
    density = gaussian_density(cloud, bandwidth, FINE_CELL * bandwidth)
    if len(density.tree.points) > len(cloud) / _CROWD:
        return slope_at(density, cloud.points).value
    # The shift towards the mean is h² times the gradient of the density's logarithm.
    firsts, cell = np.unique(
        first_in_cell(cloud.points, FINE_CELL * bandwidth), return_inverse=True
    )
    slope = slope_at(density, cloud.points[firsts])
    rise = np.einsum("ij,ij->i", cloud.points - cloud.points[firsts[cell]], slope.shift[cell])
    return slope.value[cell] * np.exp(rise / bandwidth**2)
