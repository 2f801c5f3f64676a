"""The table with a row for each object.

Ratios of two parts of a cell are taken above the background where there is no cell. An object's
local background will not do, since around a nucleus it is the cytoplasm.
"""

from functools import partial
from math import prod
from random import Random

import numpy as np
import pandas as pd

from napari_density.images.measuring.columns import Columns, Measurer
from napari_density.images.measuring.groups import Extents
from napari_density.images.measuring.windows import LabelledImage, Reading, rows_alike
from napari_density.images.sample import data_extent, windows
from napari_density.model.picture import SPACE, Picture, window_shape
from napari_density.model.progress import aside, stage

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
            large = Extents(*(column[too_large] for column in extents))
            for name, column in _sum_over_tiles(scene, measurer, large).items():
                columns[name][too_large] = column
    columns = _places(scene.image, measurer, extents) | columns
    return pd.DataFrame(columns | {"touches_border": extents.on_border}), int(too_large.sum())


def brief_table(scene: LabelledImage, measurer: Measurer) -> pd.DataFrame:
    """Each object's place, size and brightness."""
    places = _places(scene.image, measurer, scene.extents)
    return pd.DataFrame(places | _sum_over_tiles(scene, measurer, scene.extents))


def _names(scene: LabelledImage, measurer: Measurer) -> list[str]:
    """The columns, which are the same whether or not there is anything to measure."""
    pixel, values = np.ones((1, 1, 1, 1)), np.ones((scene.image.n_channels, 1, 1, 1))
    return list(measurer.full(np.ones(1), pixel, values, None, pixel if scene.nuclei else None))


def _sum_over_tiles(scene: LabelledImage, measurer: Measurer, extents: Extents) -> Columns:
    """The intensities that add up over tiles, so that no object need be in memory whole."""
    parts, readings = [], []
    for tile in scene.tiles():
        corners = [cut.start for cut in tile], [cut.stop for cut in tile]
        met = np.flatnonzero(((extents.last >= corners[0]) & (extents.first < corners[1])).all(1))
        for rows in (met[some] for some in rows_alike(extents.frames[met, None])):
            parts.append(rows)
            measure = partial(measurer.brief, extents.ids[rows])
            readings.append(Reading(measure, extents.frames[rows[0]], tile))
    found = scene.read(readings, scene.labels, scene.image)
    columns: Columns = {}
    names = (measurer.of_channels(f"{name}_intensity") for name in ("mean", "total", "max"))
    for mean, total, greatest in zip(*names, strict=True):
        totals, maxima = np.zeros(len(extents.ids)), np.full(len(extents.ids), np.nan)
        for rows, some in zip(parts, found, strict=True):
            totals[rows] += some[total]
            maxima[rows] = np.fmax(maxima[rows], some[greatest])
        columns |= {mean: totals / extents.pixels, total: totals, greatest: maxima}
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
    """For each frame and channel, the level and a patch's standard error; 0 with no patch."""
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
        return 0.0, 0.0
    darkest = np.quantile(means, _DARKEST, method="lower")
    error = np.median(deviations[means <= darkest]) / _SIDE
    return np.median(means[means <= darkest + _ERRORS * error]), error
