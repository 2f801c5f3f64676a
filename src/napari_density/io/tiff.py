"""TIFF files, with the metadata of OME and ImageJ."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_density.model.errors import InputError
from napari_density.model.picture import Picture
from napari_density.model.units import canonical_unit, conversion, is_length

LAZY_BYTES = 2**27
"""A larger picture is read piece by piece."""

_Sizes = dict[str, tuple[float, str | None]]
"""The pixel size along each axis, with its unit."""


@dataclass(frozen=True)
class TiffArray:
    """A picture on disk that reads what is sliced. It holds no open file, so it can be sent."""

    path: Path
    series: int
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int | None
    """Where the pixels start, if they are stored as one plain block."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            if self.offset is not None:
                mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape)
                return np.array(mapped[index])
            import zarr

            with tifffile.imread(self.path, series=self.series, level=0, aszarr=True) as store:
                return np.asarray(zarr.open_array(store, mode="r")[index])
        except (OSError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(
                f"Cannot read {self.path} ({error}). Check that it is complete."
            ) from error

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def read_tiff(path: Path, series: int | None) -> Picture:
    """One picture of a TIFF file, with "?" for an axis whose role the file does not state."""
    with tifffile.TiffFile(path) as file:
        number = _only_series(file, path) if series is None else series
        if not 0 <= number < len(file.series):
            raise InputError(f"{path} holds {len(file.series)} series, counted from 0.")
        stack = file.series[number]
        if stack.nbytes > LAZY_BYTES:
            dtype = stack.dtype.newbyteorder(file.byteorder if stack.dataoffset else "=")
            data: Any = TiffArray(path.resolve(), number, stack.shape, dtype, stack.dataoffset)
        else:
            data = stack.asarray()
        sizes, names = _ome(file, number) if file.is_ome else _imagej(file)
        axes = "".join(axis if axis in "TZYXCS" else "?" for axis in stack.axes)
    if "X" not in sizes:
        return Picture(data, axes, channel_names=names)
    unit = sizes["X"][1]
    stated = [sizes.get(a, sizes["X"]) for a in axes.replace("?", "Z", 1) if a in "ZYX"]
    spacing = tuple(size * (conversion(u, unit) if is_length(u) else 1) for size, u in stated)
    return Picture(data, axes, spacing, unit, names)


def _only_series(file: tifffile.TiffFile, path: Path) -> int:
    """The first series, unless others are its equals: thumbnails and labels are not."""
    equals = sum(other.shape == file.series[0].shape for other in file.series)
    if equals > 1:
        raise InputError(
            f"{path} holds {equals} separate pictures. Save each as a file of its own, "
            "or choose one with read_image(path, series=0)."
        )
    return 0


def _ome(file: tifffile.TiffFile, number: int) -> tuple[_Sizes, tuple[str, ...]]:
    described = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")
    pixels = described[min(number, len(described) - 1)]
    sizes = {
        axis: (size, canonical_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm")))
        for axis in "ZYX"
        if (size := float(pixels.get(f"PhysicalSize{axis}", 0))) > 0
    }
    return sizes, tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))


def _imagej(file: tifffile.TiffFile) -> tuple[_Sizes, tuple[str, ...]]:
    stated = file.imagej_metadata or {}
    labels = stated.get("Labels", ())
    names = tuple(labels[: stated.get("channels", 0)]) if isinstance(labels, list) else ()
    unit = canonical_unit(stated.get("unit"))
    per_x, per_y = file.pages.first.resolution
    # Inches come from a printer's dots per inch, which say nothing of the specimen.
    if not stated or unit == "inch" or not (per_x > 0 and per_y > 0):
        return {}, names
    sizes = {"X": 1 / per_x, "Y": 1 / per_y, "Z": abs(float(stated.get("spacing", 1))) or 1}
    if unit is None and "spacing" not in stated:
        return {}, names
    return {
        axis: (size, canonical_unit(stated.get(f"{axis.lower()}unit", unit)))
        for axis, size in sizes.items()
    }, names
