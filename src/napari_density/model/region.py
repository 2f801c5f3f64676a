"""The part of space that the user marked."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from napari_density.model.errors import InputError

_FEWEST_CORNERS = 3
_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)[:, None]


@dataclass(frozen=True, eq=False)
class Region:
    """One or more areas, such as cells: polygons or a label image.

    Polygons are numbered from 1 in their order, and the areas of a label image by their labels.
    A region in y and x holds for every z.

    Examples
    --------
    >>> import napari_density as nd
    >>> nd.Region.from_mask([[0, 4], [7, 7]]).ids.tolist()
    [4, 7]
    """

    polygons: tuple[np.ndarray, ...] = ()
    mask: np.ndarray | None = None
    affine: np.ndarray | None = None
    names: tuple[str, ...] = ()
    """A name for each polygon, where its file gives them."""

    @classmethod
    def from_polygons(cls, polygons: Iterable[ArrayLike]) -> Self:
        """Polygons, each a (k, 2) array of y and x in the points' coordinates.

        Where polygons overlap, the overlap belongs to the first.
        """
        advice = "A region is a polygon or a list of them, each with 3 or more corners (y, x)."
        try:
            outlines = tuple(np.array(polygon, dtype=np.float64) for polygon in polygons)
        except (TypeError, ValueError):
            raise InputError(advice) from None
        if not outlines:
            raise InputError("The region is empty. Draw a shape, or use no region.")
        for outline in outlines:
            well_shaped = outline.shape[1:] == (2,) and len(outline) >= _FEWEST_CORNERS
            if not well_shaped or not np.isfinite(outline).all():
                raise InputError(advice)
        return cls(polygons=outlines)

    @classmethod
    def from_mask(cls, mask: ArrayLike, affine: ArrayLike | None = None) -> Self:
        """The nonzero pixels of a 2-D or 3-D array. Each whole number above 0 is one area.

        `affine` is the homogeneous matrix that takes a pixel's indices to the coordinates of its
        centre among the points. Without it they are the same.
        """
        inside = np.array(mask)
        if inside.dtype.kind not in "iu" or inside.min(initial=0) < 0:
            whole = inside.dtype.kind == "f" and np.all((inside >= 0) & (inside == inside.round()))
            inside = inside.astype(np.int64) if whole else inside != 0
        if inside.ndim not in (2, 3):
            raise InputError(f"A region's mask must be 2-D or 3-D, not of shape {inside.shape}.")
        if not inside.any():
            raise InputError("The region is empty. Paint it, or use no region.")
        size = inside.ndim + 1
        matrix = np.eye(size) if affine is None else np.array(affine, dtype=np.float64)
        if matrix.shape != (size, size) or not abs(np.linalg.det(matrix)) > 0:
            raise InputError(f"affine must be an invertible {size} × {size} matrix.")
        return cls(mask=inside, affine=matrix)

    @property
    def ndim(self) -> int:
        return 2 if self.mask is None else self.mask.ndim

    @cached_property
    def ids(self) -> np.ndarray:
        """The number of each area, in rising order."""
        if self.mask is None:
            return np.arange(1, len(self.polygons) + 1)
        return np.unique(self.mask[self.mask > 0]).astype(np.int64)


def ellipse_in(box: ArrayLike) -> np.ndarray:
    """The outline of the ellipse that napari keeps as the four corners of its box."""
    corners = np.asarray(box, float)
    across, along = (corners[1] - corners[0]) / 2, (corners[-1] - corners[0]) / 2
    return corners.mean(axis=0) + across * np.cos(_ELLIPSE_ANGLES) + along * np.sin(_ELLIPSE_ANGLES)
