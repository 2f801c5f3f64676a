"""The density of the background around each point, which is what chance is judged against.

Labelling varies slowly over a cell, and falls off sharply at its edge or at that of a picked area.
A local mean would blur such an edge and make all within it look clustered. So the background is
the density of the fullest square that holds the point, which is true right up to an edge.
"""

import numpy as np

from napari_density.points.sampling import spread_sample

_CELLS = 4  # along a side of the square
_MOST_CELLS = 3000  # along a side of the field
_FEWEST_NEIGHBOURS, _SPARSE_QUANTILE = 30, 0.75
_STUDIED = 200
_EVEN_LEVEL = 0.05


def background_width(plane: np.ndarray, least: float) -> float:
    """The side of the square: `least`, or more if it would hold too few of the sparser points."""
    from scipy.spatial import KDTree

    tree = KDTree(plane, balanced_tree=False, compact_nodes=False, leafsize=64)
    reach = tree.query(spread_sample(plane, _STUDIED), [min(_FEWEST_NEIGHBOURS, len(plane))])[0]
    return max(least, 2 * float(np.quantile(reach, _SPARSE_QUANTILE)))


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
    occupied, place = np.unique(cells, return_inverse=True)
    return np.r_[0, np.cumsum(np.minimum(np.diff(occupied), _CELLS))].astype(np.intp)[place]
