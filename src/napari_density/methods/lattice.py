"""Any method on the pixels of a lattice."""

from collections.abc import Sequence

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import pixel_rows as pixel_rows


def cluster_lattice(
    method: Method, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None = None
) -> np.ndarray:
    """Cluster the pixels of a (Z, Y, X) array of weights. Noise and weightless pixels get 0."""
    if not weights.any():
        return np.zeros(weights.shape, np.int32)
    return method.label_lattice(weights, spacing, colours)
