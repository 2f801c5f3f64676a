"""The table with a row for each object.

Ratios of two parts of a cell are taken above the background where there is no cell. An object's
local background will not do, since around a nucleus it is the cytoplasm.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil, prod
from random import Random

import numpy as np
import pandas as pd
from skimage.color import hed_from_rgb

from napari_density.images.block import axis_order
from napari_density.images.measuring.shape import shape_columns
from napari_density.images.measuring.windows import (
    Extents,
    LabelledImage,
    PixelGroups,
    Reading,
    Statistics,
    ids_in,
    numbers_of,
)
from napari_density.images.pieces import look_up
from napari_density.images.sample import data_extent, windows
from napari_density.model.picture import SPACE, Picture, window_shape
from napari_density.model.progress import aside, stage
from napari_density.neighbours.lattice import nearest_sites
from napari_density.neighbours.threads import run_both

Columns = dict[str, np.ndarray]

_BLACK = 1 / 255  # of white: the optical density of a black pixel is finite
BACKGROUND_PIXELS = 8
"""How far from an object its local background is taken, in the finest pixel size."""
_ROUNDING = 1 + 1e-6  # distances are in single precision
_POWERS = {
    "": (
        *(f"centroid_{axis}" for axis in "zyx"),
        *("equivalent_diameter", "perimeter"),
        *(f"axis_{axis}_length" for axis in ("major", "middle", "minor")),
    ),
    "²": tuple(f"{part}area" for part in ("", "surface_", "ring_", "nucleus_", "cytoplasm_")),
    "³": tuple(f"{part}volume" for part in ("", "ring_", "nucleus_", "cytoplasm_")),
}

_PARTS = {"ring_ratio": ("", "ring_"), "nucleus_cytoplasm_ratio": ("nucleus_", "cytoplasm_")}
_WINDOW, _MOST_WINDOWS = (1, 510, 510), 16
_SIDE = 6  # of a patch in pixels, which fits between cells and still averages the noise away
_DARKEST, _ERRORS = 0.01, 4  # patches within so many standard errors of that quantile are empty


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
        return [min(n, ceil(reach / s)) for n, s in zip(self.shape, self.spacing, strict=True)]

    def of_channels(self, name: str) -> list[str]:
        """The columns that hold one measurement for each channel."""
        several = len(self.channel_names) > 1
        return [f"{name}_{channel}" if several else name for channel in self.channel_names]

    def brief(self, frame: int, labels: np.ndarray, values: np.ndarray) -> pd.DataFrame:
        """The total and greatest intensity of those parts of objects that are here."""
        ids = ids_in(labels)
        objects = PixelGroups.of(numbers_of(ids, labels[0]), len(ids))
        found = [objects.statistics(objects.values(channel)) for channel in values]
        sums = [{"total_intensity": own.total, "max_intensity": own.max} for own in found]
        return pd.DataFrame({"frame": frame, "label": ids} | self._by_channel(sums))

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
    columns = {f"{name}_intensity": column for name, column in own._asdict().items()}
    return columns | {"mean_above_background": own.mean - background}


def _dab_density(rgb: np.ndarray, objects: PixelGroups, white: float) -> np.ndarray:
    """The mean optical density of DAB, unmixed with the vectors of Ruifrok and Johnston (2001)."""
    density = np.zeros(len(objects.pixels))
    for channel, weight in zip(rgb, hed_from_rgb[:, 2], strict=True):
        density -= weight * np.log10(np.maximum(objects.values(channel) / white, _BLACK))
    return objects.statistics(np.maximum(density, 0)).mean


def _pick_background(
    nearest: np.ndarray, squared: np.ndarray, reach: float, count: int
) -> PixelGroups:
    """The farther half of the ring of this width, where least of the object's light falls.

    Between close neighbours the ring is narrower, and its farther half is taken all the same.
    """
    ring = nearest * (squared <= _ROUNDING * reach**2)
    farthest = np.zeros(count + 1, squared.dtype)
    np.maximum.at(farthest, ring.ravel(), squared.ravel())
    return PixelGroups.of(ring * (farthest.take(ring) <= 4 * _ROUNDING * squared), count)


def measurer_for(image: Picture, ring: float | None = None) -> Measurer:
    white = _white_level(image) if image.is_rgb else None
    return Measurer(image.shape_zyx, image.spacing_zyx, image.channel_names, ring, white)


def units_of(table: pd.DataFrame, unit: str | None) -> dict[str, str]:
    """The unit of each column that has one."""
    named = ((name, power) for power, names in _POWERS.items() for name in names)
    return {name: f"{unit or 'px'}{power}" for name, power in named if name in table}


def object_table(scene: LabelledImage, measurer: Measurer) -> tuple[pd.DataFrame, int]:
    """Every measurement, and the number of objects too large for more than their sums."""
    with stage("Finding the objects", 0.0, 0.15):
        extents = scene.extents
    groups = scene.neighbourhoods(extents, measurer.margin)
    fitting = [(rows, box) for rows, box in groups if prod(window_shape(box)) <= scene.most_pixels]
    readings = [
        Reading(partial(measurer.full, extents.ids[rows]), extents.frames[rows[0]], window)
        for rows, window in fitting
    ]
    with stage("Measuring", 0.15, 1.0):
        found = scene.read(readings, scene.labels, scene.image, scene.mask, scene.nuclei)
        columns = {name: np.full(len(extents.ids), np.nan) for name in _names(scene, measurer)}
        too_large = np.ones(len(extents.ids), bool)
        for (rows, _), some in zip(fitting, found, strict=True):
            too_large[rows] = False
            for name in columns:
                columns[name][rows] = some[name]
        if too_large.any():
            for name, column in _sum_over_tiles(scene, measurer).items():
                columns[name][too_large] = column[too_large]
    columns = _places(scene.image, measurer, extents) | columns
    return pd.DataFrame(columns | {"touches_border": extents.on_border}), int(too_large.sum())


def brief_table(scene: LabelledImage, measurer: Measurer) -> pd.DataFrame:
    """Each object's place, size and brightness."""
    places = _places(scene.image, measurer, scene.extents)
    return pd.DataFrame(places | _sum_over_tiles(scene, measurer))


