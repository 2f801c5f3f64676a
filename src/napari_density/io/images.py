"""Reading a picture with the axes, pixel size and channel names that its file states."""

from pathlib import Path

import numpy as np

from napari_density.io.sources import is_store
from napari_density.io.stated import FOREIGN, UNNAMED, Sizes, StatedPicture
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, Picture, as_picture, guess_axes
from napari_density.model.units import conversion, is_length
from napari_density.model.whole_files import FilePath

_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".lsm")
IMAGE_SUFFIXES = (*_TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp", ".webp", ".npy", ".zarr")


def is_image(path: FilePath) -> bool:
    """Whether the name is that of a picture which `read_image` reads."""
    return Path(path).suffix.lower() in IMAGE_SUFFIXES or is_store(Path(path))


def read_image(path: FilePath, *, axes: str | None = None, series: int | None = None) -> Picture:
    """Read a TIFF, OME-TIFF, OME-Zarr, PNG, JPEG or NumPy file.

    A Zarr store or a large TIFF stays on disk until parts of it are asked for.

    Parameters
    ----------
    path
        The file or store. Of a pyramid, the finest level is read.
    axes
        The role of each axis, in place of what the file says.
    series
        Which picture to read, from 0, where a TIFF or a store from bioformats2raw holds several.

    Returns
    -------
    Picture
        Its `data`, `axes`, `spacing`, `unit` and `channel_names`.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    try:
        stated = _read(path, series)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own for a damaged file
        raise InputError(
            f"Cannot read {path} as an image ({error}). "
            "Check that it is complete, or save it again as TIFF or PNG."
        ) from error
    named = _all_named(stated, axes, path)
    spacing, unit = _in_one_unit(stated.sizes or {}, named)
    return as_picture(Picture(stated.data, named, spacing, unit, stated.channel_names), axes)


def _read(path: Path, series: int | None) -> StatedPicture:
    # Each format's library is slow to import, and a run needs just one.
    suffix = path.suffix.lower()
    if path.is_dir():
        from napari_density.io.ome_zarr import read_zarr

        return read_zarr(path, series)
    if suffix in _TIFF_SUFFIXES:
        from napari_density.io.tiff import read_tiff

        return read_tiff(path, series)
    if suffix == ".npy":
        data = np.load(path, mmap_mode="r")
        return StatedPicture(data, UNNAMED * data.ndim)
    from napari_density.io.plain_images import read_plain

    return read_plain(path)


def _all_named(stated: StatedPicture, given: str | None, path: Path) -> str:
    """A lone unnamed axis in front of the plane is depth; any more go by the shape."""
    shape = stated.data.shape
    foreign = [i for i, axis in enumerate(stated.axes) if axis == FOREIGN and shape[i] > 1]
    if foreign and not given:
        raise InputError(
            f"Axis {foreign[0]} of {path}, whose shape is {shape}, is not time, depth or channels. "
            "Save each picture as a file of its own, or name the axes, with T for one whose "
            "pictures are to be segmented one by one."
        )
    axes = stated.axes.replace(FOREIGN, UNNAMED)
    if axes.count(UNNAMED) == 1 and "Z" not in axes and not axes.endswith(UNNAMED):
        return axes.replace(UNNAMED, "Z")
    return (given or guess_axes(shape)) if UNNAMED in axes else axes


def _in_one_unit(sizes: Sizes, axes: str) -> tuple[tuple[float, ...] | None, str | None]:
    """The spacing in the unit of X, whose size also stands in for any that is not stated."""
    if "X" not in sizes:
        return None, None
    unit = sizes["X"][1]
    stated = [sizes.get(axis, sizes["X"]) for axis in axes.upper() if axis in SPACE]
    return tuple(
        size * conversion(own, unit) if is_length(own) and is_length(unit) else size
        for size, own in stated
    ), unit
