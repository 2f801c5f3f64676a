"""Working in tiles: their size, their labels, and the memory or the store that those go into."""

import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_density.images.block import Block, axis_order
from napari_density.images.job import LOCAL_WORK, ImageJob, bytes_for, seen_from
from napari_density.images.measuring.windows import LabelledImage, ids_in
from napari_density.images.pieces import labels_on_border, renumber
from napari_density.images.sample import box_shape, windows
from napari_density.images.targets import TARGETS
from napari_density.io.csv_files import write_csv
from napari_density.io.results import LABEL_STORE, NUCLEI_STORE, SPOTS, TABLE, TRACKS
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.image_result import ImageResult
from napari_density.model.memory import available_memory, require_memory
from napari_density.model.picture import Picture, Window, pad_window, reorder, window_shape
from napari_density.model.progress import report, stage
from napari_density.model.whole_files import OF_IMAGE, STORE, FilePath, full_path, written_together
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.lattice import ON_THE_SPHERE
from napari_density.running.dask_tasks import cluster_client, compute, lazily_cut

SIDE_MULTIPLE = 32
"""Tiles start at multiples of this in Y and X, so that each has its own part of coarser levels."""
_LABEL_BYTES = 4
_TILE_PIXELS = 2048**2
_LARGEST_WHOLE = 2 * _TILE_PIXELS  # beyond this, tiles are quicker and cancel sooner
_HALOS_ACROSS = 5  # in a narrower tile, most of the work is spent on the overlap
_MEMORY_SHARE = 0.6
_COARSEST_SIDE = 1024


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
    if are_frames and isinstance(out, np.ndarray):  # whole frames need not wait for Dask to start
        return [_label_frame(job, tile, out) for tile in tiles]
    with stage("Estimating levels", 0.0, 0.0):
        options = [job.options_for(frame) for frame in range(image.n_frames)]
    calls = [
        (
            partial(_label_tile, job.method, out, options[tile.frame], tile),
            *(each and lazily_cut(each, tile.frame, tile.padded) for each in (image, job.mask)),
        )
        for tile in tiles
    ]
    with stage("Segmenting tiles", 0.0, 1.0):
        return compute(calls, tiling.at_once, client)


def _label_frame(job: ImageJob, tile: Tile, out: np.ndarray) -> Pieces:
    with stage("Segmenting", tile.frame / len(out), (tile.frame + 1) / len(out)):
        with stage("Estimating levels", 0.0, 0.0):
            options = job.options_for(tile.frame)
        cuts = job.image.cut(tile.frame), job.mask and job.mask.cut(tile.frame)
        return _label_tile(job.method, out, options, tile, *cuts)


def _label_tile(method: Method, out: Any, options: ImageOptions, tile: Tile, *cuts: Any) -> Pieces:
    """Put the labels of a tile's core into `out`, from the `cuts` of the image and mask around it.

    Here and in `rename_pieces`, the pixels of a cell's nucleus hold minus the cell's label.
    """
    block = Block.read(*cuts)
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
    signed = labels if options.nuclei is None else np.where(is_marked[core], -labels, labels)
    out[tile.frame, *tile.core] = signed
    return Pieces(int(is_kept.sum()), on_border, seams, invalid)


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


def _name_beside(output: FilePath, ending: str) -> Path:
    """NAME_ending, for a store NAME.zarr, NAME.ome.zarr or NAME_labels.ome.zarr."""
    path = Path(output)
    name = path.name.removesuffix(".zarr").removesuffix(".ome").removesuffix("_labels")
    return path.with_name(f"{name}_{ending}")


class Destination(ABC):
    """It holds the labels and, for cells that have them, the nuclei's."""

    pieces: Any
    """An array for each tile's own numbering, with the axes T, Z, Y and X."""
    client: Any = None
    """The Dask cluster that is to do the work, if any."""

    def __init__(self, job: ImageJob, tiling: Tiling) -> None:
        self.job, self.tiling = job, tiling
        self.shape = (job.image.n_frames, *job.image.shape_zyx)

    @abstractmethod
    def write_labels(self, ids: list[np.ndarray]) -> LabelledImage:
        """Give each tile's pieces their final labels, and return what is to be measured."""

    def write_tables(self, measured: ImageResult) -> None:  # noqa: B027
        """Beside a store. In memory there is nothing to do."""

    @abstractmethod
    def arrays(self) -> tuple[list[Any], Any]:
        """Once all is written: the labels with any coarser levels, and the nuclei or None."""

    def _labelled_image(self, labels: Picture, nuclei: Picture | None = None) -> LabelledImage:
        image, mask = self.job.image, self.job.mask
        return LabelledImage(image, labels, mask, nuclei, self.client, prod(self.tiling.sides))


