"""Labels on disk: as a TIFF file, which may list the boxes of examples for teaching."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_density.model.picture import Picture, Window
from napari_density.model.progress import report
from napari_density.model.units import ascii_unit
from napari_density.model.whole_files import FilePath, written_whole

_CLASSIC_TIFF_BYTES = 2**31


def id_type(greatest: float) -> np.dtype:
    """Signed, since QuPath cannot open uint32."""
    return np.dtype(np.int32 if greatest <= np.iinfo(np.int32).max else np.int64)


def write_labels(image: Picture, tiff: Path, store: Path, dtype: np.dtype) -> None:
    """Lazy labels go into the store, as `dtype`, and others into the TIFF file."""
    if isinstance(image.data, np.ndarray):
        write_label_tiff(image, tiff)
    else:
        from napari_density.images.files.ome_zarr import write_label_store  # slow to import

        write_label_store(image, store, dtype)


def write_label_tiff(image: Picture, path: Path) -> None:
    """Labels that lie on their image: for ImageJ in 16 bits, or past that as OME-TIFF."""
    labels, axes = image.data, image.axes
    few = (most := labels.max(initial=0)) <= np.iinfo(np.uint16).max
    dtype = np.dtype(np.uint16) if few else id_type(most)
    huge = labels.size * dtype.itemsize > _CLASSIC_TIFF_BYTES
    for_imagej = bool(few and not huge and axes in ("YX", "ZYX", "TYX", "TZYX"))
    metadata = _describe_for_imagej(image) if for_imagej else _describe_for_ome(image)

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
        resolution=(1 / image.spacing_zyx[2], 1 / image.spacing_zyx[1]),
        resolutionunit="none",
        metadata={"axes": axes, **metadata},
    )


def _describe_for_imagej(image: Picture) -> dict[str, Any]:
    sizes, origin = image.by_axis(image.spacing), image.by_axis(image.origin)
    unit = image.unit and ascii_unit(image.unit)
    metadata: dict[str, Any] = {"unit": unit, "spacing": sizes.get("Z")}
    # ImageJ's origin is the pixel at which the coordinates are 0.
    metadata |= {f"{axis.lower()}origin": -start / sizes[axis] for axis, start in origin.items()}
    metadata["finterval"] = image.time_step
    return {name: value for name, value in metadata.items() if value}


def _describe_for_ome(image: Picture) -> dict[str, Any]:
    sizes, origin = image.by_axis(image.spacing), image.by_axis(image.origin)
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
