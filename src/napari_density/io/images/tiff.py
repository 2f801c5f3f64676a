"""TIFF files, among them OME-TIFF, and those of ImageJ, slide scanners and older microscopes."""

import re
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring, tostring

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_density.io.images import ome_xml, tiff_tags
from napari_density.io.images.stored import (
    FOREIGN,
    UNNAMED,
    LazyArray,
    Scene,
    StoredImage,
    is_side_image,
    pick_series,
)
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory

# tifffile's further codes: I and Q are mere sequences, E is wavelength and H is lifetime.
_AXES = {axis: axis for axis in "TZYXCS"} | {"I": UNNAMED, "Q": UNNAMED}
_SPECTRAL_AXES = "EH"
_NOT_RGB = {PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB}
_DECODED_TO_RGB = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC}


def scenes(path: Path) -> list[Scene]:
    """The images that the file has a part in, less thumbnails, slide labels and coarser copies."""
    described_in, xml = ome_xml.description_of(path)
    images, xml_id = (ome_xml.images_in(xml), fromstring(xml).get("UUID")) if xml else ([], None)
    sets = [ome_xml.files_of(image, described_in, xml_id) for image in images]
    if any(files != [path] for files in sets):
        return [
            Scene(number, name, tuple(dict.fromkeys([*files, described_in])))
            for number, (image, files) in enumerate(zip(images, sets, strict=True))
            if path in files or path.suffix.lower() == ome_xml.COMPANION
            if not is_side_image(name := image.get("Name", ""))
        ]
    with _opener(path, 0)[0]() as file:
        if _is_appended_stack(file):
            return [Scene()]
        return [Scene(number, file.series[number].name) for number in _main_series(file.series)]


def read(path: Path, series: int | None) -> StoredImage:
    """One image of a TIFF file. With no `series`, planes that were appended are one stack."""
    opener, number = _opener(path, series or 0)
    if series is None:
        opener = partial(opener, is_shaped=False)
    with opener() as file:
        stack = pick_series(file.series, number, path)
        _require_whole(file, stack, path)
        page = stack.keyframe
        if page.photometric in _NOT_RGB and page.compression not in _DECODED_TO_RGB:
            raise InputError(f"{path} has CMYK, YCbCr or Lab colours. Save it as RGB.")
        if stack.dataoffset is None:
            piece = prod(page.chunks) * stack.dtype.itemsize
            require_memory(piece, f"One strip of {path}", "Save it as a tiled TIFF or as OME-Zarr.")
        dtype, reader = stack.dtype.newbyteorder("="), partial(_read_box, opener, number)
        if (values := tiff_tags.tabulate_values(file)) is not None:
            dtype, reader = values.dtype, partial(_look_up, values, reader)
        if stack.kind == "ome":
            known = ome_xml.calibration(ome_xml.images_in(file.ome_metadata or "")[number])
        else:
            known = tiff_tags.calibration(file)
        return StoredImage(LazyArray(path, stack.shape, dtype, reader), _axes(stack.axes), **known)


def _opener(path: Path, number: int) -> tuple[partial[TiffFile], int]:
    """How to open a series so that tifffile sees its OME description, and its number there."""
    described_in, xml = ome_xml.description_of(path)
    if xml is None:
        return partial(TiffFile, path), number
    root, images = fromstring(xml), ome_xml.images_in(xml)
    sets = [ome_xml.files_of(image, described_in, root.get("UUID")) for image in images]
    if all(files == [described_in] for files in sets):
        return partial(TiffFile, described_in, is_mmstack=False), number
    # tifffile is shown this image alone, since it would renumber them after one that is missing.
    files = pick_series(sets, number, path)
    if not (present := list(filter(Path.exists, files))):
        raise InputError(f"{path} describes {files[0].name}, which is missing. Put it beside it.")
    for image in root.findall("{*}Image"):
        root.remove(image)
    root.append(images[number])
    own = described_in if described_in.suffix.lower() != ome_xml.COMPANION else present[0]
    xml = tostring(root, "unicode")
    return partial(TiffFile, own, omexml=xml, is_shaped=False, is_mmstack=False), 0


def _look_up(values: np.ndarray, read: Any, box: tuple[slice, ...]) -> np.ndarray:
    return values[read(box)]


def _read_box(opener: partial[TiffFile], number: int, box: tuple[slice, ...]) -> np.ndarray:
    with opener() as file:
        stack = file.series[number]
        if box == tuple(slice(0, length, 1) for length in stack.shape):
            return stack.asarray()
        if stack.dataoffset is not None and not stack.is_multifile:
            stored = stack.dtype.newbyteorder(file.byteorder)
            own = stack.keyframe.parent.filehandle.path
            mapped = np.memmap(own, stored, "r", stack.dataoffset, stack.shape)
            return np.array(mapped[box], stack.dtype.newbyteorder("="))
        import zarr

        with stack.aszarr(level=0) as store:
            return np.asarray(zarr.open_array(store, mode="r")[box])


def _is_appended_stack(file: TiffFile) -> bool:
    """Planes that a script appended one by one: tifffile calls each a series, and ImageJ none."""
    kinds = {(each.kind, len(each), each.shape, each.dtype) for each in file.series}
    return len(file.series) > 1 and len(kinds) == 1 and kinds.pop()[:2] == ("shaped", 1)


def _main_series(series: list[TiffPageSeries]) -> list[int]:
    """An unnamed series that is much smaller than the largest, or of another type, is a preview.

    OME-XML declares its images, so there that holds only for one with no scale beside a pyramid.
    """
    planes: dict[int, Any] = {
        number: each.keyframe
        for number, each in enumerate(series)
        if not (each.keyframe.is_reduced or is_side_image(each.name))
    } or {0: series[0].keyframe}
    main = max(planes.values(), key=lambda plane: plane.size)
    xml = series[0].kind == "ome" and main.parent.ome_metadata
    declared = [
        number
        for number, image in enumerate(ome_xml.images_in(xml) if xml else ())
        if not main.subifds or image.find("{*}Pixels[@PhysicalSizeX]") is not None
    ]
    return [
        number
        for number, plane in planes.items()
        if number in declared
        or (plane.dtype == main.dtype and 3 * plane.size > main.size)
        or not re.fullmatch(r"(Image\d+)?", series[number].name)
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
    return "".join(_AXES.get(code, FOREIGN) for code in codes)
