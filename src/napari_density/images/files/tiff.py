"""TIFF files, among them OME-TIFF, and those of ImageJ, slide scanners and older microscopes."""

import re
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_density.images.files import stored, tiff_metadata
from napari_density.images.files.tiff_metadata import COMPANION, OmeSet, read_ome_set
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory

# tifffile's further codes: I and Q are mere sequences, E is wavelength and H is lifetime.
_AXES = {axis: axis for axis in "TZYXCS"} | {"I": stored.UNNAMED, "Q": stored.UNNAMED}
_SPECTRAL_AXES = "EH"
_NOT_RGB = {PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB}
_DECODED_TO_RGB = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC}


def scenes(path: Path) -> list[stored.Scene]:
    """The images that the file has a part in, less thumbnails, slide labels and coarser copies."""
    ome = read_ome_set(path)
    if any(files != [path] for files in ome.files):
        return [
            stored.Scene(number, name, tuple(dict.fromkeys([*files, ome.path])))
            for number, (image, files) in enumerate(zip(ome.images, ome.files, strict=True))
            if path in files or path.suffix.lower() == COMPANION
            if not stored.SIDE_IMAGE.fullmatch(name := image.get("Name", ""))
        ]
    with _opener(ome, 0)[0]() as file:
        if _is_appended_stack(file):
            return [stored.Scene()]
        return [stored.Scene(n, file.series[n].name) for n in _main_series(file, ome)]


def read(path: Path, series: int | None) -> stored.StoredImage:
    """One image of a TIFF file. With no `series`, planes that were appended are one stack."""
    opener, number = _opener(ome := read_ome_set(path), series or 0)
    if series is None:
        opener = partial(opener, is_shaped=False)
    with opener() as file:
        stack = stored.pick_series(file.series, number, path)
        _require_whole(file, stack, path)
        page = stack.keyframe
        if page.photometric in _NOT_RGB and page.compression not in _DECODED_TO_RGB:
            raise InputError(f"{path} has CMYK, YCbCr or Lab colours. Save it as RGB.")
        if stack.dataoffset is None:
            piece = prod(page.chunks) * stack.dtype.itemsize
            require_memory(piece, f"One strip of {path}", "Save it as a tiled TIFF or as OME-Zarr.")
        values = tiff_metadata.tabulate_values(file)
        dtype = stack.dtype.newbyteorder("=") if values is None else values.dtype
        reader = partial(_read_box, opener, number, values)
        data = stored.LazyArray(path, stack.shape, dtype, reader)
        if stack.kind == "ome":
            known = tiff_metadata.read_ome_calibration(ome.images[series or 0])
        else:
            known = tiff_metadata.read_calibration(file)
        return stored.StoredImage(data, _axes(stack.axes), **known)


def _opener(ome: OmeSet, number: int) -> tuple[partial[TiffFile], int]:
    """How to open a series so that tifffile sees its OME description, and its number there."""
    if all(files == [ome.path] for files in ome.files):
        return partial(TiffFile, ome.path, is_mmstack=False if ome.images else None), number
    files = stored.pick_series(ome.files, number, ome.path)
    if not (present := list(filter(Path.exists, files))):
        raise InputError(f"{ome.path} describes {files[0].name}, which is missing. Put it back.")
    # tifffile is shown this image alone, since it would renumber those after one that is missing.
    ome.root[:] = [ome.images[number], *(each for each in ome.root if each not in ome.images)]
    own = present[0] if ome.path.suffix.lower() == COMPANION else ome.path
    xml = tostring(ome.root, "unicode")
    return partial(TiffFile, own, omexml=xml, is_shaped=False, is_mmstack=False), 0


def _read_box(opener: partial, number: int, values: np.ndarray | None, box: tuple) -> np.ndarray:
    with opener() as file:
        stack = file.series[number]
        if box == tuple(slice(0, length, 1) for length in stack.shape):
            pixels = stack.asarray()
        elif stack.dataoffset is not None and not stack.is_multifile:
            own, dtype = stack.keyframe.parent.filehandle.path, stack.dtype.newbyteorder
            mapped = np.memmap(own, dtype(file.byteorder), "r", stack.dataoffset, stack.shape)
            pixels = np.array(mapped[box], dtype("="))
        else:
            import zarr

            with stack.aszarr(level=0) as store:
                pixels = zarr.open_array(store, mode="r")[box]
    return pixels if values is None else values[pixels]


def _is_appended_stack(file: TiffFile) -> bool:
    """Planes that a script appended one by one: tifffile calls each a series, and ImageJ none."""
    kinds = {(each.kind, len(each), each.shape, each.dtype) for each in file.series}
    return len(file.series) > 1 and len(kinds) == 1 and kinds.pop()[:2] == ("shaped", 1)


def _main_series(file: TiffFile, ome: OmeSet) -> list[int]:
    """An unnamed series that is much smaller than the largest, or of another type, is a preview.

    OME-XML declares its images, so there that holds only for one with no scale beside a pyramid.
    """
    planes: dict[int, Any] = {
        number: each.keyframe
        for number, each in enumerate(file.series)
        if not (each.keyframe.is_reduced or stored.SIDE_IMAGE.fullmatch(each.name))
    } or {0: file.series[0].keyframe}
    main = max(planes.values(), key=lambda plane: plane.size)
    scaled = [n for n, each in enumerate(ome.images) if each.findall("{*}Pixels[@PhysicalSizeX]")]
    return [
        number
        for number, plane in planes.items()
        if (plane.dtype == main.dtype and 3 * plane.size > main.size)
        or (ome.images and (number in scaled or not main.subifds))
        or not re.fullmatch(r"(Image\d+)?", file.series[number].name)
    ]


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
    return "".join(_AXES.get(code, stored.FOREIGN) for code in codes)
