"""Any method on the pixels of a lattice. DBSCAN and mean shift need no neighbour search there."""

from collections.abc import Sequence

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.hdbscan import HDBSCAN
from napari_density.methods.lattice.basins import mean_shift_basins
from napari_density.methods.lattice.joint import joint_mean_shift
from napari_density.methods.lattice.stencil import dbscan_by_stencil
from napari_density.methods.mean_shift import MeanShift


def has_lattice_path(method: Method) -> bool:
    """Whether the method runs on the lattice itself, at much the same cost for any radius."""
    if isinstance(method, MeanShift):
        return method.kernel == "gaussian" and method.path_tolerance > 0
    return isinstance(method, DBSCAN) and method.border == "nearest"


def pixel_rows(
    weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None = None
) -> np.ndarray:
    """A row for each pixel that has weight: its place along the long axes, and then its colours."""
    long = [axis for axis, length in enumerate(weights.shape) if length > 1] or [2]
    where = np.nonzero(weights)
    places = [where[axis] * float(spacing[axis]) for axis in long]
    return np.column_stack(places if colours is None else [*places, colours[where]])


def cluster_lattice(
    method: Method, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None = None
) -> np.ndarray:
    """Cluster the pixels of a (Z, Y, X) array of weights. Noise and weightless pixels get 0."""
    labels = np.zeros(weights.shape, np.int32)
    if not weights.any():
        return labels
    if has_lattice_path(method) and isinstance(method, MeanShift):
        if colours is None:
            return mean_shift_basins(method, weights, spacing)
        return joint_mean_shift(method, weights, colours, spacing)
    if has_lattice_path(method) and isinstance(method, DBSCAN) and colours is None:
        return dbscan_by_stencil(method, weights, spacing)
    if isinstance(method, HDBSCAN) and weights.sum(dtype=float) < (method.min_samples or 0):
        return labels  # a speck, or an all but empty frame, has no core
    present = weights > 0
    points = pixel_rows(weights, spacing, colours), weights[present]
    labels[present] = method.fit(*points).labels
    if not labels.any() and "allow_single_cluster" in dict(method):  # a picture of one object
        labels[present] = method.replace(allow_single_cluster=True).fit(*points).labels
    return labels
