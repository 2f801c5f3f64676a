"""Image files and tables as layers, with the sizes and columns that napari's own readers drop."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from napari.layers import Image
from napari.utils.notifications import show_info, show_warning
from tifffile import TiffFile, TiffFileError

from napari_density.images.files import is_image, list_scenes, open_image, read_image
from napari_density.images.files.stored import LazyArray, is_large
from napari_density.images.files.tiff import tabulate_values
from napari_density.layers.appearance import LayerData
from napari_density.layers.place import spell_unit
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, Array, Picture
from napari_density.model.point_table import PointTable
from napari_density.model.whole_files import FilePath
from napari_density.points.files import read_points
from napari_density.points.tracks import number_tracks

MOST_SCENES = 24
HEADER = "napari_density_header"
"""The key of the header in the metadata of a layer that this plugin read."""
SERIES = "napari_density_series"
"""The key of its series there, if its file holds several."""
_SAY_NOTHING = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".npy")
_VIEWED_SIDE = 4096  # the pixels across one chunk of a lazy image
IMPORTED = "napari_density_import"
"""The key of `Imported` in a layer's metadata."""

_GREY = "#a0a0a0"  # seen on both themes
_MARKERS_ACROSS = 250
_MARKER_SHARE = 0.2  # of the mean gap between points
MOST_TRACK_ROWS = 500_000  # napari draws tracks too slowly beyond this


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """napari offers this reader by a file's name, so it refuses none for its content."""
    return read_scenes if isinstance(path, str) else None


def read_scenes(path: str) -> list[LayerData]:
    """A layer for each scene. The first lies on top, and is the only one that is visible."""
    scenes = list_scenes(path)
    if len(scenes) < 2:
        is_pyramid = getattr((image := open_image(path)).data, "coarser", ())
        return [make_layer(image if is_pyramid else read_image(path), Path(path).stem)]
    if len(scenes) > MOST_SCENES:
        show_info(
            f"Opened the first {MOST_SCENES} of {len(scenes)} scenes. "
            "Files ▸ Run on every file works through all of them."
        )
    layers: list[LayerData] = []
    refusals: list[str] = []
    opened: dict[tuple[str, int | None], Picture] = {}
    for number, scene in enumerate(scenes[:MOST_SCENES], 1):
        try:
            image = open_image(path, scene.series)
            np.asarray(image.data[(-1,) * len(image.axes)])  # one that is cut off would stop napari
            opened[f"{Path(path).stem} [{scene.name or number}]", scene.series] = image
        except InputError as error:
            refusals.append(str(error))
    has_depth = any("Z" in image.axes for image in opened.values())
    for (name, series), image in opened.items():
        data, keywords, kind = make_layer(_add_depth(image) if has_depth else image, name)
        keywords["metadata"][SERIES] = series
        layers.insert(0, (data, keywords | {"visible": not layers}, kind))
    if not layers:
        raise InputError(refusals[0])
    if refusals:
        show_warning(f"Left out {len(refusals)} of the scenes. {refusals[0]}")
    return layers


def _list_levels(image: Picture) -> list[Array]:
    """Those of a pyramid, the finest first. napari reads the last again at every move."""
    if not (levels := getattr(image.data, "coarser", ())):
        return [_view_lazily(image)]
    return [image.data, *levels[:-1], levels[-1] if is_large(levels[-1]) else levels[-1][...]]


def _add_depth(image: Picture) -> Picture:
    """napari lines axes up from the last, and drops all units if channels meet another's depth."""
    at = image.axes.index("Y")
    if "Z" in image.axes or not at:
        return image
    spacing, origin = image.spacing, image.origin
    return replace(
        image,
        data=_view_lazily(image)[(slice(None),) * at + (None,)],
        axes=image.axes.replace("Y", "ZY"),
        spacing=spacing and (spacing[-1], *spacing),
        origin=origin and (0.0, *origin),
    )


def _view_lazily(image: Picture) -> Array:
    if not isinstance(image.data, LazyArray):
        return image.data
    chunks = [_VIEWED_SIDE if axis in "YXS" else 1 for axis in image.axes]
    return da.from_array(image.data, chunks, name=False, fancy=False)


