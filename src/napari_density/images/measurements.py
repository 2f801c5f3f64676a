"""The table of a segmentation, built from sums so that the parts of an object add up."""

import math

import numpy as np
import pandas as pd

from napari_density.model.picture import SPACE, Picture
from napari_density.model.progress import report

_PIXELS_AT_ONCE = 2**18


def sums_of(
    labels: np.ndarray, values: np.ndarray, origin: tuple[int, ...] = (0, 0, 0)
) -> np.ndarray:
    """A row for each label from 1: pixels, their summed Z, Y and X, and each channel's total.

    `labels` has the axes Z, Y and X, `values` has C before them, and both start at `origin`.
    """
    sums = np.zeros((labels.max(initial=0), 4 + len(values)))
    flat = labels.ravel()
    for start in range(0, flat.size, _PIXELS_AT_ONCE):
        report(start / flat.size)
        at = start + np.flatnonzero(flat[start : start + _PIXELS_AT_ONCE])
        where, rows = np.unravel_index(at, labels.shape), flat[at].astype(np.intp) - 1
        channels = (channel[where].astype(float) for channel in values)
        for column, terms in enumerate([None, *where, *channels]):
            sums[:, column] += np.bincount(rows, terms, len(sums))
    sums[:, 1:4] += sums[:, :1] * origin
    return sums


def labels_on_border(
    labels: np.ndarray, inside: np.ndarray | None, ends: list[tuple[bool, bool]] | None = None
) -> np.ndarray:
    """The labels at an end of a long axis, or beside a pixel outside the mask.

    `ends` says for each axis whether its first and last plane are the picture's own.
    """
    found = [np.zeros(0, labels.dtype)]
    for axis, (first, last) in enumerate(ends or [(n > 1, n > 1) for n in labels.shape]):
        planes = np.moveaxis(labels, axis, 0)
        found += [planes[index].ravel() for index, own in ((0, first), (-1, last)) if own]
        if inside is not None:
            outside = np.moveaxis(~inside, axis, 0)
            found += [planes[1:][outside[:-1]], planes[:-1][outside[1:]]]
    touching = np.unique(np.concatenate(found))
    return touching[touching > 0]


def object_table(
    sums: np.ndarray, frames: np.ndarray, on_border: np.ndarray, picture: Picture
) -> pd.DataFrame:
    """The measurements of labels 1, 2, 3 and so on, with each column's unit in `attrs["units"]`."""
    spacing, pixels = picture.spacing_zyx, sums[:, 0]
    solid = min(picture.shape_zyx) > 1
    spanned = np.argsort(np.greater(picture.shape_zyx, 1), kind="stable")[0 if solid else 1 :]
    size = pixels * math.prod(spacing[axis] for axis in spanned)
    unit = picture.unit or "px"

    lengths = {
        f"centroid_{SPACE[axis].lower()}": sums[:, 1 + axis] / pixels * spacing[axis]
        for axis in sorted(spanned)
    }
    columns = {"label": np.arange(1, len(sums) + 1)}
    if "T" in picture.axes:
        columns["frame"] = frames
    columns |= lengths
    columns["volume" if solid else "area"] = size
    columns["equivalent_diameter"] = (
        np.cbrt(6 * size / np.pi) if solid else np.sqrt(4 * size / np.pi)
    )
    for name, total in zip(picture.channel_names, sums[:, 4:].T, strict=True):
        suffix = f"_{name}" if picture.n_channels > 1 else ""
        columns[f"mean_intensity{suffix}"] = total / pixels
        columns[f"total_intensity{suffix}"] = total
    table = pd.DataFrame(columns | {"touches_border": on_border})
    table.attrs["units"] = dict.fromkeys([*lengths, "equivalent_diameter"], unit) | (
        {"volume": f"{unit}³"} if solid else {"area": f"{unit}²"}
    )
    return table
