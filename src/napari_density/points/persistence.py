"""One id for a cluster that persists from frame to frame."""

import numpy as np
import pandas as pd

from napari_density.model.progress import report
from napari_density.points.items import Items

_ROWS_AT_ONCE = 100_000


def lasting_ids(items: Items, vectors: np.ndarray, labels: np.ndarray, radius: float) -> np.ndarray:
    """The lasting id of each label, 0 included, for items that were clustered frame by frame."""
    if items.frames is None or not labels.any():
        return np.arange(labels.max(initial=0) + 1, dtype=np.int32)
    steps = np.unique(items.frames, return_inverse=True)[1]
    if items.channels is not None:
        steps += items.channels * (steps.max() + 2)
    return _inherited_ids(vectors, labels, steps, radius)


def _inherited_ids(
    positions: np.ndarray, labels: np.ndarray, steps: np.ndarray, radius: float
) -> np.ndarray:
    """The lasting id of each label, 0 included, where every frame has labels of its own.

    `steps` rises by one from a frame to the next, and labels rise with it. Each member votes for
    the cluster of its nearest member in the step before, within `radius`. A cluster inherits the
    id of the one it votes for most, unless that one gets more votes from another.
    """
    from scipy.spatial import KDTree

    clustered = labels > 0
    own, apart = labels[clustered], 2 * radius
    stacked = np.column_stack([positions[clustered], steps[clustered] * apart])
    tree = KDTree(stacked, balanced_tree=False, copy_data=True)
    stacked[:, -1] -= apart
    earlier = np.zeros_like(own)
    for start in range(0, len(own), _ROWS_AT_ONCE):
        report(start / len(own))
        part = slice(start, start + _ROWS_AT_ONCE)
        nearest = tree.query(stacked[part], distance_upper_bound=np.nextafter(radius, np.inf))[1]
        earlier[part] = np.where(nearest < len(own), own.take(nearest, mode="clip"), 0)
    votes = pd.DataFrame({"own": own, "earlier": earlier})[earlier > 0].value_counts(sort=False)
    pairs = votes.sort_index().sort_values(ascending=False, kind="stable").index.to_frame(False)
    heirs = pairs.drop_duplicates("own").drop_duplicates("earlier")
    origin = np.arange(labels.max(initial=0) + 1)
    origin[heirs["own"]] = heirs["earlier"]
    while (origin != origin[origin]).any():
        origin = origin[origin]
    return np.unique(origin, return_inverse=True)[1].astype(labels.dtype)
