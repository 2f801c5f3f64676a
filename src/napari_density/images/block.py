"""A box of an image's pixels, in memory."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_density.model.picture import WHOLE, Picture, Window


@dataclass(frozen=True, eq=False)
class Block:
    """Axes of length 1 come first, so a flat block always lies in Y and X."""

    values: np.ndarray
    """With the axes C, Z, Y and X."""
    spacing: tuple[float, ...]
    inside: np.ndarray | None
    """Where the mask allows work; None for everywhere."""
    is_rgb: bool
    corner: tuple[int, ...] = (0, 0, 0)
    """Its first pixel's place in the image. Resizing goes by it, so that tiles agree."""

    @classmethod
    def read(
        cls, image: Picture, mask: Picture | None, frame: int = 0, window: Window = WHOLE
    ) -> Self:
        values = image.read(frame, window)
        shape = [values.shape[1 + axis] for axis in axis_order(image.shape_zyx)]
        spacing = (*image.long_spacing[-1:] * 2, *image.long_spacing)[-3:]
        inside = None
        if mask is not None:
            drawn = mask.read(frame, window)[0] != 0
            inside = np.broadcast_to(drawn, values.shape[1:]).reshape(shape)
        return cls(values.reshape(-1, *shape), spacing, inside, image.is_rgb)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    def cut(self, window: Window) -> Self:
        """A part, which counts as an image of its own."""
        inside = None if self.inside is None else self.inside[window]
        return replace(self, values=self.values[:, *window], inside=inside, corner=(0, 0, 0))

    def append(self, channel: np.ndarray) -> Self:
        """With one more channel, which is then cut and rotated along."""
        return replace(self, values=np.concatenate([self.values, channel[None]]))

    def stretch(self, plane_step: float | None) -> Self:
        """With its planes so many times as far apart."""
        return replace(self, spacing=(self.spacing[0] * (plane_step or 1), *self.spacing[1:]))

    def valid(self) -> np.ndarray | None:
        """Where pixels are finite in every channel; None for everywhere."""
        if self.values.dtype.kind == "f" and not (finite := np.isfinite(self.values)).all():
            return finite.all(axis=0)
        return None

    def usable(self) -> np.ndarray | None:
        """Where pixels are valid and inside the mask; None for everywhere."""
        valid = self.valid()
        if valid is None or self.inside is None:
            return self.inside if valid is None else valid
        return valid & self.inside

    def mark_usable(self) -> np.ndarray:
        """As `usable`, but always as a (Z, Y, X) array."""
        return np.ones(self.shape, bool) if (usable := self.usable()) is None else usable


def axis_order(shape: tuple[int, ...]) -> list[int]:
    """Which of an image's Z, Y and X each axis of its blocks is."""
    return np.argsort(np.greater(shape, 1), kind="stable").tolist()
