"""The density of the background around each point, which is what chance is judged against.

Labelling varies slowly over a cell, and falls off sharply at its edge or at that of a picked area.
A local mean would blur such an edge and make all within it look clustered. So the background is
the density of the fullest square that holds the point, which is true right up to an edge.
"""

import numpy as np
import pandas as pd

from napari_density.points.sampling import spread_sample

_CELLS = 4  # along a side of the square
_MOST_CELLS = 3000  # along a side of the field
_FEWEST_NEIGHBOURS, _SPARSE_QUANTILE = 30, 0.75
_STUDIED = 200
_WRAP, _WIDER = 1024, 4  # cells along a side, and from one search to the next
_EVEN_LEVEL = 0.05


def background_width(plane: np.ndarray, least: float) -> float:
    """The side of the square: `least`, or more if it would hold too few of the sparser points."""
    from scipy.spatial import KDTree

    sample, within = spread_sample(plane, _STUDIED), least / 2
    while True:  # a tree of only the points near the sample gives all distances up to `within`
        tree = KDTree(_around(sample, plane, within), balanced_tree=False, compact_nodes=False)
        reach = tree.query(sample, [min(_FEWEST_NEIGHBOURS, len(plane))])[0]
        if np.quantile(reach, _SPARSE_QUANTILE, method="higher") <= within or tree.n == len(plane):
            return max(least, 2 * float(np.quantile(np.nan_to_num(reach), _SPARSE_QUANTILE)))
        within *= _WIDER


def _around(places: np.ndarray, plane: np.ndarray, distance: float) -> np.ndarray:
    """The points within a distance of the places, and some more: their cells on a wrapped grid."""

    def cells(points: np.ndarray) -> tuple[np.ndarray, ...]:
        steps = (np.clip(along / distance, -(2.0**62), 2.0**62) for along in points.T)
        return tuple(np.floor(along).astype(np.int64) & (_WRAP - 1) for along in steps)

    near, (rows, columns) = np.zeros((_WRAP, _WRAP), bool), cells(places)
    for down, across in np.ndindex(3, 3):
        near[(rows + down - 1) % _WRAP, (columns + across - 1) % _WRAP] = True
    return plane.compress(near[cells(plane)], axis=0)


def local_density(plane: np.ndarray, width: float, even: np.ndarray) -> np.ndarray:
    """Points in a unit of area around each point: `even`, unless some square is too full for it."""
    from scipy.ndimage import maximum_filter, uniform_filter
    from scipy.special import gammainc

    side = width / _CELLS
    while True:
        cells = tuple(_without_gaps(np.floor((v - v.min()) / side)) for v in plane.T)
        shape = tuple(int(along.max()) + 1 for along in cells)
        if max(shape) <= _MOST_CELLS:
            break
        side *= 2
    counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape))
    padded = np.pad(counts.reshape(shape).astype(float), _CELLS)
    squares = uniform_filter(padded, _CELLS) * _CELLS**2
    fullest = maximum_filter(squares, _CELLS, origin=-1)[_CELLS:, _CELLS:][cells]
    area = (side * _CELLS) ** 2
    most = np.argmax((fullest - even * area) / np.sqrt(even))
    if gammainc(fullest[most], even[most] * area) * np.count_nonzero(counts) > _EVEN_LEVEL:
        return even
    # The fullest of several squares is about one deviation too full.
    return np.maximum(even, (fullest - np.sqrt(fullest)) / area)


def _without_gaps(cells: np.ndarray) -> np.ndarray:
    """Cell numbers in which no empty stretch is longer than a square, so that it costs nothing."""
    place, occupied = pd.factorize(cells, sort=True)
    return np.r_[0, np.cumsum(np.minimum(np.diff(occupied), _CELLS))].astype(np.intp)[place]
