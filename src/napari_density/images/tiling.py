"""Whether a frame is worked on whole or in tiles, and in which, by the memory that it takes."""

from math import ceil, prod
from typing import NamedTuple

from napari_density.images.block import axis_order
from napari_density.images.job import LOCAL_WORK, ImageJob, bytes_for, seen_from
from napari_density.images.sample import box_shape, windows
from napari_density.model.errors import InputError
from napari_density.model.memory import available_memory, require_memory
from napari_density.model.picture import Picture, Window, pad_window, window_shape

SIDE_MULTIPLE = 32
"""Tiles start at multiples of this in Y and X, so that each has its own part of coarser levels."""
_LABEL_BYTES = 4
_TILE_PIXELS = 2048**2
_LARGEST_WHOLE = 2 * _TILE_PIXELS  # beyond this, tiles are quicker and cancel sooner
_HALOS_ACROSS = 5  # in a narrower tile, most of the work is spent on the overlap
_MEMORY_SHARE = 0.6


class Tile(NamedTuple):
    frame: int
    core: Window
    """The pixels whose labels this tile gives."""
    padded: Window
    """Those that it reads."""
    extent: Window
    """Where the image's data begin and end, as seen from the block of those, along its axes."""
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    """Both of the whole frame."""


class Tiling(NamedTuple):
    tiles: list[Tile]
    sides: tuple[int, ...]
    at_once: int
    """How many tiles the memory holds."""


def labels_fit_in_memory(image: Picture) -> bool:
    needed = _LABEL_BYTES * prod(image.label_shape)
    whole = image.data.dtype.itemsize * prod(image.data.shape) * image.is_lazy
    return needed + whole < _MEMORY_SHARE / 2 * available_memory()


def plan_tiles(job: ImageJob, tile_size: int | None) -> Tiling:
    """One tile for a small frame, or for work that cannot be divided; else overlapping ones."""
    image, shape = job.image, job.image.shape_zyx
    if tile_size is not None and tile_size < 1:
        raise InputError(f"tile_size must be 1 or more, not {tile_size}.")
    long_spacing = (image.long_spacing[-1:] * 2 + image.long_spacing)[-3:]
    margin = job.target.margin(job.options, job.method, long_spacing)
    halo = [ceil(margin / size) for size in image.spacing_zyx]
    budget = _MEMORY_SHARE * available_memory()

    def bytes_with_halo(sides: tuple[int, ...]) -> int:
        padded = [min(n, side + 2 * h) for n, side, h in zip(shape, sides, halo, strict=True)]
        return bytes_for(image, job.target, job.method, padded)

    if reason := job.target.why_whole(job.options, job.method):
        if tile_size:
            raise InputError(f"{reason} Leave out tile_size, or {LOCAL_WORK}")
        sides = shape
    elif tile_size:
        sides = _align((tile_size,) * 3, shape)
    else:
        wide = prod(min(n, max(1, _HALOS_ACROSS * h)) for n, h in zip(shape, halo, strict=True))
        pixels = max(_TILE_PIXELS, wide)
        small = prod(shape) <= max(_LARGEST_WHOLE, pixels)
        sides = shape if small else _align(box_shape(image, pixels), shape)
        while bytes_with_halo(sides) > budget and pixels > _TILE_PIXELS / 64:
            pixels //= 2
            sides = _align(box_shape(image, pixels), shape)
    needed = bytes_with_halo(sides)
    require_memory(
        needed,
        "One tile, with the overlap that objects of this diameter need,",
        "Use a coarser level or a smaller diameter.",
    )
    places = []
    for core in windows(shape, sides):
        padded = pad_window(core, [h + 1 for h in halo], shape)
        seen = seen_from(padded, job.extent)
        extent = tuple(seen[axis] for axis in axis_order(window_shape(padded)))
        places.append((core, padded, extent, shape, image.spacing_zyx))
    tiles = [Tile(frame, *place) for frame in range(image.n_frames) for place in places]
    return Tiling(tiles, sides, max(1, int(budget // needed)))


def _align(sides: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Sides that cut each axis into even parts, no longer than asked but for the alignment."""
    even = [ceil(n / ceil(n / side)) for side, n in zip(sides, shape, strict=True)]
    return (even[0], *(ceil(side / SIDE_MULTIPLE) * SIDE_MULTIPLE for side in even[1:]))
