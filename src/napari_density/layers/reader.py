"""Image files in napari: a reader for CZI, ND2 and LIF, and what its own reader drops of others."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import dask.array as da
import numpy as np
from napari.layers import Image
from napari.utils.notifications import show_info, show_warning

from napari_density.images.files import is_image, list_scenes, open_image, read_image
from napari_density.images.files.stored import LazyArray
from napari_density.layers.appearance import LayerData
from napari_density.layers.place import napari_unit
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, Picture
from napari_density.model.whole_files import FilePath

MOST_SCENES = 24
HEADER = "napari_density_header"
"""The key of the header in the metadata of a layer that this plugin read."""
SERIES = "napari_density_series"
"""The key of its series there, if its file holds several."""
_SAY_NOTHING = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".npy")
_VIEWED_SIDE = 4096  # the pixels across one chunk of a lazy image


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read_scenes if isinstance(path, str) else None


def read_scenes(path: str) -> list[LayerData]:
    """A layer for each scene. The first lies on top, and is the only one that is visible."""
    scenes = list_scenes(path)
    if len(scenes) < 2:
        return image_layers(path)
    if len(scenes) > MOST_SCENES:
        show_info(
            f"Opened the first {MOST_SCENES} of {len(scenes)} scenes. "
            "Files ▸ Run on every file works through all of them."
        )
    layers: list[LayerData] = []
    refusals: list[str] = []
    for number, scene in enumerate(scenes[:MOST_SCENES], 1):
        try:
            ((data, keywords, kind),) = image_layers(path, scene.series)
            np.asarray(data[(-1,) * data.ndim])  # else one that is cut off would stop napari
        except InputError as error:
            refusals.append(str(error))
            continue
        own = {"name": f"{Path(path).stem} [{scene.name or number}]", "visible": not layers}
        layers.insert(0, (data, keywords | own, kind))
    if not layers:
        raise InputError(refusals[0])
    if refusals:
        show_warning(f"Left out {len(refusals)} of the scenes. {refusals[0]}")
    return layers


def image_layers(path: FilePath, series: int | None = None) -> list[LayerData]:
    """An image as an Image layer with its pixel size and the names of its axes."""
    image = read_image(path) if series is None else open_image(path, series)
    axes, data = image.axes.removesuffix("S"), image.data
    # With no z step it stays in pixels, and the dock asks for one.
    unit = None if np.isnan(image.spacing_zyx).any() else image.unit
    sizes = dict(zip(SPACE, image.spacing_zyx, strict=True)) if unit == image.unit else {}
    if isinstance(data, LazyArray):
        chunks = [_VIEWED_SIDE if axis in "YXS" else 1 for axis in image.axes]
        data = da.from_array(data, chunks, name=False, fancy=False)
    keywords = {
        "name": Path(path).stem,
        "rgb": axes != image.axes,
        # Channels share one pair of contrast limits, under which a faint one would be black.
        "auto_contrast": axes == "CYX",
        "scale": [sizes.get(axis, 1.0) for axis in axes],
        "units": [napari_unit(unit if axis in SPACE else None) for axis in axes],
        "axis_labels": tuple(axes.lower()),
        "metadata": {HEADER: _drop_pixels(image)} | ({} if series is None else {SERIES: series}),
    }
    return [(data, keywords, "image")]


def file_header(layer: Image) -> Picture | None:
    """The layer's file without its pixels, if the two still match."""
    path, header = Path(layer.source.path or ""), layer.metadata.get(HEADER)
    if header is None and path.suffix.lower() not in _SAY_NOTHING and is_image(path):
        header = _read_header(path, path.stat().st_mtime_ns) if path.exists() else None
    return header if header and header.data.shape == tuple(layer.data.shape) else None


def _drop_pixels(image: Picture) -> Picture:
    return replace(image, data=np.broadcast_to(np.uint8(0), image.data.shape))


@lru_cache(maxsize=32)
def _read_header(path: Path, _modified: int) -> Picture | None:
    try:
        return _drop_pixels(open_image(path))
    except InputError:  # napari could open it, so the layer alone will do
        return None
