"""Labels as an OME-Zarr 0.5 store."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture, reorder
from napari_density.model.progress import report

_STORE_TILE = 16, 1024, 1024
_CHUNK_SIDE, _CHUNK_PLANES = 1024, 16
_UNIT_NAMES = {
    "pm": "picometer",
    "Å": "angstrom",
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
}


def write_label_store(result: ImageResult, path: Path) -> None:
    """Lazy labels as OME-Zarr, a chunk at a time."""
    picture = Picture(result.labels, result.axes, result.spacing, result.unit)
    (store,) = create_labels(path, picture, _STORE_TILE, [1])
    axes = picture.stored_axes
    for done, place in enumerate(np.ndindex(store.cdata_shape)):
        report(done / store.nchunks)
        cuts = [slice(i * n, (i + 1) * n) for i, n in zip(place, store.chunks, strict=True)]
        block = result.labels[tuple(cuts[axes.index(axis)] for axis in result.axes)]
        store[tuple(cuts)] = reorder(np.asarray(block), result.axes, axes)


def holds_labels(path: Path) -> bool:
    """Whether this is an OME-Zarr store of labels, and so no picture or folder of the user's."""
    try:
        attributes: Any = zarr.open(path, mode="r").attrs
    except (OSError, ValueError):
        return False
    return "image-label" in attributes.get("ome", attributes)


def open_labels(path: Path) -> list[Any]:
    """The levels that `create_labels` made, the finest first."""
    group = zarr.open_group(path, mode="r")
    return [group[level] for level in sorted(group, key=int)]


def create_labels(
    path: Path, picture: Picture, tile: tuple[int, ...], steps: list[int]
) -> list[zarr.Array]:
    """An empty pyramid for the labels of `picture`, each level thinned in Y and X by its step.

    No chunk lies across two tiles of the shape `tile`, at any level.
    """
    axes = picture.stored_axes
    lengths = dict(zip("TZYX", (picture.n_frames, *picture.shape_zyx), strict=True))
    sizes = dict(zip("TZYX", (1.0, *picture.spacing_zyx), strict=True))
    sides = dict(zip("TZYX", (1, *tile), strict=True))
    thinnings = [{"T": 1, "Z": 1, "Y": step, "X": step} for step in steps]
    unit = {"unit": _UNIT_NAMES[picture.unit]} if picture.unit in _UNIT_NAMES else {}
    pyramid = {
        "name": "labels",
        "type": "nearest",
        "axes": [
            {"name": axis.lower()} | ({"type": "time"} if axis == "T" else {"type": "space"} | unit)
            for axis in axes
        ],
        "datasets": [
            {
                "path": str(level),
                "coordinateTransformations": [
                    {"type": "scale", "scale": [sizes[axis] * step[axis] for axis in axes]}
                ],
            }
            for level, step in enumerate(thinnings)
        ],
    }
    ome: Any = {"version": "0.5", "multiscales": [pyramid], "image-label": {}}
    group = zarr.create_group(path, zarr_format=3, attributes={"ome": ome})
    return [
        group.create_array(
            str(level),
            shape=[-(-lengths[axis] // step[axis]) for axis in axes],
            chunks=tuple(_chunk_side(axis, -(-sides[axis] // step[axis])) for axis in axes),
            dtype=np.int32,
            dimension_names=[axis.lower() for axis in axes],
        )
        for level, step in enumerate(thinnings)
    ]


def _chunk_side(axis: str, tile_side: int) -> int:
    """The largest divisor of a tile's side that a viewer loads quickly."""
    most = min(tile_side, _CHUNK_PLANES if axis == "Z" else _CHUNK_SIDE)
    side = next(side for side in range(most, 0, -1) if tile_side % side == 0)
    return side if axis == "Z" or side >= most / 4 else tile_side
