"""The pixels of a lattice as a method sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True, eq=False)
class WeightedPixels:
    """Points on a lattice, each with a weight, and the method that is to cluster them."""

    lattice: np.ndarray
    """The weights, with the axes Z, Y and X; 0 where there is no point. Counts sum these."""
    spacing: tuple[float, ...]
    """Empty where position does not count."""
    method: Method
    colours: Any = None
    """An array of further coordinates on a last axis, scaled to lengths; or None."""

    @property
    def coordinates(self) -> np.ndarray:
        """A row for each point, in the image's unit."""
        return pixel_rows(self.lattice, self.spacing, self.colours)

    @property
    def weights(self) -> np.ndarray:
        return self.lattice[self.lattice > 0].astype(float)

    def clusters(self) -> np.ndarray:
        """The method's label for each place on the lattice; 0 for noise."""
        return cluster_lattice(self.method, self.lattice, self.spacing, self.colours)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """One value for each row, put in its place on the lattice."""
        painted = np.zeros(self.lattice.shape, values.dtype)
        painted[self.lattice > 0] = values
        return painted
