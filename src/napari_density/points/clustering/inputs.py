"""The forms in which a caller may give points and a region, and the rows that take part."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.region import Region
from napari_density.model.whole_files import protect
from napari_density.points.files import read_points
from napari_density.points.files.regions import read_region, region_path
from napari_density.points.items import Items, all_rows, numbers_in
from napari_density.points.window import region_ids, region_sizes


def as_point_table(
    points: Any,
    *,
    frames: Any = None,
    tracks: Any = None,
    channels: Any = None,
    unit: str | None = None,
) -> PointTable:
    """An array, DataFrame, path or PointTable as a PointTable.

    `frames`, `tracks` and `channels` are each an array, or the name of a column ("" for none).
    """
    given = {"frame": frames, "track": tracks, "channel": channels}
    named = {role: name for role, name in given.items() if isinstance(name, str)}
    arrays = {role: v for role, v in given.items() if v is not None and role not in named}
    if isinstance(points, pd.DataFrame) and all(isinstance(n, int) for n in points.columns):
        points = points.to_numpy()  # an array in all but type
    if isinstance(points, str | PathLike | pd.DataFrame):
        picks: dict[str, Any] = named | dict.fromkeys(arrays, "")
        table, named = read_points(points, unit=unit, **picks), {}
    else:
        table = points if isinstance(points, PointTable) else PointTable(points)
        table = table if unit is None else table.in_unit(unit)
    if not named and not arrays:
        return table
    values = arrays | {r: table.column(n).to_numpy() if n else None for r, n in named.items()}
    columns = {role: name for role, name in (table.columns | named).items() if name}
    return table.replace(
        columns={role: name for role, name in columns.items() if role not in arrays},
        **{f"{role}s": value for role, value in values.items()},
    )


def as_region(region: Any, points: Any, unit: str | None, options: PointOptions) -> Region | None:
    """A Region, a label image, a polygon, a list of polygons or a file of them as a Region.

    With none of these, it is the one that `options` names beside the file of the `points`.
    """
    if region is None and options.region_file:
        points = points.path if isinstance(points, PointTable) else points
        if not isinstance(points, str | PathLike):
            raise InputError(
                f"The regions are in {options.region_file}, beside the table's file, and these "
                "points have no file. Give their path, or give the region itself."
            )
        region = region_path(points, options.region_file)
    if isinstance(region, str | PathLike):
        protect([Path(region)])
        return read_region(region, unit, options.region_pixel_size)
    if region is None or isinstance(region, Region):
        return region
    if isinstance(region, np.ndarray) and (region.dtype == bool or _is_label_image(region)):
        return Region.from_mask(region)
    listed = list(region) if np.iterable(region) else [region]
    one_polygon = bool(listed) and np.ndim(listed[0]) < 2
    return Region.from_polygons([listed] if one_polygon else listed)


def _is_label_image(array: np.ndarray) -> bool:
    """Whole numbers that cannot be corners, which come in twos."""
    return array.dtype.kind in "iu" and array.ndim > 1 and array.shape[-1] > 3


class Selection(NamedTuple):
    points: PointTable
    kept: np.ndarray
    """Whether each row takes part."""
    trusted: np.ndarray
    """Whether it is finite and passes the filters, inside the region or not."""
    invalid: int
    filtered: int
    region: Region | None
    region_ids: np.ndarray | None
    """For each row, its area of the region or 0."""
    region_sizes: np.ndarray


def select_rows(
    points: PointTable, options: PointOptions, region: Region | None
) -> tuple[Selection, Items]:
    """Which rows take part, and those rows as items."""
    items, trusted = all_rows(points, options)
    valid = int(np.count_nonzero(trusted))
    for name, (low, high) in (options.filters or {}).items():
        values = numbers_in(points, name)
        trusted &= (low is None or values >= low) & (high is None or values <= high)
    filtered = valid - int(np.count_nonzero(trusted))
    kept, ids, sizes = trusted, None, np.empty(0)
    if region is not None:
        ids, sizes = region_ids(region, points.coordinates), region_sizes(region)
        kept = trusted & (ids > 0)
        items = replace(items, regions=np.searchsorted(region.ids, ids))
    rows = Selection(points, kept, trusted, len(points) - valid, filtered, region, ids, sizes)
    return rows, items if kept.all() else items.take(kept)
