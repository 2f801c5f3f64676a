"""The image formats, and how each is recognised.

A format's module has ``read(path, series) -> StoredImage`` and, if a file can hold several
images, ``scenes(path) -> list[Scene]``. It is imported when first needed, since each library is
slow to import and a run needs just one.
"""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from napari_density.io.stores import is_store
from napari_density.model.errors import InputError
from napari_density.model.whole_files import FilePath


class Format(NamedTuple):
    module: str
    suffixes: str
    signatures: tuple[bytes, ...] = ()
    """How its files begin. That counts for more than their suffix."""
    extra: str | None = None
    """The extra of this package that installs its library, if that is optional."""


_ZARR = Format("ome_zarr", ".zarr")
_PLAIN = Format("plain", ".png .jpg .jpeg .bmp .webp .jp2")
FORMATS = (
    Format(
        "tiff",
        ".tif .tiff .btf .tf2 .tf8 .stk .lsm .svs .ndpi .scn .qptiff .flex .ome",
        (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    ),
    Format("czi", ".czi", (b"ZISRAWFILE",), extra="czi"),
    Format("nd2", ".nd2", (b"\xda\xce\xbe\x0a",)),
    Format("lif", ".lif .lof"),
    Format("npy", ".npy"),
    _ZARR,
    _PLAIN,
)
IMAGE_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.suffixes.split())

# A folder run names these as failed, so that they are not passed over unseen. Some begin as a TIFF
# does, but hold only a preview there.
_UNREADABLE = (
    "Olympus .oib .oif .oir .vsi, Zeiss .zvi, Leica .lei, Imaris .ims, DeltaVision .dv .r3d .d3d, "
    "SlideBook .sld .sldy, Volocity .mvd2, Bio-Rad .pic, Imspector .msr .obf, 3DHISTECH .mrxs, "
    "Hamamatsu .dcimg .his .cxd .vms, Philips .isyntax, Gatan .dm3 .dm4, Andor .sif, ICS .ics, "
    "MRC .mrc, NRRD .nrrd, NIfTI .nii, DICOM .dcm, raw camera .arw .cr2 .dng .nef"
)
_FAMILIES = [family.split(" .") for family in _UNREADABLE.split(", ")]
_MAKER_OF = {f".{suffix}": maker for maker, *suffixes in _FAMILIES for suffix in suffixes}


def is_image(path: FilePath) -> bool:
    """Whether this is an image file or store, in a format that can be read or not."""
    path = Path(path)
    return path.suffix.lower() in _MAKER_OF or _format_of(path) is not None


def module_for(path: Path) -> ModuleType:
    """The module that reads a file."""
    if maker := _MAKER_OF.get(path.suffix.lower()):
        raise InputError(
            f"{path} is in the {maker} format, which napari-density does not read. "
            "Export it as OME-TIFF, for example with Bio-Formats in Fiji."
        )
    found = _format_of(path) or (_ZARR if path.is_dir() else _PLAIN)
    try:
        return import_module(f"{__package__}.{found.module}")
    except ImportError as error:
        if found.extra is None:
            raise
        raise InputError(
            f"Reading {path} needs a further library. "
            f'Install it with: pip install "napari-density[{found.extra}]"'
        ) from error


def _format_of(path: Path) -> Format | None:
    if is_store(path):
        return _ZARR
    start = b""
    with suppress(OSError):  # reading it will say what is wrong
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(16)
    by_content = (each for each in FORMATS if start.startswith(each.signatures))
    by_name = (each for each in FORMATS if path.suffix.lower() in each.suffixes.split())
    return next(by_content, None) or next(by_name, None)
