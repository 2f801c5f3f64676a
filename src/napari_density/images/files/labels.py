"""Labels on disk: as a TIFF file, as an OME-Zarr 0.5 store, and as examples for teaching."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr
from ome_zarr_models.v05.axes import Axis
from ome_zarr_models.v05.image_label import ImageLabelAttrs
from ome_zarr_models.v05.image_label_types import Label
from ome_zarr_models.v05.multiscales import Dataset, Multiscale

from napari_density.model.picture import SPACE, Picture, Window, reorder
from napari_density.model.progress import report
from napari_density.model.units import LENGTH_NAMES
from napari_density.model.whole_files import FilePath, written_whole

_CLASSIC_TIFF_BYTES = 2**31

_STORE_TILE = 16, 1024, 1024
_CHUNK_SIDE, _CHUNK_PLANES = 1024, 16


def id_type(greatest: float) -> np.dtype:
    """Signed, since QuPath cannot open uint32."""
    return np.dtype(np.int32 if greatest <= np.iinfo(np.int32).max else np.int64)


def write_label_tiff(image: Picture, path: Path) -> None:
    """Labels that lie on their image: for ImageJ in 16 bits, or past that as OME-TIFF."""
    import tifffile

    labels, axes = image.data, image.axes
    few = (most := labels.max(initial=0)) <= np.iinfo(np.uint16).max
    dtype = np.dtype(np.uint16) if few else id_type(most)
    huge = labels.size * dtype.itemsize > _CLASSIC_TIFF_BYTES
    for_imagej = bool(few and not huge and axes in ("YX", "ZYX", "TYX", "TZYX"))
    space = [axis for axis in axes if axis in SPACE]
    sizes = dict(zip(space, image.spacing or (), strict=True))
    origin = dict(zip(space, image.origin or (), strict=False))
    metadata = (_for_imagej if for_imagej else _for_ome)(image, sizes, origin)

    def planes() -> Iterator[np.ndarray]:
        places = list(np.ndindex(labels.shape[:-2]))
        for done, place in enumerate(places):
            report(done / len(places))
            yield labels[place].astype(dtype)

    tifffile.imwrite(
        path,
        planes(),
        shape=labels.shape,
        dtype=dtype,
        imagej=for_imagej,
        ome=not for_imagej and axes.endswith("YX") and dtype.itemsize < 8,
        bigtiff=huge,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        resolution=(1 / sizes["X"], 1 / sizes["Y"]),
        resolutionunit="none",
        metadata={"axes": axes, **metadata},
    )


def _for_imagej(
    image: Picture, sizes: dict[str, float], origin: dict[str, float]
) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "unit": image.unit and ascii_unit(image.unit),
        "spacing": sizes.get("Z"),
    }
    # ImageJ's origin is the pixel at which the coordinates are 0.
    metadata |= {f"{axis.lower()}origin": -start / sizes[axis] for axis, start in origin.items()}
    metadata["finterval"] = image.time_step
    return {name: value for name, value in metadata.items() if value}


def _for_ome(image: Picture, sizes: dict[str, float], origin: dict[str, float]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"TimeIncrement": image.time_step} if image.time_step else {}
    if not image.unit:
        return metadata
    for axis, size in sizes.items():
        metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": image.unit}
    shape = image.data.shape[:-2]
    planes: dict[str, list[Any]] = {}
    for axis, start in origin.items():
        steps = np.indices(shape)[image.axes.index("Z")] if axis == "Z" else np.zeros(shape)
        planes[f"Position{axis}"] = np.ravel(start + sizes[axis] * steps).tolist()
        planes[f"Position{axis}Unit"] = [image.unit] * prod(shape)
    return metadata | ({"Plane": planes} if planes else {})


def ascii_unit(unit: str) -> str:
    """The spelling of a unit that survives any program's guess at an encoding."""
    return {"µm": "um", "Å": "angstrom"}.get(unit, unit)


def write_label_store(image: Picture, path: Path, dtype: np.dtype) -> None:
    """Lazy labels as OME-Zarr, a chunk at a time."""
    (store,) = create_labels(path, image, _STORE_TILE, [1], dtype)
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
    path: Path, image: Picture, tile: tuple[int, ...], steps: list[int], dtype: Any = np.int32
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


def write_examples(labels: np.ndarray, boxes: Sequence[np.ndarray], path: FilePath) -> None:
    """Each box is its corners, in pixels along the axes of `labels`."""
    listed = {"boxes": [box.tolist() for box in boxes]}
    with written_whole(path, overwrite=True) as draft:
        tifffile.imwrite(
            draft, labels, compression="zlib", photometric="minisblack", metadata=listed
        )


def read_boxes(path: FilePath) -> list[np.ndarray]:
    """The boxes that `write_examples` listed. Any other file of labels has none."""
    if Path(path).is_dir():
        return []
    try:
        with tifffile.TiffFile(path) as file:
            return [np.array(box) for box in (file.shaped_metadata or [{}])[0].get("boxes", ())]
    except tifffile.TiffFileError:
        return []


def box_window(box: np.ndarray) -> Window:
    """The pixels of a box. It holds for the plane and the frame that it was drawn on."""
    low, high = np.rint([box.min(axis=0), box.max(axis=0) + 1]).clip(0).astype(int)
    return tuple(map(slice, low, high))


def boxes_mask(boxes: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    inside = np.zeros(shape, bool)
    for box in boxes:
        inside[box_window(box)] = True
    return inside
