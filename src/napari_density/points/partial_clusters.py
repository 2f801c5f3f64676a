"""Measuring clusters tile by tile, and adding up the parts of those that span several tiles."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import ConvexHull, KDTree, QhullError

from napari_density.points.hulls import hull_measures
from napari_density.points.members import members_of

_FEW_POINTS = 256  # handing so many on is cheaper than finding their hull's corners


class PartialClusters(NamedTuple):
    """The part of each cluster that lies in one tile."""

    labels: np.ndarray
    counts: np.ndarray
    centres: np.ndarray
    variances: np.ndarray
    extents: np.ndarray
    """The area or volume of the part's convex hull."""
    corners: np.ndarray
    """Points that include the corners of the hulls of the spanning clusters' parts."""
    corner_labels: np.ndarray


def partial_clusters(
    points: np.ndarray, labels: np.ndarray, spanning: np.ndarray
) -> PartialClusters:
    """For clustered points. `spanning` lists the labels that other tiles may have too."""
    local, present = pd.factorize(labels)
    if not len(present):
        return PartialClusters(labels, labels, points, points, np.empty(0), points, labels)
    members = members_of(local + 1)
    centres, offsets = members.centred(points)
    corners = [np.empty(0, np.int64)]
    for cluster in np.flatnonzero(np.isin(present, spanning)):
        own = slice(*members.starts[cluster : cluster + 2])
        corners.append(members.rows[own][_corners(offsets[own])])
    kept = np.concatenate(corners)
    variances, extents = members.mean(offsets**2), hull_measures(offsets, members.starts)
    return PartialClusters(
        present, members.counts, centres, variances, extents, points[kept], labels[kept]
    )


def whole_clusters(parts: list[PartialClusters], axes: tuple[str, ...]) -> pd.DataFrame:
    """The table of the clusters, whose labels count from 1 without gaps."""
    all_parts = PartialClusters(*map(np.concatenate, zip(*parts, strict=True)))
    cluster, size = all_parts.labels - 1, int(all_parts.labels.max(initial=0))
    counts = np.bincount(cluster, all_parts.counts, size)
    shares = all_parts.counts / counts[cluster]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(cluster, shares * axis, size) for axis in values.T])

    centres = mean(all_parts.centres)
    variances = mean(all_parts.variances + (all_parts.centres - centres[cluster]) ** 2)
    extents = np.zeros(size)
    extents[cluster] = all_parts.extents
    local, spanning = pd.factorize(all_parts.corner_labels)
    if len(spanning):
        members = members_of(local + 1)
        extents[spanning - 1] = hull_measures(members.centred(all_parts.corners)[1], members.starts)
    nearest = KDTree(centres).query(centres, [2])[0][:, 0] if size > 1 else np.full(size, np.nan)
    columns = {
        "label": np.arange(1, size + 1),
        "count": counts.astype(np.int64),
        **{f"centre_{axis}": centres[:, place] for place, axis in enumerate(axes)},
        **{f"spread_{axis}": np.sqrt(variances[:, place]) for place, axis in enumerate(axes)},
        "radius_of_gyration": np.sqrt(variances.sum(axis=1)),
        "area" if len(axes) == 2 else "volume": extents,
        "density": counts / np.where(extents > 0, extents, np.nan),
        "nearest_cluster_distance": nearest,
    }
    return pd.DataFrame(columns)


def _corners(points: np.ndarray) -> np.ndarray:
    if len(points) <= _FEW_POINTS:
        return np.arange(len(points))
    try:
        return ConvexHull(points).vertices
    except QhullError:  # they are flat
        return np.unique(points, axis=0, return_index=True)[1]
