"""The rows that take part: those that are finite, pass the filters and lie in the region."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.region import Region
from napari_density.points.items import Items, all_rows, numbers_in
from napari_density.points.regions import region_ids, region_sizes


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
