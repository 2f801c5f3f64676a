"""Label images and figures on disk, and the names of a run's files."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_density.io.tables import write_csv
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture, reorder
from napari_density.model.progress import report
from napari_density.model.whole_files import FilePath, refuse_existing, written_whole

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

LABELS, LABEL_STORE, OVERLAY = "labels.tif", "labels.ome.zarr", "overlay.png"
POINTS, VISITS, PLOT = "points.csv", "visits.csv", "plot.png"
TABLE, SETTINGS = "table.csv", "settings.json"
ENDINGS = (LABELS, LABEL_STORE, OVERLAY, POINTS, VISITS, PLOT, TABLE, SETTINGS)
"""What can follow NAME_ in a run's files. They appear in this order, the settings last."""

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
_STORE_TILE = 16, 1024, 1024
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


def write_label_store(result: ImageResult, path: Path) -> None:
    """Lazy labels as OME-Zarr, a chunk at a time."""
    from napari_density.io.ome_zarr import create_labels

    picture = Picture(result.labels, result.axes, result.spacing, result.unit)
    (store,) = create_labels(path, picture, _STORE_TILE, [1])
    axes = "".join(axis for axis in "TZYX" if axis in result.axes)
    for done, place in enumerate(np.ndindex(store.cdata_shape)):
        report(done / store.nchunks)
        cuts = [slice(i * n, (i + 1) * n) for i, n in zip(place, store.chunks, strict=True)]
        block = result.labels[tuple(cuts[axes.index(axis)] for axis in result.axes)]
        store[tuple(cuts)] = reorder(np.asarray(block), result.axes, axes)


def ascii_unit(unit: str) -> str:
    """The spelling of a unit that survives any program's guess at an encoding."""
    return {"µm": "um", "Å": "angstrom"}.get(unit, unit)


def save_figure(figure: Figure, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a figure as PNG, SVG or PDF, whole or not at all."""
    if Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
        raise InputError(f"End the name {path} with one of {', '.join(_FIGURE_SUFFIXES)}.")
    with written_whole(path, overwrite=overwrite) as draft:
        figure.savefig(draft)


def report_paths(folder: FilePath, name: str, tables: list[str], overwrite: bool) -> list[Path]:
    """Where a report's figure and tables go; the figure is named as the first table."""
    endings = [f"{tables[0]}.png", *(f"{table}.csv" for table in tables)]
    paths = [Path(folder, f"{name}_{ending}") for ending in endings]
    for path in [] if overwrite else paths:
        refuse_existing(path)
    return paths


def save_report(
    figure: Figure, tables: dict[str, pd.DataFrame], folder: FilePath, name: str, overwrite: bool
) -> list[Path]:
    """Write a figure and its tables, unless any of them is in the way."""
    paths = report_paths(folder, name, list(tables), overwrite)
    save_figure(figure, paths[0], overwrite=overwrite)
    for table, path in zip(tables.values(), paths[1:], strict=True):
        write_csv(table, path, overwrite=overwrite)
    return paths
