"""The forms in which a caller may give an image, a mask and a channel."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from napari_density.images.files import read_image, read_pixels
from napari_density.model.errors import InputError
from napari_density.model.picture import ALL_CHANNELS, Picture, Spacing, as_picture

_ALPHA_SIDE = 4096
IMAGE_KEYWORDS = "axes", "spacing", "unit"
"""The keywords that say how an image is read, and that a `Picture` then holds."""


def image_from(image: Any, axes: str | None, spacing: Spacing, unit: str | None) -> Picture:
    """An array, a `Picture` or the path of a file as a checked image."""
    if isinstance(image, str | PathLike):
        image = read_image(image, axes=axes)
    return _without_alpha(as_picture(image, axes, spacing, unit))


def _without_alpha(image: Picture) -> Picture:
    """A sample after grey or RGB that is the same everywhere is no channel."""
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
    if not alpha.min() == alpha.max():  # noqa: SIM201, as NaN is unequal to itself
        return image
    return as_picture(replace(image, data=data[*before, :-1]))


def as_mask(mask: Any, image: Picture) -> Picture:
    """A mask may leave out time, depth or axes of length 1, and then holds for all of them."""
    if isinstance(mask, str | PathLike):
        mask = read_pixels(mask)
    mask = mask if hasattr(mask, "shape") else np.asarray(mask)
    lengths = dict(zip(image.label_axes, image.label_shape, strict=True))
    single = "".join(axis for axis, length in lengths.items() if length == 1)
    for left_out in ("", single, "T", "T" + single, "TZ"):
        axes = "".join(axis for axis in lengths if axis not in left_out)
        if tuple(mask.shape) == tuple(lengths[axis] for axis in axes):
            return Picture(mask, axes)
    raise InputError(
        f"The mask has shape {tuple(mask.shape)}. It needs that of the labels, "
        f"{image.label_shape}, or of one frame or plane of them."
    )


def channel_number(channel: int | str | None, image: Picture) -> int | None:
    if channel is None:
        return None
    names = [name.casefold() for name in image.channel_names]
    text = str(channel).casefold()
    if isinstance(channel, str) and text in names:
        return names.index(text)
    if text == ALL_CHANNELS:
        return None
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    raise InputError(
        f"There is no channel {channel!r}. With the axes {image.axes}, the image has: "
        f"{', '.join(image.channel_names)}. Choose one by name or by number from 0, or name "
        "the axes differently."
    )
