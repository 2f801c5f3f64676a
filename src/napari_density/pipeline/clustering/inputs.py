"""The forms in which a caller may give points and a region."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from napari_density.io.tables import read_points
from napari_density.model.point_table import PointTable
from napari_density.model.region import Region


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


def as_region(region: Any) -> Region | None:
    """A Region, a boolean mask, a polygon or a list of polygons as a Region."""
    if region is None or isinstance(region, Region):
        return region
    if isinstance(region, np.ndarray) and region.dtype == bool:
        return Region.from_mask(region)
    listed = list(region) if np.iterable(region) else [region]
    one_polygon = bool(listed) and np.ndim(listed[0]) < 2
    return Region.from_polygons([listed] if one_polygon else listed)
