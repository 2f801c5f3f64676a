"""TIFF files, and what OME-XML or the tags of ImageJ, scanners and microscopes say of them."""

import re
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring, tostring

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPageSeries

from napari_density.images.files import stored
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.model.units import canonical_unit, conversion, is_length, seconds_in

# tifffile's further codes: I and Q are mere sequences, E is wavelength and H is lifetime.
_AXES = {axis: axis for axis in "TZYXCS"} | {"I": stored.UNNAMED, "Q": stored.UNNAMED}
_SPECTRAL_AXES = "EH"
_NOT_RGB = {PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB}
_DECODED_TO_RGB = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC}
COMPANION = ".ome"
"""The suffix of a file that holds only the description, of TIFF files beside it."""
_PLANES = "{*}Pixels/{*}TiffData"
_PLANE_NUMBER = re.compile(r"c:\d+/\d+")  # how Bio-Formats labels a plane, whatever its channel
_MICROMETRES_IN: dict[int, int] = {RESUNIT.INCH: 25_400, RESUNIT.CENTIMETER: 10_000}
_COARSEST_MICROMETRES = 20  # a coarser resolution, up to 1,200 dpi, is a screen's or a printer's
# ImageJ's functions from a stored number to its value, by their code, with up to five coefficients.
_VALUE_FUNCTIONS: dict[int, Any] = {
    **dict.fromkeys(range(4), lambda x, *c: np.polyval(c[::-1], x)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b * (x > 0),
    6: lambda x, a, b: a * np.log(b * x.clip(0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    21: lambda x: np.log10(255 / x.clip(0.5)),
}


class OmeSet(NamedTuple):
    """The images of an OME description that have pixels in TIFF files."""

    path: Path
    """The file that holds the description."""
    root: Element
    images: list[Element]
    files: list[list[Path]]
    """Those that hold the planes of each image."""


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
        values = tabulate_values(file)
        dtype = stack.dtype.newbyteorder("=") if values is None else values.dtype
        finest, *coarser = (
            stored.LazyArray(
                path, own.shape, dtype, partial(_read_box, opener, number, level, values)
            )
            for level, own in enumerate(stack.levels)
        )
        data = replace(finest, coarser=tuple(each for each in coarser if each.ndim == finest.ndim))
        if stack.kind == "ome":
            known = read_ome_calibration(ome.images[series or 0])
        else:
            known = read_calibration(file)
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


def _read_box(
    opener: partial, number: int, level: int, values: np.ndarray | None, box: tuple
) -> np.ndarray:
    with opener() as file:
        stack = file.series[number].levels[level]
        if box == tuple(slice(0, length, 1) for length in stack.shape):
            pixels = stack.asarray()
        elif stack.dataoffset is not None and not stack.is_multifile:
            own, dtype = stack.keyframe.parent.filehandle.path, stack.dtype.newbyteorder
            mapped = np.memmap(own, dtype(file.byteorder), "r", stack.dataoffset, stack.shape)
            pixels = np.array(mapped[box], dtype("="))
        else:
            import zarr

            with file.series[number].aszarr(level=level) as store:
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


def read_ome_set(path: Path) -> OmeSet:
    """The set that a file belongs to. It has no images if the file is no OME-TIFF."""
    root = _read_xml(path)
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        if not (other := path.parent / pointer.get("MetadataFile", "")).is_file():
            raise InputError(
                f"The axes and pixel size of {path} are in {other.name}, which is missing. "
                "Put that file beside it."
            )
        path, root = other, _read_xml(other)
    images = [image for image in root.iterfind("{*}Image") if image.findall(_PLANES)]
    files = [_list_files(image, path, root.get("UUID")) for image in images]
    return OmeSet(path, root, images, files)


def _read_xml(path: Path) -> Element:
    if path.suffix.lower() == COMPANION:
        return fromstring(path.read_bytes())
    with TiffFile(path) as file:
        return fromstring(file.ome_metadata or "<OME/>")


def _list_files(image: Element, described_in: Path, xml_id: str | None) -> list[Path]:
    """A file knows itself by its id, even if renamed."""
    owners = (plane.find("{*}UUID") for plane in image.iterfind(_PLANES))
    paths = (
        described_in
        if owner is None or (owner.text == xml_id and described_in.suffix.lower() != COMPANION)
        else described_in.parent / owner.get("FileName", described_in.name)
        for owner in owners
    )
    return list(dict.fromkeys(paths))


def read_ome_calibration(image: Element) -> dict[str, Any]:
    """The fields of a `StoredImage` that an OME Image gives."""
    pixels = image.findall("{*}Pixels")[0]
    planes = pixels.findall("{*}Plane[@TheZ='0'][@TheC='0']")
    planes.sort(key=lambda plane: int(plane.get("TheT", 0)))
    first = planes[0].attrib if planes else {}
    moments = (_seconds(plane, "DeltaT") for plane in planes if "DeltaT" in plane.attrib)
    sizes, origin = {}, {}
    for axis in "ZYX":
        if (size := float(pixels.get(f"PhysicalSize{axis}", 0))) > 0:
            sizes[axis] = size, canonical_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        if (start := first.get(f"Position{axis}")) is not None:
            origin[axis] = float(start), canonical_unit(first.get(f"Position{axis}Unit"))
    return {
        "sizes": sizes,
        "origin": origin,
        "channel_names": tuple(each.get("Name", "") for each in pixels.iterfind("{*}Channel")),
        "time_step": _seconds(pixels, "TimeIncrement") or stored.typical_step(moments),
    }


def _seconds(element: Element, name: str) -> float:
    return float(element.get(name, 0)) * (seconds_in(element.get(f"{name}Unit", "s")) or 0)


def read_calibration(file: TiffFile) -> dict[str, Any]:
    """The fields of a `StoredImage` that a file without OME-XML gives."""
    if file.is_lsm:
        return _lsm(file.lsm_metadata or {})
    if file.is_stk and (tags := file.stk_metadata or {}).get("SpatialCalibration"):
        return _metamorph(tags)
    if file.is_svs and (size := re.search(r"\|MPP = ([\d.]+)", file.pages.first.description)):
        return {"sizes": dict.fromkeys("YX", (float(size[1]), "µm"))}
    return _imagej(file) if file.is_imagej else {"sizes": _read_resolution(file)}


def tabulate_values(file: TiffFile) -> np.ndarray | None:
    """The value of each stored number, where ImageJ calibrated them, as it does signed pixels."""
    tags, page = file.imagej_metadata or {}, file.pages.first
    if tags.get("cf", 20) == 20 or page.dtype not in (np.uint8, np.uint16) or "S" in page.axes:
        return None
    if tags["cf"] not in _VALUE_FUNCTIONS:
        raise InputError(
            f"{file.filename} has an ImageJ calibration of its values that is not read. "
            "Convert it to 32-bit in ImageJ, which applies it."
        )
    coefficients = [tags[f"c{n}"] for n in range(5) if f"c{n}" in tags]
    with np.errstate(all="ignore"):
        values = _VALUE_FUNCTIONS[tags["cf"]](np.arange(256.0**page.dtype.itemsize), *coefficients)
        values = values.clip(0 if tags.get("zeroclip") else -np.inf)
        return values.astype(np.int16 if (values == values.astype(np.int16)).all() else np.float32)


def _read_resolution(file: TiffFile) -> stored.Lengths:
    page = file.pages.first
    span = _MICROMETRES_IN.get(page.resolutionunit, 0)
    if not 0 < span < _COARSEST_MICROMETRES * min(page.resolution):
        return {}
    return {axis: (span / count, "µm") for axis, count in zip("XY", page.resolution, strict=True)}


def _lsm(tags: dict[str, Any]) -> dict[str, Any]:
    return {
        "sizes": stored.in_micrometres({axis: tags.get(f"VoxelSize{axis}") for axis in "ZYX"}),
        "channel_names": tuple(tags.get("ChannelColors", {}).get("ColorNames", ())),
        "time_step": tags.get("TimeIntervall") or None,
    }


def _metamorph(tags: dict[str, Any]) -> dict[str, Any]:
    unit = canonical_unit(tags.get("CalibrationUnits"))
    sizes = {axis: tags.get(f"{axis}Calibration", 0) for axis in "YX"}
    sizes["Z"] = abs(tags["ZDistance"][0])
    return {"sizes": {axis: (float(size), unit) for axis, size in sizes.items() if size > 0}}


def _imagej(file: TiffFile) -> dict[str, Any]:
    tags, page = file.imagej_metadata or {}, file.pages.first
    labels = tags.get("Labels")
    labels = labels[: tags.get("channels", 0)] if isinstance(labels, list) else []
    names = tuple("" if _PLANE_NUMBER.match(label) else label.split("\n")[0] for label in labels)
    seconds = seconds_in(_unescape(tags.get("tunit", "s"))) or 0
    known = {"channel_names": names, "time_step": tags.get("finterval", 0) * seconds or None}
    unit = canonical_unit(_unescape(tags.get("unit", "")))
    if unit == "inch" or not (unit or "spacing" in tags) or min(page.resolution) <= 0:
        return known | {"sizes": _read_resolution(file)}
    per_centimetre = page.resolutionunit == RESUNIT.CENTIMETER and is_length(unit)
    span = conversion("cm", unit) if per_centimetre else 1
    steps = {axis: span / count for axis, count in zip("XY", page.resolution, strict=True)}
    steps["Z"] = abs(float(tags.get("spacing", 1)))  # ImageJ leaves out a step of exactly 1
    sizes, origin = {}, {}
    for axis in filter(steps.get, steps):
        own = canonical_unit(_unescape(tags.get(f"{axis.lower()}unit", unit or "")))
        sizes[axis] = steps[axis], own
        # ImageJ's origin is the pixel at which the coordinates are 0.
        origin[axis] = -tags.get(f"{axis.lower()}origin", 0) * steps[axis], own
    return known | {"sizes": sizes, "origin": origin}


def _unescape(text: object) -> str:
    """ImageJ writes each letter beyond ASCII as its code, in Java's manner."""
    return re.sub(r"\\u([\dA-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(text))
