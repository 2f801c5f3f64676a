"""Working in tiles: their size by the memory, their labels, and objects from their pieces."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np

from napari_density.images.block import Block, axis_order
from napari_density.images.job import LOCAL_WORK, ImageJob, bytes_for, seen_from
from napari_density.images.measuring.groups import ids_in
from napari_density.images.pieces import labels_on_border, renumber
from napari_density.images.sample import box_shape, windows
from napari_density.images.targets import TARGETS
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.memory import available_memory, require_memory
from napari_density.model.picture import Picture, Window, pad_window, window_shape
from napari_density.model.progress import report, stage
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.lattice import ON_THE_SPHERE
from napari_density.running.dask_tasks import compute, lazily_cut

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


class Seam(NamedTuple):
    """The pixels at a tile's face whose object, as this tile sees it, may go on beyond the face."""

    places: np.ndarray
    pieces: np.ndarray


@dataclass(frozen=True, eq=False)
class Pieces:
    """What is known of the parts of objects in one tile, which are numbered from 1."""

    count: int
    on_border: np.ndarray
    seams: dict[tuple[int, ...], Seam]
    """By the frame, the axis and the first corner of the face, which both its tiles share."""
    invalid: int


def label_tiles(job: ImageJob, tiling: Tiling, out: Any, client: Any = None) -> list[Pieces]:
    """Put each tile's own numbering into `out`, which has the axes T, Z, Y and X."""
    image, tiles = job.image, tiling.tiles
    are_frames = len(tiles) == image.n_frames and not (image.is_lazy and len(tiles) > 1)
    if are_frames and isinstance(out, np.ndarray):
        return _one_by_one(job, tiles, out)
    with stage("Estimating levels", 0.0, 0.0):
        options = [job.options_for(frame) for frame in range(image.n_frames)]
    mask_axes = job.mask.axes if job.mask else ""
    task = partial(_one_tile, replace(image, data=None), mask_axes, job.method, out)
    calls = [
        (
            partial(task, options[tile.frame], tile),
            lazily_cut(image, tile.frame, tile.padded),
            job.mask and lazily_cut(job.mask, tile.frame, tile.padded),
        )
        for tile in tiles
    ]
    with stage("Segmenting tiles", 0.0, 1.0):
        return compute(calls, tiling.at_once, client)


def _one_by_one(job: ImageJob, tiles: list[Tile], out: np.ndarray) -> list[Pieces]:
    """Whole frames, without the cost of starting Dask."""
    found = []
    for tile in tiles:
        with stage("Segmenting", tile.frame / len(tiles), (tile.frame + 1) / len(tiles)):
            with stage("Estimating levels", 0.0, 0.0):
                options = job.options_for(tile.frame)
            block = Block.read(job.image, job.mask, tile.frame)
            out[tile.frame], pieces = _label_tile(block, tile, options, job.method)
        found.append(pieces)
    return found


def _one_tile(
    image: Picture,
    mask_axes: str,
    method: Method,
    out: Any,
    options: ImageOptions,
    tile: Tile,
    pixels: np.ndarray,
    mask: np.ndarray | None,
) -> Pieces:
    region = None if mask is None else Picture(mask, mask_axes)
    block = Block.read(replace(image, data=pixels), region)
    out[tile.frame, *tile.core], pieces = _label_tile(block, tile, options, method)
    return pieces


