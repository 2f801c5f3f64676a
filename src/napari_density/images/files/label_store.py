"""Labels as an OME-Zarr 0.5 store."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike
from ome_zarr_models.v05.axes import Axis
from ome_zarr_models.v05.image_label import ImageLabelAttrs
from ome_zarr_models.v05.image_label_types import Label
from ome_zarr_models.v05.multiscales import Dataset, Multiscale

from napari_density.model.picture import SPACE, Picture, reorder
from napari_density.model.progress import report
from napari_density.model.units import LENGTH_NAMES

_CHUNK_SIDE, _CHUNK_PLANES = 1024, 16


def write_label_store(image: Picture, path: Path, dtype: np.dtype) -> None:
    """Lazy labels as OME-Zarr, a chunk at a time."""
    (store,) = create_labels(path, image, (_CHUNK_PLANES, _CHUNK_SIDE, _CHUNK_SIDE), [1], dtype)
    axes = image.stored_axes
    for done, place in enumerate(np.ndindex(store.cdata_shape)):
        report(done / store.nchunks)
        cuts = [slice(i * n, (i + 1) * n) for i, n in zip(place, store.chunks, strict=True)]
        block = image.data[tuple(cuts[axes.index(axis)] for axis in image.axes)]
        store[tuple(cuts)] = reorder(np.asarray(block), image.axes, axes)


def open_labels(path: Path) -> list[Any]:
    """The levels that `create_labels` made, the finest first."""
    group = zarr.open_group(path, mode="r")
    return [group[level] for level in sorted(group, key=int)]


def create_labels(
    path: Path, image: Picture, tile: tuple[int, ...], steps: list[int], dtype: DTypeLike = np.int32
) -> list[zarr.Array]:
    """An empty pyramid for the labels of `image`, each level thinned in Y and X by its step.

    No chunk lies across two tiles of the shape `tile`, at any level.
    """
    axes = image.stored_axes
    lengths = dict(zip("TZYX", (image.n_frames, *image.shape_zyx), strict=True))
    sizes = dict(zip("TZYX", (image.time_step or 1.0, *image.spacing_zyx), strict=True))
    sides = dict(zip("TZYX", (1, *tile), strict=True))
    thinnings = [{"T": 1, "Z": 1, "Y": step, "X": step} for step in steps]
    starts = dict(zip((a for a in image.axes if a in SPACE), image.origin or (), strict=False))
    time = Axis(name="t", type="time", unit="second" if image.time_step else None)
    unit = LENGTH_NAMES.get(image.unit or "")
    pyramid = Multiscale(
        name="labels",
        type="nearest",
        axes=[time if a == "T" else Axis(name=a.lower(), type="space", unit=unit) for a in axes],
        datasets=tuple(
            Dataset.build(
                path=str(level),
                scale=[sizes[axis] * step[axis] for axis in axes],
                translation=[starts.get(axis, 0) for axis in axes] if starts else None,
            )
            for level, step in enumerate(thinnings)
        ),
    )
    described = ImageLabelAttrs(version="0.5", multiscales=[pyramid], **{"image-label": Label()})
    ome = described.model_dump(mode="json", by_alias=True, exclude_none=True)
    group = zarr.create_group(path, zarr_format=3, attributes={"ome": ome})
    return [
        group.create_array(
            str(level),
            shape=[-(-lengths[axis] // step[axis]) for axis in axes],
            chunks=tuple(_chunk_side(axis, -(-sides[axis] // step[axis])) for axis in axes),
            dtype=dtype,
            dimension_names=[axis.lower() for axis in axes],
        )
        for level, step in enumerate(thinnings)
    ]


def _chunk_side(axis: str, tile_side: int) -> int:
    """The largest divisor of a tile's side that a viewer loads quickly."""
    most = min(tile_side, _CHUNK_PLANES if axis == "Z" else _CHUNK_SIDE)
    side = next(side for side in range(most, 0, -1) if tile_side % side == 0)
    return side if axis == "Z" or side >= most / 4 else tile_side