def make_layer(image: Picture, name: str) -> LayerData:
    axes = image.axes.removesuffix("S")
    # With no z step it stays in pixels, and the dock asks for one.
    unit = None if np.isnan(image.spacing_zyx).any() else image.unit
    sizes = dict(zip(SPACE, image.spacing_zyx, strict=True)) if unit == image.unit else {}
    keywords = {
        "name": name,
        "rgb": axes != image.axes,
        # Channels share one pair of contrast limits, under which a faint one would be black.
        "auto_contrast": axes == "CYX",
        "scale": [sizes.get(axis, 1.0) for axis in axes],
        "units": [spell_unit(unit if axis in SPACE else None) for axis in axes],
        "axis_labels": tuple(axes.lower()),
        "metadata": {HEADER: _drop_pixels(image)},
    }
    levels = _list_levels(image)
    return levels if levels[1:] else levels[0], keywords, "image"


def find_header(layer: Image) -> Picture | None:
    """The layer's file without its pixels, if the two still match."""
    path, header = Path(layer.source.path or ""), layer.metadata.get(HEADER)
    if header is None and path.suffix.lower() not in _SAY_NOTHING and is_image(path):
        header = _read_header(path, path.stat().st_mtime_ns) if path.exists() else None
    return header if header and header.data.shape == tuple(layer.data.shape) else None


def find_value_table(layer: Image) -> np.ndarray | None:
    """The value of each stored number, if napari's reader dropped ImageJ's calibration of them."""
    path = Path(layer.source.path or "")
    if path.suffix.lower() not in (".tif", ".tiff") or not path.is_file():
        return None
    values = _read_value_table(path, path.stat().st_mtime_ns)
    is_stored = values is not None and layer.dtype == np.min_scalar_type(len(values) - 1)
    return values if is_stored else None


@lru_cache(maxsize=32)
def _read_value_table(path: Path, _modified: int) -> np.ndarray | None:
    with suppress(TiffFileError), TiffFile(path) as file:
        return tabulate_values(file)
    return None


def _drop_pixels(image: Picture) -> Picture:
    return replace(image, data=np.broadcast_to(np.uint8(0), image.data.shape))


@lru_cache(maxsize=32)
def _read_header(path: Path, _modified: int) -> Picture | None:
    try:
        return _drop_pixels(open_image(path))
    except InputError:  # napari could open it, so the layer alone will do
        return None


class Imported(NamedTuple):
    """Where a Points layer came from."""

    table: PointTable
    path: Path
    reading: dict[str, Any]


def import_points(path: FilePath, **reading: Any) -> list[LayerData]:
    """A table as a Points layer with all its frames in sight, above its tracks if it has any.

    `reading` are keywords of `read_points`.
    """
    table, name = read_points(path, **reading), Path(path).stem
    unit = spell_unit(table.unit)
    placed = table.take(find_placed(table))
    keywords = {
        "name": name,
        "features": placed.features,
        "size": size_markers(table.coordinates),
        "border_width": 0,
        "face_color": _GREY,
        "border_color": _GREY,
        "units": (unit,) * len(table.axes),
        "axis_labels": table.axes,
        "metadata": {IMPORTED: Imported(table, Path(path).absolute(), reading)},
    }
    return [*_tracks(table, name, unit), (placed.coordinates, keywords, "points")]


def find_placed(table: PointTable) -> np.ndarray:
    """The rows that a layer holds: napari cannot frame one with NaN or infinity in it."""
    return np.flatnonzero(np.isfinite(table.coordinates).all(axis=1))


def size_markers(coordinates: np.ndarray) -> float:
    """A marker that is seen in the whole field, and leaves close points apart when zoomed in."""
    plane = coordinates[np.isfinite(coordinates).all(axis=1), -2:]
    width = np.ptp(np.quantile(plane, [0.01, 0.99], axis=0), axis=0).max() if len(plane) else 0
    return float(width / max(_MARKERS_ACROSS, np.sqrt(len(plane)) / _MARKER_SHARE)) or 1.0


def _tracks(table: PointTable, name: str, unit: str) -> list[LayerData]:
    if table.tracks is None or table.frames is None or len(table) > MOST_TRACK_ROWS:
        return []
    ids = number_tracks(table.tracks)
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