def _label_tile(
    block: Block, tile: Tile, options: ImageOptions, method: Method
) -> tuple[np.ndarray, Pieces]:
    """The labels of a tile's core, from the `block` around it.

    Here and in `rename_pieces`, the pixels of a cell's nucleus hold minus the cell's label.
    """
    sides, core = window_shape(tile.padded), seen_from(tile.padded, tile.core)
    link = TARGETS[options.find].link_length(options, method)
    gaps = [int(link * ON_THE_SPHERE / size) for size in tile.spacing]
    near = pad_window(core, gaps, sides)
    trusted = pad_window(near, gaps, sides)
    seen = _confine(block, trusted, sides) if link and tile.core != tile.padded else block
    around = _label_data(seen, tile.extent, options, method).reshape(sides)
    is_marked = around < 0
    np.abs(around, out=around)
    is_kept = np.zeros(around.max() + 1, bool)
    is_kept[ids_in(around[core])] = True
    if link:
        is_kept[ids_in(around[near] * is_marked[near])] = True
    around = around if is_kept[1:].all() else renumber(around, is_kept)
    labels = around[core]

    origin = tuple(cut.start for cut in tile.core)
    seams = {}
    for axis, cut in enumerate(core):
        for plane, place in ((cut.start, origin[axis]), (cut.stop, tile.core[axis].stop)):
            if not 0 < plane < sides[axis]:
                continue
            if link:  # the core pixels that both tiles have within reach
                across = slice(max(0, plane - gaps[axis]), plane + gaps[axis])
                band = (*near[:axis], across, *near[axis + 1 :])
                shared = (around[band] * is_marked[band]).ravel()
            else:
                before, after = (
                    around[*core[:axis], at, *core[axis + 1 :]].ravel() for at in (plane - 1, plane)
                )
                shared = before * (before == after)
            places = np.flatnonzero(shared).astype(np.int32)
            corner = (*origin[:axis], place, *origin[axis + 1 :])
            seams[tile.frame, axis, *corner] = Seam(places, shared[places])

    inside = None if block.inside is None else block.inside.reshape(sides)
    valid = block.valid()
    invalid = 0 if valid is None else int(np.count_nonzero(~valid.reshape(sides)[core]))
    on_border = labels_on_border(around, inside, tile.padded, tile.shape)
    pieces = Pieces(int(is_kept.sum()), on_border, seams, invalid)
    return labels if options.nuclei is None else np.where(is_marked[core], -labels, labels), pieces


def _confine(block: Block, window: Window, sides: tuple[int, ...]) -> Block:
    """A tile's rim is blurred with its mirror image, and would make links that are not there."""
    inside = np.zeros(sides, bool)
    inside[window] = True if block.inside is None else block.inside.reshape(sides)[window]
    return replace(block, inside=inside.reshape(block.shape))


def _label_data(block: Block, extent: Window, options: ImageOptions, method: Method) -> np.ndarray:
    """The labels of the part of a block that lies within the `extent` of the image's data."""
    target = TARGETS[options.find]
    window = tuple(slice(max(cut.start, 0), max(cut.stop, 0)) for cut in extent)
    part = replace(block.cut(window), corner=tuple(max(-cut.start, 0) for cut in extent))
    if not (target.is_ready(options) and part.values.size):
        return np.zeros(block.shape, np.int32)
    labels = target.label(part, options, method).astype(np.int32, copy=False)
    if part.shape != block.shape:
        inner, labels = labels, np.zeros(block.shape, np.int32)
        labels[window] = inner
    valid = block.valid()  # an invalid pixel is dropped last, so that it cuts no object in two
    return labels if valid is None else labels * valid


def stitch(job: ImageJob, found: list[Pieces]) -> list[np.ndarray]:
    """For each tile, the final label of each of its pieces.

    Pieces are one object where the tiles on both sides of a seam say so.
    """
    counts = [pieces.count for pieces in found]
    firsts = np.cumsum([0, *counts])
    waiting: dict[tuple[int, ...], Seam] = {}
    pairs = [np.zeros((2, 0), np.int64)]
    for first, pieces in zip(firsts, found, strict=False):
        report()
        for face, own in pieces.seams.items():
            seam = Seam(own.places, own.pieces + first - 1)
            if (other := waiting.pop(face, None)) is None:
                waiting[face] = seam
                continue
            _, here, there = np.intersect1d(seam.places, other.places, True, return_indices=True)
            pairs.append(np.unique([seam.pieces[here], other.pieces[there]], axis=1))
    roots, objects = np.unique(components(firsts[-1], *np.hstack(pairs)), return_inverse=True)

    on_border = np.zeros(len(roots), bool)
    for first, pieces in zip(firsts, found, strict=False):
        on_border[objects[pieces.on_border + first - 1]] = True
    kept = ~on_border if job.options.exclude_border else np.ones(len(roots), bool)
    labels = (np.cumsum(kept, dtype=np.int32) * kept)[objects]
    return [np.append(np.int32(0), some) for some in np.split(labels, firsts[1:-1])]


def rename_pieces(pieces: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """A tile's pieces under their final labels."""
    return np.concatenate([ids, -ids[:0:-1]])[pieces]
