"""The ground that clusters of points cover, as a label image of bounded size."""

from typing import NamedTuple

import numpy as np

from napari_density.model.progress import report

MOST_PIXELS = 2**24
_LONGEST_SIDE = {2: 4096, 3: 512}  # what any graphics card takes as one texture, with room to spare
_PIXELS_A_REACH = {2: 4, 3: 2}
_MOST_FRAMES = 256
_GROWTH = 1.1


class Footprints(NamedTuple):
    """Pixel i of `labels` is centred on `origin + step * i` among the points."""

    labels: np.ndarray
    origin: np.ndarray
    step: np.ndarray


def footprints(points: np.ndarray, labels: np.ndarray, reach: np.ndarray) -> Footprints:
    """Give every pixel within `reach` of a clustered point the label of the nearest.

    `reach` has a length for each column of `points`; it is 0 for one that counts frames.
    """
    clustered = (labels > 0) & np.isfinite(points).all(axis=1)
    if not clustered.any():
        placed = points[np.isfinite(points).all(axis=1)]
        corner = placed[0] if len(placed) else np.zeros(len(reach))
        return Footprints(np.zeros((1,) * len(reach), np.int32), corner, np.ones(len(reach)))
    points, labels = points[clustered], labels[clustered]
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    step, margin, shape = _grid(span, reach)
    origin = low - margin * step
    cells = np.rint((points - origin) / step).astype(np.int64)
    cells, first = np.unique(np.ravel_multi_index(tuple(cells.T), shape), return_index=True)
    labels = labels[first]

    offsets = np.indices(2 * margin + 1).reshape(len(shape), -1).T - margin
    distances = np.linalg.norm(offsets * step / np.where(reach > 0, reach, 1), axis=1)
    image = np.zeros(shape, np.int32)
    jumps = offsets @ (np.array(image.strides) // image.itemsize)
    # The farthest offsets are painted first, so that the nearest point has the last word.
    for index in np.argsort(-distances, kind="stable"):
        if distances[index] <= 1:
            report()
            image.reshape(-1)[cells + jumps[index]] = labels
    return Footprints(image, origin, step)


def _grid(span: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """The finest pixels that keep the image within bounds, its margin in pixels, and its shape."""
    spatial = reach > 0
    ndim = max(2, int(spatial.sum()))
    finest = np.where(spatial, reach / _PIXELS_A_REACH[ndim], np.ceil((span + 1) / _MOST_FRAMES))
    coarser = max(1.0, float((span / finest).max()) / _LONGEST_SIDE[ndim])
    while True:
        step = np.where(spatial, finest * coarser, finest)
        margin = np.floor(reach / step).astype(np.int64)
        shape = np.ceil(span / step).astype(np.int64) + 2 * margin + 2
        if shape.prod() <= MOST_PIXELS and shape.max() <= _LONGEST_SIDE[ndim]:
            return step, margin, tuple(shape)
        coarser *= _GROWTH
