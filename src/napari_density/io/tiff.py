"""TIFF files, with the metadata of OME and ImageJ."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_density.io.stated import FOREIGN, UNNAMED, Sizes, StatedPicture
from napari_density.model.errors import InputError
from napari_density.model.units import canonical_unit

LAZY_BYTES = 2**27
"""A larger picture is read piece by piece."""

# tifffile's further codes: I and Q are mere sequences, E is wavelength and H is lifetime.
_AXES = {axis: axis for axis in "TZYXCS"} | {"I": UNNAMED, "Q": UNNAMED}
_SPECTRAL_AXES = "EH"
_NOT_RGB = {PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB}
_DECODED_TO_RGB = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC}
_SIDE_PICTURE = re.compile(r"(label|macro|overview|preview|thumbnail)( image)?", re.IGNORECASE)
_PLANE_NUMBER = re.compile(r"c:\d+/\d+")  # how Bio-Formats labels a plane, whatever its channel


@dataclass(frozen=True)
class TiffArray:
    """A picture on disk that reads what is sliced. It holds no open file, so it can be sent."""

    path: Path
    series: int
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int | None
    """Where the pixels start, if they are stored as one plain block."""
    shaped: bool | None
    """tifffile's `is_shaped`, under which the series was counted."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            if self.offset is not None:
                mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape)
                return np.array(mapped[index])
            import zarr

            with (
                TiffFile(self.path, is_shaped=self.shaped) as file,
                file.aszarr(series=self.series, level=0) as store,
            ):
                return np.asarray(zarr.open_array(store, mode="r")[index])
        except (OSError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(
                f"Cannot read {self.path} ({error}). Check that it is complete."
            ) from error

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def read_tiff(path: Path, series: int | None, shaped: bool | None = None) -> StatedPicture:
    """One picture of a TIFF file."""
    with TiffFile(path, is_shaped=shaped) as file:
        if series is None and _is_appended_stack(file):
            return read_tiff(path, None, shaped=False)
        number = _only_series(file.series, path) if series is None else series
        if not 0 <= number < len(file.series):
            raise InputError(f"{path} holds {len(file.series)} series, counted from 0.")
        stack = file.series[number]
        _require_whole(file, stack, path)
        page = stack.keyframe
        if page.photometric in _NOT_RGB and page.compression not in _DECODED_TO_RGB:
            raise InputError(f"{path} has CMYK, YCbCr or Lab colours. Save it as RGB.")
        if stack.nbytes > LAZY_BYTES:
            offset = stack.dataoffset
            dtype = stack.dtype.newbyteorder(file.byteorder if offset else "=")
            data: Any = TiffArray(path.resolve(), number, stack.shape, dtype, offset, shaped)
        else:
            data = stack.asarray()
        sizes, names = _ome(file, number) if file.is_ome else _imagej(file)
        return StatedPicture(data, _axes(stack.axes), sizes, names)


def _is_appended_stack(file: TiffFile) -> bool:
    """Planes that a script appended one by one: tifffile calls each a series, and ImageJ none."""
    kinds = {(each.kind, len(each), each.shape, each.dtype) for each in file.series}
    return len(file.series) > 1 and len(kinds) == 1 and kinds.pop()[:2] == ("shaped", 1)


def _only_series(series: list[TiffPageSeries], path: Path) -> int:
    """The one picture that is no thumbnail, slide label or coarser copy."""
    proper = [
        number
        for number, each in enumerate(series)
        if not (each.keyframe.is_reduced or _SIDE_PICTURE.fullmatch(each.name))
    ] or [0]
    planes = {number: series[number].keyframe for number in proper}
    main = max(proper, key=lambda number: planes[number].size)
    dtype, size = planes[main].dtype, planes[main].size
    count = sum(plane.dtype == dtype and 3 * plane.size > size for plane in planes.values())
    if count > 1:
        raise InputError(
            f"{path} holds {count} separate pictures. Save each as a file of its own, "
            "or choose one with read_image(path, series=0)."
        )
    return main


def _require_whole(file: TiffFile, stack: TiffPageSeries, path: Path) -> None:
    """tifffile would hand back the planes before the damage, or zeros for those that it lacks."""
    # These three formats outgrow or misuse the links from page to page.
    if not (file.is_scanimage or file.is_lsm or file.is_ndpi):
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise InputError(f"{path} is cut off. Check that it is complete, or copy it again.")
    promised = (file.imagej_metadata or {}).get("images", 1) if stack.kind == "generic" else 1
    if promised > len(file.pages) or (stack.dataoffset is None and None in list(stack)):
        raise InputError(
            f"{path} lacks some of the planes that it describes. Check that it is complete, and "
            "that any other files of its set lie beside it under their own names."
        )


def _axes(codes: str) -> str:
    spectral = [code for code in codes if code in _SPECTRAL_AXES]
    if spectral and "C" not in codes:
        codes = codes.replace(spectral[0], "C")
    return "".join(_AXES.get(code, FOREIGN) for code in codes)


def _ome(file: TiffFile, number: int) -> tuple[Sizes, tuple[str, ...]]:
    described = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")
    if not described:  # the description is in a companion file
        return {}, ()
    pixels = described[min(number, len(described) - 1)]
    sizes = {
        axis: (size, canonical_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm")))
        for axis in "ZYX"
        if (size := float(pixels.get(f"PhysicalSize{axis}", 0))) > 0
    }
    return sizes, tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))


def _imagej(file: TiffFile) -> tuple[Sizes, tuple[str, ...]]:
    stated = file.imagej_metadata or {}
    labels = stated.get("Labels")
    labels = labels[: stated.get("channels", 0)] if isinstance(labels, list) else []
    names = tuple("" if _PLANE_NUMBER.match(label) else label.split("\n")[0] for label in labels)
    unit = _imagej_unit(stated.get("unit", ""))
    per_x, per_y = file.pages.first.resolution
    # Inches come from a printer's dots per inch, which say nothing of the specimen.
    if unit == "inch" or not (unit or "spacing" in stated) or not (per_x > 0 and per_y > 0):
        return {}, names
    sizes = {"X": 1 / per_x, "Y": 1 / per_y, "Z": abs(float(stated.get("spacing", 1))) or 1}
    return {
        axis: (size, _imagej_unit(stated.get(f"{axis.lower()}unit", unit or "")))
        for axis, size in sizes.items()
    }, names


def _imagej_unit(escaped: object) -> str | None:
    """ImageJ writes each letter beyond ASCII as its code, in Java's manner."""
    return canonical_unit(re.sub(r"\\u([\dA-Fa-f]{4})", lambda c: chr(int(c[1], 16)), str(escaped)))
