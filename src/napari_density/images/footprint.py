"""The memory that labelling takes, and the work that cannot be divided to take less."""

from collections.abc import Sequence
from math import prod

from napari_density.images.targets import Target
from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.image_options import ImageOptions
from napari_density.model.memory import require_memory
from napari_density.model.picture import Picture

LOCAL_WORK = "find objects by mean shift or DBSCAN, or pixels by DBSCAN."
_BYTES_PER_PIXEL, _BYTES_PER_SAMPLE, _BYTES_FOR_SEARCH = 60, 24, 200


def bytes_for(image: Picture, target: Target, method: Method, shape: Sequence[int]) -> int:
    """At the peak, for a block of this shape."""
    searches: int = target.finds_objects and not method.has_lattice_path
    if target.labels_rows and not isinstance(method, DBSCAN):
        searches = 3 + image.n_channels // 8  # every pixel is a row, with its colours
    samples = _BYTES_PER_SAMPLE * image.n_channels
    return prod(shape) * (_BYTES_PER_PIXEL + samples + _BYTES_FOR_SEARCH * searches)


def require_whole_frame(image: Picture, target: Target, method: Method, advice: str) -> None:
    """Refuse if a frame cannot be worked on in one piece. No pixel is read."""
    needed = bytes_for(image, target, method, image.shape_zyx)
    require_memory(needed, "Working on this image whole", advice)


def check_size(image: Picture, target: Target, options: ImageOptions, method: Method) -> None:
    """Refuse work that can be neither tiled nor held."""
    if reason := target.why_whole(options, method):
        require_whole_frame(image, target, method, f"{reason} Crop the image, or {LOCAL_WORK}")
