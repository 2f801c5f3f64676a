"""Reading a picture with the axes, pixel size and channel names that its file states."""

from pathlib import Path
from typing import Any

from napari_density.model.errors import InputError
from napari_density.model.picture import Picture, as_picture, guess_axes
from napari_density.model.whole_files import FilePath

_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".lsm")
IMAGE_SUFFIXES = (*_TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp", ".webp", ".npy", ".zarr")


def is_image(path: FilePath) -> bool:
    """Whether the name is that of a picture which `read_image` reads."""
    return Path(path).suffix.lower() in IMAGE_SUFFIXES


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
        Which picture to read, from 0, where a TIFF holds several.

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
    return _with_all_axes_named(stated, axes)


def _read(path: Path, series: int | None) -> Picture:
    """The picture as its file describes it, with "?" for an axis of unknown role."""
    suffix = path.suffix.lower()
    if path.is_dir():
        from napari_density.io.ome_zarr import read_zarr

        return read_zarr(path)
    if suffix in _TIFF_SUFFIXES:
        from napari_density.io.tiff import read_tiff

        return read_tiff(path, series)
    if suffix == ".npy":
        import numpy as np

        data = np.load(path, mmap_mode="r")
        return Picture(data, "?" * data.ndim)
    return _read_plain(path)


def _read_plain(path: Path) -> Picture:
    import imageio.v3 as iio

    file: Any  # imageio types only the arguments that all its plugins share
    with iio.imopen(path, "r", plugin="pillow") as file:
        printed = file.metadata()["mode"] in ("CMYK", "YCbCr", "LA")
        data = file.read(mode="RGB" if printed else None, rotate=True)
        frames = "T" if file.properties().is_batch else ""
    return Picture(data, (frames + "YXS")[: data.ndim])


def _with_all_axes_named(stated: Picture, axes: str | None) -> Picture:
    shape, named = stated.data.shape, stated.axes
    if "?" in named:
        unknown = [index for index, axis in enumerate(named) if axis == "?"]
        if len(unknown) == 1 and "Z" not in named and not named.endswith("?"):
            named = named.replace("?", "Z")
        else:
            named = axes or guess_axes(shape)
    spacing = stated.spacing
    if spacing:
        # The file's sizes are those of its last spatial axes; a depth without one takes that of Y.
        missing = sum(axis in "ZYX" for axis in named.upper()) - len(spacing)
        spacing = spacing[:1] * missing + spacing[max(0, -missing) :]
    picture = Picture(stated.data, named, spacing, stated.unit, stated.channel_names)
    return as_picture(picture, axes)
