"""What the file of an Image layer says of it, and napari's own reader drops."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from napari.layers import Image

from napari_density.io.images import is_image, open_image
from napari_density.model.errors import InputError
from napari_density.model.picture import Picture

HEADER = "napari_density_header"
"""The key of the header in the metadata of a layer that this plugin read."""
SERIES = "napari_density_series"
"""The key of its series there, if its file holds several."""
_SAY_NOTHING = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".npy")


def file_header(layer: Image) -> Picture | None:
    """The layer's file without its pixels, if the two still match."""
    path, header = Path(layer.source.path or ""), layer.metadata.get(HEADER)
    if header is None and path.suffix.lower() not in _SAY_NOTHING and is_image(path):
        header = _read_header(path, path.stat().st_mtime_ns) if path.exists() else None
    return header if header and header.data.shape == tuple(layer.data.shape) else None


def without_pixels(image: Picture) -> Picture:
    return replace(image, data=np.broadcast_to(np.uint8(0), image.data.shape))


@lru_cache(maxsize=32)
def _read_header(path: Path, _modified: int) -> Picture | None:
    try:
        return without_pixels(open_image(path))
    except InputError:  # napari could open it, so the layer alone will do
        return None
