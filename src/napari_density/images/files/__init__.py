"""Recognising an image file, and reading it with its axes, calibration and channel names.

A format's module has ``read(path, series) -> StoredImage`` and, if a file can hold several
images, ``scenes(path) -> list[Scene]``. It is imported when first needed, since each library is
slow to import and a run needs just one.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from math import nan
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from napari_density.images.files.stored import (
    FOREIGN,
    UNNAMED,
    LazyArray,
    Scene,
    StoredImage,
    is_large,
    naming_errors,
)
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, Picture, as_picture, check_axes, guess_axes
from napari_density.model.units import conversion, is_length
from napari_density.model.whole_files import FilePath, full_path, reads_arguments

_STORE_MARKS = (".zarray", ".zattrs")  # of version 2
_MOST_SCENES_NAMED = 8


def _is_store(path: Path) -> bool:
    """Whether a directory is Zarr's, and so one input."""
    if not path.is_dir():
        return False
    if path.suffix.lower() == ".zarr" or any((path / mark).exists() for mark in _STORE_MARKS):
        return True
    try:
        node = json.loads((path / "zarr.json").read_bytes())
    except (OSError, ValueError):
        return False
    # napari-ome-zarr leaves a bare group in the folder two above any store of labels that it opens.
    return "shape" in node or bool(node.get("attributes"))


def is_folder(path: Path) -> bool:
    """Whether a directory holds files to search. The parts of a Parquet table are one input."""
    return path.is_dir() and not _is_store(path) and path.suffix.lower() not in (".parquet", ".pq")


class Format(NamedTuple):
    module: str
    suffixes: str
    signatures: tuple[bytes, ...] = ()
    """How its files begin. That counts for more than their suffix."""


