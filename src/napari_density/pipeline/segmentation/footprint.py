"""The memory that labelling takes, and the work that cannot be divided to take less."""

from collections.abc import Sequence
from math import prod

from napari_density.images.targets import Target
from napari_density.methods.base import Method
from napari_density.model.memory import require_memory
from napari_density.model.picture import Picture

LOCAL_WORK = "find objects by mean shift or DBSCAN."
_BYTES_PER_PIXEL, _BYTES_PER_SAMPLE, _BYTES_FOR_SEARCH = 60, 24, 200


def bytes_for(image: Picture, target: Target, method: Method, shape: Sequence[int]) -> int:
    """At the peak, for a block of this shape."""
    searches = not (target.covers_image or method.has_lattice_path)
    samples = _BYTES_PER_SAMPLE * image.n_channels
    return prod(shape) * (_BYTES_PER_PIXEL + samples + _BYTES_FOR_SEARCH * searches)


def why_whole(target: Target, method: Method) -> str | None:
    """Why this work cannot be done tile by tile, if it cannot."""
    if target.covers_image:
        return "Regions cannot be found tile by tile, since each is merged as a whole."
    if method.is_global:
        return (
            f"{method.title} cannot work tile by tile, since it chooses its clusters from all "
            "the pixels at once."
        )
    return None


def require_whole_frame(image: Picture, target: Target, method: Method, advice: str) -> None:
    """Refuse if a frame cannot be worked on in one piece. No pixel is read."""
    needed = bytes_for(image, target, method, image.shape_zyx)
    require_memory(needed, "Working on this image whole", advice)


def check_size(image: Picture, target: Target, method: Method) -> None:
    """Refuse work that can be neither tiled nor held."""
    if reason := why_whole(target, method):
        require_whole_frame(image, target, method, f"{reason} Crop the image, or {LOCAL_WORK}")
