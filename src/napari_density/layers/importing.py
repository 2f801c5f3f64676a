"""Tables as layers, with the units and columns that napari's own readers drop."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_density.layers.appearance import LayerData
from napari_density.layers.place import napari_unit
from napari_density.model.point_table import PointTable
from napari_density.model.whole_files import FilePath
from napari_density.points.files import read_points
from napari_density.points.tracks import track_numbers

IMPORTED = "napari_density_import"
"""The key of `Imported` in a layer's metadata."""

_GREY = "#a0a0a0"  # seen on both themes
_MARKERS_ACROSS = 250
_MARKER_SHARE = 0.2  # of the mean gap between points
_MOST_TRACK_ROWS = 500_000  # napari draws tracks too slowly beyond this


class Imported(NamedTuple):
    """Where a Points layer came from."""

    table: PointTable
    path: Path
    reading: dict[str, Any]


def point_layers(path: FilePath, **reading: Any) -> list[LayerData]:
    """A table as a Points layer with all its frames in sight, above its tracks if it has any.

    `reading` are keywords of `read_points`.
    """
    table, name = read_points(path, **reading), Path(path).stem
    unit = napari_unit(table.unit)
    placed = table.take(placed_rows(table))
    keywords = {
        "name": name,
        "features": placed.features,
        "size": point_size(table.coordinates),
        "border_width": 0,
        "face_color": _GREY,
        "border_color": _GREY,
        "units": (unit,) * len(table.axes),
        "axis_labels": table.axes,
        "metadata": {IMPORTED: Imported(table, Path(path).absolute(), reading)},
    }
    return [*_tracks(table, name, unit), (placed.coordinates, keywords, "points")]


def placed_rows(table: PointTable) -> np.ndarray:
    """The rows that a layer holds: napari cannot frame one with NaN or infinity in it."""
    return np.flatnonzero(np.isfinite(table.coordinates).all(axis=1))


def point_size(coordinates: np.ndarray) -> float:
    """A marker that is seen in the whole field, and leaves close points apart when zoomed in."""
    plane = coordinates[np.isfinite(coordinates).all(axis=1), -2:]
    width = np.ptp(np.quantile(plane, [0.01, 0.99], axis=0), axis=0).max() if len(plane) else 0
    return float(width / max(_MARKERS_ACROSS, np.sqrt(len(plane)) / _MARKER_SHARE)) or 1.0


def _tracks(table: PointTable, name: str, unit: str) -> list[LayerData]:
    if table.tracks is None or table.frames is None or len(table) > _MOST_TRACK_ROWS:
        return []
    ids = track_numbers(table.tracks)
    rows = np.column_stack([ids, table.frames, table.coordinates]).astype(float)
    rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, :2] >= 0).all(axis=1)]
    if not len(rows):
        return []
    keywords = {
        "name": f"{name} paths",
        "units": ("pixel", *(unit,) * len(table.axes)),
        "axis_labels": ("frame", *table.axes),
        "blending": "translucent",
        "opacity": 0.6,
        "tail_width": 1,
    }
    return [(rows, keywords, "tracks")]