_ZARR = Format("ome_zarr", ".zarr")
_PLAIN = Format("plain", ".png .jpg .jpeg .bmp .webp .jp2")
FORMATS = (
    Format(
        "tiff",
        ".tif .tiff .btf .tf2 .tf8 .stk .lsm .svs .ndpi .scn .qptiff .flex .ome",
        (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    ),
    Format("czi", ".czi", (b"ZISRAWFILE",)),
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


def _import_reader(path: Path) -> ModuleType:
    """The module that reads a file."""
    if maker := _MAKER_OF.get(path.suffix.lower()):
        raise InputError(
            f"{path} is in the {maker} format, which napari-density does not read. "
            "Export it as OME-TIFF, for example with Bio-Formats in Fiji."
        )
    found = _format_of(path) or (_ZARR if path.is_dir() else _PLAIN)
    return import_module(f"{__package__}.{found.module}")


def _format_of(path: Path) -> Format | None:
    if _is_store(path):
        return _ZARR
    start = b""
    with suppress(OSError):  # reading it will say what is wrong
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(16)
    by_content = (each for each in FORMATS if start.startswith(each.signatures))
    by_name = (each for each in FORMATS if path.suffix.lower() in each.suffixes.split())
    return next(by_content, None) or next(by_name, None)


@reads_arguments
def read_image(path: FilePath, *, axes: str | None = None, series: int | None = None) -> Picture:
    """Read a TIFF, OME-TIFF, OME-Zarr, CZI, ND2, LIF, PNG, JPEG or NumPy file.

    A Zarr store or a large image stays on disk until parts of it are asked for.

    Parameters
    ----------
    path
        The file or store. Of a pyramid, the finest level is read. A mosaic is stitched.
    axes
        The role of each axis, in place of what the file says.
    series
        Which image to read, from 0, where the file holds several. See `list_scenes`.

    Returns
    -------
    Picture
        Its `data`, `axes`, `spacing`, `unit`, `channel_names`, `origin` and `time_step`. A z step
        that a calibrated file does not give is NaN, and `segment` then asks for `spacing`.

    Examples
    --------
    >>> stack = nd.read_image("sample_images/nuclei_3d.tif")
    >>> stack.axes, stack.unit
    ('ZYX', 'µm')
    """
    return _make_picture(read_stored(Path(path), series), Path(path), axes)


def open_image(path: FilePath, series: int | None = None) -> Picture:
    """As `read_image`, but the pixels stay on disk wherever the format allows it."""
    return _make_picture(read_stored(Path(path), series, lazily=True), Path(path), None)


def read_pixels(path: FilePath) -> Any:
    """The array of a mask or of labels, whose axes are those of the image that it goes with."""
    with naming_errors(Path(path)):
        module = _import_reader(Path(path))
        ids = module.palette_indices(Path(path)) if hasattr(module, "palette_indices") else None
    return read_stored(Path(path), None).data if ids is None else ids


def list_scenes(path: FilePath) -> list[Scene]:
    """List the images in a file: its scenes, stage positions, series or wells.

    Parameters
    ----------
    path
        The file or store.

    Returns
    -------
    list of Scene
        The `name` of each, and the `series` with which `read_image` reads it.

    Examples
    --------
    >>> path = "sample_images/nuclei_2d.tif"
    >>> images = [nd.read_image(path, series=scene.series) for scene in nd.list_scenes(path)]
    """
    path = full_path(path)
    with naming_errors(path):
        module = _import_reader(path)
        return module.scenes(path) if hasattr(module, "scenes") else [Scene()]


def read_stored(path: Path, series: int | None, lazily: bool = False) -> StoredImage:
    """An image as its file describes it. A small one is in memory, unless `lazily`."""
    with naming_errors(path):
        if series is None:
            series = _pick_only_scene(path).series
        elif series < 0:
            raise InputError(f"series counts from 0, so it cannot be {series}.")
        stored = _import_reader(path).read(path.absolute(), series)
        if isinstance(stored.data, LazyArray) and not (lazily or is_large(stored.data)):
            return stored._replace(data=np.asarray(stored.data))
        return stored


def _pick_only_scene(path: Path) -> Scene:
    scenes = list_scenes(path)
    if not scenes:
        raise InputError(f"{path} holds no image.")
    if len(scenes) > 1:
        names = [s.name or str(s.series) for s in scenes]
        listing = ", ".join(names[:_MOST_SCENES_NAMED] + ["…"] * (len(names) > _MOST_SCENES_NAMED))
        raise InputError(
            f"{path} holds {len(scenes)} separate images: {listing}. Run it as a folder "
            "(segment_files), which takes each in turn, or choose one with "
            f"read_image(path, series={scenes[0].series})."
        )
    return scenes[0]


def _make_picture(stored: StoredImage, path: Path, axes: str | None) -> Picture:
    named = check_axes(axes, stored.data.shape) if axes else _name_axes(stored, path)
    return as_picture(_calibrate(stored, named), complete=False)


def _name_axes(stored: StoredImage, path: Path) -> str:
    """The file's own axes. Those that it leaves unnamed go by the shape."""
    shape = stored.data.shape
    if foreign := [i for i, axis in enumerate(stored.axes) if axis == FOREIGN and shape[i] > 1]:
        raise InputError(
            f"Axis {foreign[0]} of {path}, whose shape is {shape}, is not time, depth or channels. "
            "Save each image as a file of its own, or name the axes, with T for one whose "
            "images are to be segmented one by one."
        )
    axes = stored.axes.replace(FOREIGN, UNNAMED)
    if axes.count(UNNAMED) == 1 and "Z" not in axes and not axes.endswith(UNNAMED):
        if not {"C", "S"} & set(axes):
            guess_axes([shape[axes.index(axis)] for axis in UNNAMED + "YX"])  # refuses a few planes
        return axes.replace(UNNAMED, "Z")
    return guess_axes(shape) if UNNAMED in axes else axes


def _calibrate(stored: StoredImage, axes: str) -> Picture:
    """The image with its lengths in the unit of X. A renamed axis of space keeps its size."""
    step = stored.time_step if "T" in axes else None
    if "X" not in stored.sizes:
        return Picture(stored.data, axes, None, None, stored.channel_names, None, step)
    width, unit = stored.sizes["X"]

    def in_unit(length: float, own: str | None) -> float:
        return length * conversion(own, unit) if is_length(own) and is_length(unit) else length

    spacing, origin = [], []
    for old, new, length in zip(stored.axes, axes, stored.data.shape, strict=True):
        if new in SPACE:
            axis = old if old in SPACE else new
            unknown = nan if new == "Z" and length > 1 and unit else width
            spacing.append(in_unit(*stored.sizes.get(axis, (unknown, unit))))
            origin.append(in_unit(*stored.origin.get(axis, (0.0, unit))))
    placed = tuple(origin) if any(origin) else None
    return Picture(stored.data, axes, tuple(spacing), unit, stored.channel_names, placed, step)


def read_channels(files: Mapping[str, Path], axes: str | None, series: int | None) -> Picture:
    """Files of one channel each, as one image. `axes` are those of a single file."""
    own_axes = axes and axes.upper().replace("C", "")
    images = [read_image(path, axes=own_axes, series=series) for path in files.values()]
    first, first_path = images[0], next(iter(files.values()))
    for path, image in zip(files.values(), images, strict=True):
        if image.n_channels > 1:
            raise InputError(f"{path} has {image.n_channels} channels, but should be one channel.")
        same_grid = (image.axes, image.data.shape) == (first.axes, first.data.shape)
        same_size = np.allclose(image.spacing_zyx, first.spacing_zyx, 1e-3, 0, equal_nan=True)
        if not (same_grid and same_size and image.unit == first.unit):
            raise InputError(
                f"{path} and {first_path.name} differ in shape or pixel size, so they are not "
                "channels of one image. Check the pattern."
            )
    arrays = [image.data for image in images]
    if any(image.is_lazy for image in images):
        import dask.array as da

        arrays = [da.from_array(array, name=False) for array in arrays]
    single = tuple(0 if axis in "CS" else slice(None) for axis in first.axes)
    data = np.stack([array[single] for array in arrays])
    return replace(first, data=data, axes="C" + first.label_axes, channel_names=tuple(files))