def _names(scene: LabelledImage, measurer: Measurer) -> list[str]:
    """The columns, which are the same whether or not there is anything to measure."""
    pixel, values = np.ones((1, 1, 1, 1)), np.ones((scene.image.n_channels, 1, 1, 1))
    return list(measurer.full(np.ones(1), pixel, values, None, pixel if scene.nuclei else None))


def _sum_over_tiles(scene: LabelledImage, measurer: Measurer) -> Columns:
    """The intensities that add up over tiles, so that no object need be in memory whole."""
    readings = [Reading(partial(measurer.brief, t), t, tile) for t, tile in scene.tiles()]
    parts = pd.concat(scene.read(readings, scene.labels, scene.image)).groupby(["frame", "label"])
    columns: Columns = {}
    names = (measurer.of_channels(f"{name}_intensity") for name in ("mean", "total", "max"))
    for mean, total, greatest in zip(*names, strict=True):
        totals, maxima = parts[total].sum().to_numpy(), parts[greatest].max().to_numpy()
        columns |= {mean: totals / scene.extents.pixels, total: totals, greatest: maxima}
    return columns


def _places(image: Picture, measurer: Measurer, extents: Extents) -> Columns:
    columns = {"label": extents.ids} | ({"frame": extents.frames} if "T" in image.axes else {})
    centroids = extents.position_sums / extents.pixels[:, None] * measurer.spacing
    columns |= {f"centroid_{SPACE[a].lower()}": centroids[:, a] for a in sorted(measurer.spanned)}
    size = columns[measurer.size_name] = extents.pixels * measurer.pixel_size
    diameter = np.cbrt(6 * size / np.pi) if measurer.solid else np.sqrt(4 * size / np.pi)
    return columns | {"equivalent_diameter": diameter}


def _white_level(image: Picture) -> float:
    """255 for 8 bits. Cameras fill any part of a wider type, so there it is the brightest value."""
    if image.data.dtype == np.uint8:
        return 255.0
    import dask.array as da

    values = da.asarray(image.data) if image.is_lazy else image.data
    return float(np.where(np.isfinite(values), values, 0).max()) or 1.0


@aside()
def add_ratios(
    table: pd.DataFrame, scene: LabelledImage, measurer: Measurer, background: float | None
) -> pd.DataFrame:
    """The table with the ratios for which it has the parts, and the background that they omit."""
    named = measurer.of_channels
    ratios = {n: parts for n, parts in _PARTS.items() if parts[1] + measurer.size_name in table}
    if not ratios:
        return table
    found = np.zeros((scene.image.n_frames, scene.image.n_channels, 2))
    found[..., 0] = background or 0
    if background is None and len(table):
        found = _estimate_backgrounds(scene)
    levels, errors = found[scene.extents.frames].T
    columns = dict(zip(named("background_intensity"), levels, strict=True))
    for name, parts in ratios.items():
        upper, lower = (table[named(f"{p}mean_intensity")].to_numpy().T - levels for p in parts)
        # A part without signal gives a large ratio, not one of either sign.
        lower = np.where(errors > 0, np.maximum(lower, errors), lower)
        columns |= zip(named(name), upper / np.where(lower > 0, lower, np.nan), strict=True)
    return table.assign(**columns)


def _estimate_backgrounds(scene: LabelledImage) -> np.ndarray:
    """For each frame and channel, the level and a patch's standard error; NaN with no patch."""
    extent, found = data_extent(scene.image), []
    boxes = windows(window_shape(extent), _WINDOW)
    boxes = [
        tuple(slice(e.start + c.start, e.start + c.stop) for e, c in zip(extent, box, strict=True))
        for box in Random(0).sample(boxes, min(len(boxes), _MOST_WINDOWS))
    ]
    for frame in range(scene.image.n_frames):
        readings = [Reading(_measure_patches, frame, box) for box in boxes]
        patches = np.concatenate(scene.read(readings, scene.labels, scene.image, scene.mask), -1)
        found.append([_find_level(*each[:, np.isfinite(each[0])]) for each in patches])
    return np.array(found)


def _measure_patches(labels: np.ndarray, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """(channels, 2, patches): the mean and the deviation of each, or NaN unless it is all free."""
    is_free = (labels == 0) & (True if mask is None else mask != 0) & np.isfinite(values)
    down, across = (length // _SIDE for length in values.shape[2:])
    free = np.where(is_free, values.astype(float), np.nan)[:, 0, : down * _SIDE, : across * _SIDE]
    patches = free.reshape(len(free), down, _SIDE, across, _SIDE)
    return np.stack([patches.mean((2, 4)), patches.std((2, 4))], 1).reshape(len(free), 2, -1)


def _find_level(means: np.ndarray, deviations: np.ndarray) -> tuple[float, float]:
    if not len(means):
        return np.nan, np.nan
    darkest = np.quantile(means, _DARKEST, method="lower")
    error = np.median(deviations[means <= darkest]) / _SIDE
    return np.median(means[means <= darkest + _ERRORS * error]), error
