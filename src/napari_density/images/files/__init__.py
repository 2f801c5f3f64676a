"""Images on disk: one module for each file format, listed in `reading`."""

from napari_density.images.files.reading import (
    IMAGE_SUFFIXES,
    is_image,
    list_scenes,
    open_image,
    read_image,
    read_pixels,
)

__all__ = ["IMAGE_SUFFIXES", "is_image", "list_scenes", "open_image", "read_image", "read_pixels"]
