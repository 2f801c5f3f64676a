"""The pixels of a lattice as a method sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import pixel_rows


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
        if not self.lattice.any():
            return np.zeros(self.lattice.shape, np.int32)
        return self.method.label_lattice(self.lattice, self.spacing, self.colours)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """One value for each row, put in its place on the lattice."""
        painted = np.zeros(self.lattice.shape, values.dtype)
        painted[self.lattice > 0] = values
        return painted
