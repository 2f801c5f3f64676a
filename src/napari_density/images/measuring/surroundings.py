"""The unlabelled pixels around each object: its ring, and its local background."""

from typing import NamedTuple, Self

import numpy as np

from napari_density.images.measuring.groups import PixelGroups
from napari_density.images.pieces import looked_up
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.lattice import nearest_sites

BACKGROUND_PIXELS = 8
"""How far from an object its local background is taken, in the finest pixel size."""
_ROUNDING = 1 + 1e-6  # distances are in single precision


class Surroundings(NamedTuple):
    """Each free pixel belongs to the object that is nearest to it, so no two share any."""

    nearest: np.ndarray
    """That object's number; 0 where the pixel is not free, or the object is not being measured."""
    squared: np.ndarray
    """The squared distance to it."""
    n_objects: int

    @classmethod
    def of(
        cls,
        numbers: np.ndarray,
        count: int,
        occupied: np.ndarray,
        inside: np.ndarray | None,
        spacing: tuple[float, ...],
        reach: float,
    ) -> Self:
        """Within `reach` of the objects in `numbers`. `occupied` marks those and all others."""
        squared, sites = nearest_sites(occupied, spacing, reach)
        free = ~occupied if inside is None else inside & ~occupied
        nearest = looked_up(numbers.ravel(), sites)
        nearest *= free
        return cls(nearest.ravel(), squared.ravel(), count)

    def ring(self, width: float) -> PixelGroups:
        return PixelGroups.of(self.nearest * (self.squared <= _ROUNDING * width**2), self.n_objects)

    def background(self, reach: float) -> PixelGroups:
        """The farther half of the ring of this width, where least of the object's light falls.

        Between close neighbours the ring is narrower, and its farther half is taken all the same.
        """
        farthest, numbers = np.zeros(self.n_objects + 1), np.empty_like(self.nearest)
        _farther_half(self.nearest, self.squared, _ROUNDING * reach**2, farthest, numbers)
        return PixelGroups.of(numbers, self.n_objects)


@kernel
def _farther_half(
    nearest: np.ndarray, squared: np.ndarray, most: float, farthest: np.ndarray, numbers: np.ndarray
) -> None:
    for pixel in range(len(nearest)):
        number, gap = np.uint32(nearest[pixel]), squared[pixel]
        if gap * (gap <= most) > farthest[number]:
            farthest[number] = gap
    for pixel in range(len(nearest)):
        number, gap = np.uint32(nearest[pixel]), squared[pixel]
        numbers[pixel] = number * ((farthest[number] <= 4 * _ROUNDING * gap) & (gap <= most))
