"""Where a layer sits in the world, and where to put an array so that it sits on that layer."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from napari.layers import Layer
from napari.utils.transforms import Affine, CompositeAffine
from numpy.typing import ArrayLike

from napari_density.model.units import canonical_unit, conversion, is_length, round_digits


@dataclass(frozen=True, eq=False)
class Place:
    """A copy of a layer's transforms, which a worker thread can use while the layer changes."""

    physical: CompositeAffine
    affine: Affine
    units: tuple[Any, ...]
    axis_labels: tuple[str, ...]

    @classmethod
    def of(cls, layer: Layer) -> Self:
        physical = CompositeAffine(
            layer.scale.copy(), layer.translate.copy(), rotate=layer.rotate, shear=layer.shear
        )
        affine = Affine(affine_matrix=layer.affine.affine_matrix.copy())
        return cls(physical, affine, tuple(layer.units), tuple(layer.axis_labels))

    @property
    def ndim(self) -> int:
        return len(self.units)

    def keywords(self) -> dict[str, Any]:
        """The keywords that put a new layer here."""
        return {
            **{n: getattr(self.physical, n) for n in ("scale", "rotate", "shear", "translate")},
            "affine": self.affine.affine_matrix,
            "units": self.units,
            "axis_labels": self.axis_labels,
        }

    def grid(self, origin: ArrayLike, step: ArrayLike = 1.0) -> Self:
        """The place of an array whose index i lies at `origin + step * i` of this one."""
        old = self.physical
        start = old(np.broadcast_to(np.asarray(origin, float), self.ndim))
        scale = old.scale * np.asarray(step)
        new = CompositeAffine(scale, np.ravel(start), rotate=old.rotate, shear=old.shear)
        return replace(self, physical=new)

    def last(self, count: int) -> Self:
        """The place of an array with only the last axes, which napari shows along all others."""
        if count == self.ndim:
            return self
        kept = list(range(self.ndim - count, self.ndim))
        return type(self)(
            self.physical.set_slice(kept),
            self.affine.set_slice(kept),
            self.units[-count:],
            self.axis_labels[-count:],
        )

    def to_world(self, units: tuple[Any, ...] | None = None) -> np.ndarray:
        """The homogeneous matrix from data to a world in `units`, by default the layer's own."""
        factors = np.ones(self.ndim + 1)
        for axis in range(1, min(self.ndim, len(units or ())) + 1):
            factors[-axis - 1] = _convert(self.units[-axis], (units or ())[-axis])
        return factors[:, None] * (self.affine.affine_matrix @ self.physical.affine_matrix)

    def sizes(self, axes: list[int]) -> tuple[np.ndarray, str | None]:
        """The length of one data step along each of `axes`, all in the unit of the last.

        Where the affine skews the axes, each is the part of the step at right angles to the later
        ones. So the z step is the distance between planes, and areas and volumes are right. The
        layer's own `shear` changes neither of those.
        """
        unit = self.units[axes[-1]]
        unsheared = CompositeAffine(
            self.physical.scale, rotate=self.physical.rotate, ndim=self.ndim
        )
        steps = replace(self, physical=unsheared).to_world((unit,) * self.ndim)[np.ix_(axes, axes)]
        across = np.abs(np.diag(np.linalg.qr(steps[:, ::-1], mode="r")))[::-1]
        return np.array([round_digits(size, 12) for size in across]), canonical_unit(unit)


def transform(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Points, one a row, through a homogeneous matrix."""
    return np.asarray(points, float) @ matrix[:-1, :-1].T + matrix[:-1, -1]


def spell_unit(unit: str | None) -> str:
    """One of our units as napari takes it."""
    return unit if unit and is_length(unit) else "pixel"


def _convert(source: Any, target: Any) -> float:
    """napari converts between lengths, and takes any other pair of units to be the same."""
    source, target = canonical_unit(source), canonical_unit(target)
    return conversion(source, target) if is_length(source) and is_length(target) else 1.0
