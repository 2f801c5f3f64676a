"""PNG, JPEG, BMP and WebP files.

An EXIF orientation is not applied. Neither napari nor ImageJ applies it, and labels have to lie on
the image that they show.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageMode, ImageSequence

from napari_density.images.files.stored import StoredImage
from napari_density.model.memory import require_memory

_PNG_DEPTH_AT = 24  # the byte of the header that holds the bits of a sample
_READ_AS = {"CMYK": "RGB", "YCbCr": "RGB", "P": "RGB", "PA": "RGB", "LA": "L"}
_COPIES = 3  # Pillow's own, its bytes, and the array


def read(path: Path, series: int | None) -> StoredImage:
    """Grey or colour values, with a time axis if the file is an animation."""
    with _open(path) as image:
        # The further images in a camera's JPEG are previews.
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        mode = ImageMode.getmode(_READ_AS.get(image.mode, image.mode))
        size = frames * image.width * image.height * len(mode.bands) * int(mode.typestr[-1])
        require_memory(
            _COPIES * size,
            f"Reading {path}, of {image.width:,} × {image.height:,} pixels,",
            "Save it as a tiled TIFF or as OME-Zarr, which are read piece by piece.",
        )
        if frames > 1:
            data = np.stack([_values(frame) for frame in ImageSequence.Iterator(image)])
            return StoredImage(data, "TYXS"[: data.ndim])
        with path.open("rb") as file:
            is_deep = image.format == "PNG" and file.read(_PNG_DEPTH_AT + 1)[_PNG_DEPTH_AT] == 16
        data = _deep_png(path) if is_deep else _values(image)
    return StoredImage(data, "YXS"[: data.ndim])


def palette_indices(path: Path) -> np.ndarray | None:
    """Annotation tools save labels with a palette, and the indices into it are then the ids."""
    with _open(path) as image:
        has_ids = image.mode == "P" and not getattr(image, "is_animated", False)
        return np.array(image) if has_ids else None


def _open(path: Path) -> Image.Image:
    """As `Image.open`, which refuses any image over 179 million pixels, whatever the memory."""
    Image.init()
    with path.open("rb") as file:
        start = file.read(16)
    for factory, accepts in Image.OPEN.values():
        if accepts and start and accepts(start) is True:
            return factory(path, str(path))  # type: ignore[arg-type]
    raise ValueError("its content is in no known format")


def _values(image: Image.Image) -> np.ndarray:
    mode = _READ_AS.get(image.mode)
    if image.mode == "P" and not np.ptp(np.reshape(image.getpalette() or (), (-1, 3)), 1).any():
        mode = "L"
    return np.array(image.convert(mode) if mode else image)


def _deep_png(path: Path) -> np.ndarray:
    """Pillow would keep only the upper 8 of a colour's 16 bits."""
    from imagecodecs import png_decode

    data = png_decode(path.read_bytes())
    return data[..., 0] if data.shape[2:] == (2,) else data  # grey with alpha
