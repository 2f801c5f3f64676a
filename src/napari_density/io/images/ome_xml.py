"""OME's description of TIFF files: which files make up an image, and what it measures."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

from tifffile import TiffFile

from napari_density.io.images.stored import typical_step
from napari_density.model.errors import InputError
from napari_density.model.units import canonical_unit, seconds_in

COMPANION = ".ome"
"""The suffix of a file that holds only the description, of TIFF files beside it."""


def description_of(path: Path) -> tuple[Path, str | None]:
    """The file that holds the OME-XML for `path`, and that XML if there is any."""
    xml = _xml_in(path)
    pointer = fromstring(xml).find("{*}BinaryOnly") if xml else None
    if pointer is None:
        return path, xml
    other = path.parent / pointer.get("MetadataFile", "")
    if not other.is_file():
        raise InputError(
            f"The axes and pixel size of {path} are in {other.name}, which is missing. "
            "Put that file beside it."
        )
    return other, _xml_in(other)


def _xml_in(path: Path) -> str | None:
    if path.suffix.lower() == COMPANION:
        return path.read_text(encoding="utf-8-sig")
    with TiffFile(path) as file:
        return file.ome_metadata


def images_in(xml: str) -> list[Element]:
    """Those that have pixels in TIFF files, as tifffile counts its series."""
    return [image for image in fromstring(xml).iterfind("{*}Image") if _planes(image)]


def _planes(image: Element) -> list[Element]:
    return image.findall("{*}Pixels/{*}TiffData")


def files_of(image: Element, described_in: Path, xml_id: str | None) -> list[Path]:
    """The files that hold an image's planes. A file knows itself by its id, even if renamed."""
    owners = (plane.find("{*}UUID") for plane in _planes(image))
    paths = (
        described_in
        if owner is None or (owner.text == xml_id and described_in.suffix.lower() != COMPANION)
        else described_in.parent / owner.get("FileName", described_in.name)
        for owner in owners
    )
    return list(dict.fromkeys(paths))


def calibration(image: Element) -> dict[str, Any]:
    """The fields of a `StoredImage` that an OME Image gives."""
    pixels = image.findall("{*}Pixels")[0]
    planes = pixels.findall("{*}Plane[@TheZ='0'][@TheC='0']")
    planes.sort(key=lambda plane: int(plane.get("TheT", 0)))
    first = planes[0].attrib if planes else {}
    moments = (_seconds(plane, "DeltaT") for plane in planes if "DeltaT" in plane.attrib)
    return {
        "sizes": {
            axis: (size, canonical_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm")))
            for axis in "ZYX"
            if (size := float(pixels.get(f"PhysicalSize{axis}", 0))) > 0
        },
        "origin": {
            axis: (
                float(first[f"Position{axis}"]),
                canonical_unit(first.get(f"Position{axis}Unit")),
            )
            for axis in "ZYX"
            if f"Position{axis}" in first
        },
        "channel_names": tuple(each.get("Name", "") for each in pixels.iterfind("{*}Channel")),
        "time_step": _seconds(pixels, "TimeIncrement") or typical_step(moments),
    }


def _seconds(element: Element, name: str) -> float:
    return float(element.get(name, 0)) * (seconds_in(element.get(f"{name}Unit", "s")) or 0)
