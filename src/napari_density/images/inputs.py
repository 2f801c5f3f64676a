"""The forms in which a caller may give an image, a mask and a channel."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_density.images.files import read_image, read_pixels, read_stored
from napari_density.images.files.stored import UNNAMED
from napari_density.model import picture
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.running.plan import load_settings

_ALPHA_SIDE = 4096
IMAGE_KEYWORDS = "axes", "spacing", "unit"
"""The keywords that say how an image is read, and that a `Picture` then holds."""


def load_image(
    image: picture.ImageLike, axes: str | None, spacing: picture.Spacing, unit: str | None
) -> picture.Picture:
    """An array, a `Picture` or the path of a file as a checked image."""
    if isinstance(image, str | PathLike):
        image = read_image(image, axes=axes)
    return _drop_alpha(picture.as_picture(image, axes, spacing, unit))


def guess_movie_axes(
    image: picture.ImageLike, given: Mapping[str, Any], series: int | None = None
) -> str | None:
    """Where tracks are asked for and the image's first axis has no name, axes that start with T."""
    track = given.get("track")
    if track is None and given.get("settings") is not None:
        track = load_settings(given["settings"]).requested.get("track")
    if not track or isinstance(image, picture.Picture):
        return None
    if isinstance(image, str | PathLike):
        image, axes, *_ = read_stored(Path(image), series, lazily=True)
    else:
        axes = UNNAMED * np.ndim(image)
    shape = np.shape(image)
    if "T" in axes or axes[0] != UNNAMED or len(shape) < 3 or shape[2:] in ((3,), (4,)):
        return None
    rest = picture.guess_axes(shape[1:], has_depth=True) if UNNAMED in axes[1:] else axes[1:]
    return None if "T" in rest else "T" + rest


def require_time(image: picture.Picture, given: Mapping[str, object]) -> None:
    """Saved settings may serve a still image too, but a call that asks for tracks must get them."""
    if given.get("track") and "T" not in image.axes:
        raise InputError(
            f"Only a time-lapse can be tracked, and this image has the axes {image.axes}. If its "
            "planes are frames, name the axes, such as axes='TYX' (--axes TYX)."
        )


def _drop_alpha(image: picture.Picture) -> picture.Picture:
    """A sample after grey or RGB that is constant, or nearly all 0 or 255, is no channel."""
    axis = image.axes.find("S")
    if axis < 0 or image.data.shape[axis] not in (2, 4):
        return image
    data = image.data
    if image.is_lazy and not hasattr(data, "dask"):
        import dask.array as da

        data = da.from_array(data, name=False)
    before = (slice(None),) * axis
    alpha = data[*before, -1]
    if image.is_lazy:  # its first part must do, for the whole may take hours to read
        alpha = alpha[(slice(_ALPHA_SIDE),) * alpha.ndim]
    is_cut_out = alpha.dtype == np.uint8 and alpha.max() == 255 and (alpha % 255 == 0).mean() > 0.9
    if not (is_cut_out or alpha.min() == alpha.max()):
        return image
    return picture.as_picture(replace(image, data=data[*before, :-1]))


def read_labels(labels: object) -> Any:
    """The array of labels or a mask that is given as a file, a result, a `Picture` or an array."""
    if isinstance(labels, str | PathLike):
        return read_pixels(labels)
    if isinstance(labels, ImageResult | picture.Picture):
        return labels.data if isinstance(labels, picture.Picture) else labels.labels
    array: Any = labels if hasattr(labels, "chunks") else np.asarray(labels)
    if array.dtype.kind not in "buif":
        raise InputError(f"Labels are an array of whole numbers, not of {array.dtype}.")
    return array


def lay_mask(mask: object, image: picture.Picture) -> picture.Picture | None:
    return None if mask is None else image.lay(read_labels(mask), "mask", is_mask=True)


def infer_axes(shape: tuple[int, ...], of_labels: tuple[int, ...], axes: str, own: str = "") -> str:
    """The axes of an image under labels of this shape and these `axes`; empty if none fit.

    They are its `own` if those do, and else those of the labels with any channels among them.
    """
    last = "S" if shape[-1:] in ((3,), (4,)) else "C"
    inner = (f"{axes[:place]}C{axes[place:]}" for place in range(len(axes)))
    for reading in (own, axes, axes + last, *inner):
        kept = [(axis, n) for axis, n in zip(reading, shape, strict=False) if axis not in "CS"]
        if len(reading) == len(shape) and kept == list(zip(axes, of_labels, strict=True)):
            return reading
    return ""


def channel_number(channel: int | str | None, image: picture.Picture) -> int | None:
    if channel is None:
        return None
    names = [name.casefold() for name in image.channel_names]
    text = str(channel).casefold()
    if isinstance(channel, str) and text in names:
        return names.index(text)
    if text == picture.ALL_CHANNELS:
        return None
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    raise InputError(
        f"There is no channel {channel!r}. With the axes {image.axes}, the image has: "
        f"{', '.join(image.channel_names)}. Choose one by name or by number from 0, or name "
        "the axes differently."
    )
