"""Ratios of the signal in two parts of a cell, above the background where there is no cell.

An object's local background will not do, since around a nucleus it is the cytoplasm.
"""

from random import Random

import numpy as np
import pandas as pd

from napari_density.images.measuring.columns import Measurer
from napari_density.images.sample import data_extent, windows
from napari_density.model.progress import aside
from napari_density.pipeline.measuring.windows import LabelledImage, Reading

_PARTS = {"ring_ratio": ("", "ring_"), "nucleus_cytoplasm_ratio": ("nucleus_", "cytoplasm_")}
_WINDOW, _MOST_WINDOWS = (1, 510, 510), 16
_SIDE = 6  # of a patch in pixels, which fits between cells and still averages the noise away
_DARKEST, _ERRORS = 0.01, 4  # patches within so many standard errors of that quantile are empty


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
    boxes = windows([cut.stop - cut.start for cut in extent], _WINDOW)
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
