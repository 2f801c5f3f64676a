"""PNG, JPEG, BMP and WebP files.

An EXIF orientation is not applied. Neither napari nor ImageJ applies it, and labels have to lie on
the picture that they show.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from napari_density.io.stated import StatedPicture

_PNG_DEPTH_AT = 24  # the byte of the header that holds the bits of a sample
_READ_AS = {"CMYK": "RGB", "YCbCr": "RGB", "P": "RGB", "PA": "RGB", "LA": "L"}


def read_plain(path: Path) -> StatedPicture:
    """Grey or colour values, with a time axis if the file is an animation."""
    with Image.open(path) as image:
        # The further pictures in a camera's JPEG are previews.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            data = np.stack([_values(frame) for frame in ImageSequence.Iterator(image)])
            return StatedPicture(data, "TYXS"[: data.ndim])
        data = _deep_png(path) if _is_deep_png(image, path) else _values(image)
    return StatedPicture(data, "YXS"[: data.ndim])


def _values(image: Image.Image) -> np.ndarray:
    mode = _READ_AS.get(image.mode)
    if image.mode == "P" and not np.ptp(np.reshape(image.getpalette() or (), (-1, 3)), 1).any():
        mode = "L"
    return np.array(image.convert(mode) if mode else image)


def _is_deep_png(image: Image.Image, path: Path) -> bool:
    with path.open("rb") as file:
        return image.format == "PNG" and file.read(_PNG_DEPTH_AT + 1)[_PNG_DEPTH_AT] == 16


def _deep_png(path: Path) -> np.ndarray:
    """Pillow would keep only the upper 8 of a colour's 16 bits."""
    from imagecodecs import png_decode

    data = png_decode(path.read_bytes())
    return data[..., 0] if data.shape[2:] == (2,) else data  # grey with alpha