@contextmanager
def open_destination(
    job: ImageJob, tiling: Tiling, output: FilePath | None, overwrite: bool
) -> Iterator[Destination]:
    """Memory, where the labels fit and no `output` is named. Without one, a store is temporary."""
    if output is None and labels_fit_in_memory(job.image):
        yield InMemory(job, tiling)
        return
    scratch = None if output else _Scratch()
    path = full_path(output or Path(scratch.name if scratch else "", LABEL_STORE))
    stores = [path] if job.options.nuclei is None else [path, _name_beside(path, NUCLEI_STORE)]
    tables = {_name_beside(path, TABLE): OF_IMAGE, _name_beside(path, SPOTS): ""}
    tables |= {_name_beside(path, TRACKS): ""} if job.options.track else {}
    with written_together(dict.fromkeys(stores, STORE) | tables, overwrite) as drafts:
        yield InStore(job, tiling, dict(zip(stores, drafts, strict=False)), scratch)


class InMemory(Destination):
    def __init__(self, job: ImageJob, tiling: Tiling) -> None:
        super().__init__(job, tiling)
        self.pieces = np.zeros(self.shape, np.int32)

    def write_labels(self, ids: list[np.ndarray]) -> LabelledImage:
        for tile, own in zip(self.tiling.tiles, ids, strict=True):
            report()
            if np.any(own != np.arange(len(own))):
                core = self.pieces[tile.frame][tile.core]
                core[:] = rename_pieces(core, own)
        self._parts = _parts(self.pieces, with_nuclei=self.job.options.nuclei is not None)
        return self._labelled_image(*(Picture(part, "TZYX") for part in self._parts))

    def arrays(self) -> tuple[list[Any], Any]:
        axes = self.job.image.label_axes
        labels, *nuclei = (np.ascontiguousarray(reorder(p, "TZYX", axes)) for p in self._parts)
        return [labels], nuclei[0] if nuclei else None


class _Scratch:
    """A temporary folder that lasts as long as this object does."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="napari-density-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


class InStore(Destination):
    """No task reads what it writes, and no two share a chunk, so any can be run again."""

    def __init__(
        self, job: ImageJob, tiling: Tiling, drafts: dict[Path, Path], scratch: _Scratch | None
    ) -> None:
        """`drafts` has the draft of each store."""
        import zarr

        from napari_density.images.files.ome_zarr import create_labels

        super().__init__(job, tiling)
        self._paths, self._drafts, self._scratch = list(drafts), list(drafts.values()), scratch
        self.client = None if scratch else cluster_client()
        steps = [1]
        while max(self.shape[2:]) > _COARSEST_SIDE * steps[-1] and steps[-1] < SIDE_MULTIPLE:
            steps.append(2 * steps[-1])
        self._stores = [
            dict(zip(steps, create_labels(draft, job.image, tiling.sides, steps), strict=True))
            for draft in self._drafts
        ]
        self.pieces = zarr.create_array(
            self._drafts[0] / "pieces", shape=self.shape, chunks=(1, *tiling.sides), dtype="i4"
        )

    def write_labels(self, ids: list[np.ndarray]) -> LabelledImage:
        axes = self.job.image.stored_axes
        write = partial(_write_tile, self.pieces, self._stores, axes)
        calls = [(partial(write, *pair),) for pair in zip(self.tiling.tiles, ids, strict=True)]
        compute(calls, self.tiling.at_once, self.client)
        shutil.rmtree(self._drafts[0] / "pieces")
        return self._labelled_image(*(Picture(levels[1], axes) for levels in self._stores))

    def write_tables(self, measured: ImageResult) -> None:
        for name, table in {"table": measured.table, **measured.extra_tables}.items():
            write_csv(table, _name_beside(self._drafts[0], f"{name}.csv"))

    def arrays(self) -> tuple[list[Any], Any]:
        import dask.array as da

        from napari_density.images.files.ome_zarr import open_labels

        axes, lazy = (self.job.image.stored_axes, self.job.image.label_axes), []
        for stored in map(open_labels, self._paths):
            if self._scratch:  # the folder goes with the last reference to it
                weakref.finalize(stored[0].store, lambda _: None, self._scratch)
            lazy.append([reorder(da.from_array(a, a.chunks, name=False), *axes) for a in stored])
        return lazy[0], lazy[1][0] if len(lazy) > 1 else None


def _parts(signed: np.ndarray, *, with_nuclei: bool) -> list[np.ndarray]:
    """The labels, and after them any nuclei."""
    return [abs(signed), np.maximum(-signed, 0)] if with_nuclei else [signed]


def _write_tile(
    pieces: Any, stores: list[dict[int, Any]], axes: str, tile: Tile, ids: np.ndarray
) -> None:
    parts = _parts(rename_pieces(pieces[tile.frame, *tile.core], ids), with_nuclei=len(stores) > 1)
    depth, *across = tile.core
    for labels, levels in zip(parts, stores, strict=True):
        for step, level in levels.items():
            window = (depth, *(slice(cut.start // step, -(-cut.stop // step)) for cut in across))
            thinned = reorder(labels[:, ::step, ::step], "ZYX", axes)
            level[Picture(level, axes).index(tile.frame, window)] = thinned
