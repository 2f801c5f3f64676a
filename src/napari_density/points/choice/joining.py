"""Which blobs are pieces of one cluster. A ring or a filament is many blobs, end to end."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.points.choice.views import DensityView

_SPACING_NEIGHBOUR = 5
_LONGEST_STEP = 2.0  # from blob to blob, in the spacing of the sparser one
_PROBE = 0.27  # of the distance between two centres
_DIP = 0.5  # the count midway, over the lesser at the ends
_STRETCHES = (1.3, 2.0)  # from round blobs to pieces of a filament
_CLEAR_DIPS = (0.5, 3.5)  # in deviations of the count, for each of the above


class Blobs(NamedTuple):
    """Gaussians, in the view's own lengths or in pilot radii."""

    sizes: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray


def joined(view: DensityView, blobs: Blobs, owner: np.ndarray) -> np.ndarray:
    """The cluster of each blob, from 1. `owner` is each point's blob, or -1.

    Two blobs are one cluster if a short step leads from one to the other, and the points midway
    between their centres are not clearly sparser.
    """
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    count = len(blobs.sizes)
    if count < 2:
        return np.ones(count, np.int64)
    distances, near = view.nearest
    spacing = distances[:, min(_SPACING_NEIGHBOUR, len(owner) - 1)]
    typical = pd.Series(spacing).groupby(owner).median().reindex(range(count + 1)).to_numpy()
    ends = owner[:, None], owner[near]
    step = np.maximum(distances, np.maximum(spacing[:, None], spacing[near]))
    touching = (ends[0] != ends[1]) & (np.minimum(*ends) >= 0)
    touching &= step <= _LONGEST_STEP * np.maximum(typical[ends[0]], typical[ends[1]])
    codes = np.unique((np.minimum(*ends) * count + np.maximum(*ends))[touching])
    a, b = np.divmod(codes, count)

    line = blobs.centres[b] - blobs.centres[a]
    length = np.maximum(np.linalg.norm(line, axis=1), np.finfo(float).tiny)
    tree = KDTree(view.points)
    first, midway, second = (
        tree.query_ball_point(blobs.centres[a] + t * line, _PROBE * length, return_length=True)
        for t in (0, 0.5, 1)
    )
    lesser = np.minimum(first, second)
    stretch = _stretches(view.points, owner, count)
    clear = np.interp(np.maximum(stretch[a], stretch[b]), _STRETCHES, _CLEAR_DIPS)
    dips = (midway < _DIP * lesser) & (lesser - midway > clear * np.sqrt(lesser + midway))
    links = coo_array((np.ones(len(a))[~dips], (a[~dips], b[~dips])), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1].astype(np.int64) + 1


def _stretches(points: np.ndarray, owner: np.ndarray, count: int) -> np.ndarray:
    """How many times as long as wide each blob's own points lie."""
    if points.shape[1] == 1:
        return np.ones(count)
    columns, owner = points[owner >= 0].T, owner[owner >= 0]
    sizes = np.maximum(np.bincount(owner, minlength=count), 1)
    offsets = [c - (np.bincount(owner, c, count) / sizes)[owner] for c in columns]
    scatter = np.array([[np.bincount(owner, a * b, count) for a in offsets] for b in offsets]).T
    variances = np.linalg.eigvalsh(scatter)
    return np.sqrt(
        variances[:, -1] / np.maximum(variances[:, -2], 1e-6 * variances[:, -1] + 1e-300)
    )
