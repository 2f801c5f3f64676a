"""Labels as a TIFF file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from napari_density.model.image_result import ImageResult
from napari_density.model.progress import report

_CLASSIC_TIFF_BYTES = 2**31


def write_label_tiff(result: ImageResult, path: Path) -> None:
    """Labels with their axes and pixel size: for ImageJ in 16 bits, or past that as OME-TIFF."""
    import tifffile

    labels, axes = result.labels, result.axes
    sizes = dict(zip((a for a in axes if a in "ZYX"), result.spacing, strict=True))
    few = labels.max(initial=0) <= np.iinfo(np.uint16).max
    dtype = np.dtype(np.uint16 if few else np.uint32)
    huge = labels.size * dtype.itemsize > _CLASSIC_TIFF_BYTES
    for_imagej = bool(few and not huge and axes in ("YX", "ZYX", "TYX", "TZYX"))
    metadata: dict[str, Any] = {"axes": axes}
    if for_imagej:
        metadata |= {"unit": ascii_unit(result.unit)} if result.unit else {}
        metadata |= {"spacing": sizes["Z"]} if "Z" in sizes else {}
    elif result.unit:
        for axis, size in sizes.items():
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": result.unit}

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
        ome=not for_imagej and axes.endswith("YX"),
        bigtiff=huge,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        resolution=(1 / sizes["X"], 1 / sizes["Y"]),
        resolutionunit="none",
        metadata=metadata,
    )


def ascii_unit(unit: str) -> str:
    """The spelling of a unit that survives any program's guess at an encoding."""
    return {"µm": "um", "Å": "angstrom"}.get(unit, unit)
