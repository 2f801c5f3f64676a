"""The measurements of the objects that lie, with their surroundings, within one window."""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from napari_density.images.block import axis_order
from napari_density.images.measuring.groups import PixelGroups, Statistics, numbers_of
from napari_density.images.measuring.shape import shape_columns
from napari_density.images.pieces import look_up
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.lattice import nearest_sites
from napari_density.neighbours.threads import run_both

Columns = dict[str, np.ndarray]

_DARKEST = 1 / 255  # of white: the optical density of a black pixel is finite
BACKGROUND_PIXELS = 8
"""How far from an object its local background is taken, in the finest pixel size."""
_ROUNDING = 1 + 1e-6  # distances are in single precision


@dataclass(frozen=True)
class Measurer:
    """What to measure, and what is known of the whole image that the windows are cut from."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    """Both along Z, Y and X."""
    channel_names: tuple[str, ...]
    ring: float | None = None
    white: float | None = None
    """Of an RGB image, the value of a pixel that no stain has darkened."""

    @property
    def solid(self) -> bool:
        return min(self.shape) > 1

    @property
    def spanned(self) -> list[int]:
        """The three axes of a volume, or the two of a flat image."""
        return axis_order(self.shape)[0 if self.solid else 1 :]

    @property
    def size_name(self) -> str:
        return "volume" if self.solid else "area"

    @property
    def pixel_size(self) -> float:
        """A pixel's area, or a voxel's volume."""
        return prod(self.spacing[axis] for axis in self.spanned)

    @property
    def background_reach(self) -> float:
        return BACKGROUND_PIXELS * min(self.spacing[axis] for axis in self.spanned)

    @property
    def margin(self) -> list[int]:
        """The pixels that a window needs around an object: its surroundings, and its rivals."""
        reach = 2 * max(self.background_reach, self.ring or 0)
        return [
            min(n, ceil(reach / size)) for n, size in zip(self.shape, self.spacing, strict=True)
        ]

    def of_channels(self, name: str) -> list[str]:
        """The columns that hold one measurement for each channel."""
        several = len(self.channel_names) > 1
        return [f"{name}_{channel}" if several else name for channel in self.channel_names]

    def brief(self, ids: np.ndarray, labels: np.ndarray, values: np.ndarray) -> Columns:
        """The total and greatest intensity of those parts of the objects `ids` that are here."""
        objects = PixelGroups.of(numbers_of(ids, labels[0]), len(ids))
        found = [objects.statistics(objects.values(channel)) for channel in values]
        sums = [{"total_intensity": own.total, "max_intensity": own.max} for own in found]
        return self._by_channel(sums)

    def full(
        self,
        ids: np.ndarray,
        labels: np.ndarray,
        values: np.ndarray,
        mask: np.ndarray | None,
        nuclei: np.ndarray | None,
    ) -> Columns:
        """Every measurement of the objects `ids`. The images have the axes C, Z, Y and X."""
        order = axis_order(self.shape)  # so that a flat image is one plane however it lies
        shape = [labels.shape[1 + axis] for axis in order]
        spacing = tuple(self.spacing[axis] for axis in order)
        numbers = numbers_of(ids, labels[0]).reshape(shape)

        def of_objects() -> tuple[PixelGroups, Columns, list[Statistics]]:
            objects = PixelGroups.of(numbers, len(ids))
            own = [objects.statistics(objects.values(each), median=True) for each in values]
            return objects, shape_columns(numbers, objects, spacing, self.solid), own

        def of_surroundings() -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
            """Each free pixel belongs to the nearest object alone, if that is being measured."""
            occupied, reach = labels.reshape(shape) != 0, max(self.background_reach, self.ring or 0)
            squared, nearest = nearest_sites(occupied, spacing, reach)
            nearest = look_up(numbers.ravel(), nearest)
            nearest *= ~occupied if mask is None else (mask.reshape(shape) != 0) & ~occupied
            far = _pick_background(nearest, squared, self.background_reach, len(ids))
            levels = [far.statistics(far.values(each), median=True).median for each in values]
            return nearest, squared, levels

        (nearest, squared, levels), (objects, columns, own) = run_both(of_surroundings, of_objects)
        columns |= self._by_channel([_intensity(*pair) for pair in zip(own, levels, strict=True)])
        if self.white:
            columns["dab_optical_density"] = _dab_density(values, objects, self.white)
        if self.ring:
            ring = PixelGroups.of(nearest * (squared <= _ROUNDING * self.ring**2), len(ids))
            columns |= self._part("ring", ring, values)
        if nuclei is not None:
            in_nucleus = nuclei.reshape(shape) != 0
            nucleus = PixelGroups.of(numbers * in_nucleus, len(ids))
            cytoplasm = PixelGroups.of(numbers * ~in_nucleus, len(ids))
            columns |= self._part("nucleus", nucleus, values)
            columns |= self._part("cytoplasm", cytoplasm, values)
        return columns

    def _part(self, name: str, part: PixelGroups, values: np.ndarray) -> Columns:
        means = [{f"{name}_mean_intensity": part.statistics(part.values(c)).mean} for c in values]
        return {f"{name}_{self.size_name}": part.sizes * self.pixel_size} | self._by_channel(means)

    def _by_channel(self, channels: list[Columns]) -> Columns:
        return {
            self.of_channels(name)[index]: column
            for index, columns in enumerate(channels)
            for name, column in columns.items()
        }


def _intensity(own: Statistics, background: np.ndarray) -> Columns:
    return {
        "mean_intensity": own.mean,
        "total_intensity": own.total,
        "median_intensity": own.median,
        "std_intensity": own.std,
        "max_intensity": own.max,
        "mean_above_background": own.mean - background,
    }


def _dab_density(rgb: np.ndarray, objects: PixelGroups, white: float) -> np.ndarray:
    """The mean optical density of DAB, unmixed with the vectors of Ruifrok and Johnston (2001)."""
    from skimage.color import hed_from_rgb

    density = np.zeros(len(objects.pixels))
    for channel, weight in zip(rgb, hed_from_rgb[:, 2], strict=True):
        density -= weight * np.log10(np.maximum(objects.values(channel) / white, _DARKEST))
    return objects.statistics(np.maximum(density, 0)).mean


def _pick_background(
    nearest: np.ndarray, squared: np.ndarray, reach: float, count: int
) -> PixelGroups:
    """The farther half of the ring of this width, where least of the object's light falls.

    Between close neighbours the ring is narrower, and its farther half is taken all the same.
    """
    farthest, numbers = np.zeros(count + 1), np.empty(nearest.size, nearest.dtype)
    _farther_half(nearest.ravel(), squared.ravel(), _ROUNDING * reach**2, farthest, numbers)
    return PixelGroups.of(numbers, count)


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
