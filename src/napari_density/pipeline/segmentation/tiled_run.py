"""Running the tiles of a job, into memory or into an OME-Zarr store."""

import shutil
import tempfile
import weakref
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_density.images.block import Block
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture, reorder
from napari_density.model.progress import report, stage
from napari_density.model.whole_files import FilePath, refuse_existing, written_whole
from napari_density.pipeline.dask_tasks import cluster_client, compute, lazily_cut
from napari_density.pipeline.measuring.tables import Measured, check_gates, measure_labels
from napari_density.pipeline.measuring.windows import LabelledImage
from napari_density.pipeline.segmentation.inputs import channel_number
from napari_density.pipeline.segmentation.job import ImageJob, prepare
from napari_density.pipeline.segmentation.spots import as_spot_table, given_spot_table
from napari_density.pipeline.segmentation.stitching import (
    Pieces,
    Stitched,
    label_tile,
    renamed,
    stitch,
)
from napari_density.pipeline.segmentation.tiling import (
    SIDE_MULTIPLE,
    Tile,
    Tiling,
    labels_fit_in_memory,
    plan_tiles,
)

_COARSEST_SIDE = 1024
_TABLE, _SPOTS, _NUCLEI = "table.csv", "spots.csv", "nuclei.ome.zarr"
_LABELLING_SHARE = 0.85  # of the progress bar


class Labelled(NamedTuple):
    levels: tuple[Any, ...]
    """The labels, and of a store its coarser levels."""
    measured: Measured


def beside(output: FilePath, ending: str) -> Path:
    """NAME_ending, for a store NAME.zarr, NAME.ome.zarr or NAME_labels.ome.zarr."""
    path = Path(output)
    name = path.name.removesuffix(".zarr").removesuffix(".ome").removesuffix("_labels")
    return path.with_name(f"{name}_{ending}")


def check_output(output: FilePath, overwrite: bool) -> None:
    """Refuse, before any work, a place whose contents would be lost."""
    stores = Path(output), beside(output, _NUCLEI)
    if not overwrite:
        for path in (*stores, beside(output, _TABLE), beside(output, _SPOTS)):
            refuse_existing(path)
    for path in filter(Path.exists, stores):
        from napari_density.io.label_store import holds_labels

        if not holds_labels(path):
            raise InputError(
                f"{path} is not a store of labels, so it is not replaced. Choose another place."
            )


def label_and_measure(
    job: ImageJob,
    tile_size: int | None = None,
    output: FilePath | None = None,
    overwrite: bool = False,
    given_spots: Any = None,
) -> Labelled:
    """The labels, in memory where they fit and no `output` is named, and their measurements."""
    options, tiling = job.options, plan_tiles(job, tile_size)
    share = 0.0 if options.spots is None else 0.3
    with stage("Finding spots", 0.0, share):
        spots = spot_table(job.picture, job.mask, options.spots, given_spots, tile_size)
    check_gates(job.picture, options, spots, with_nuclei=options.nuclei is not None)
    with stage("Segmenting", share, 1.0):
        if output is None and labels_fit_in_memory(job.picture):
            return _in_memory(job, tiling, spots)
        return _in_store(job, tiling, spots, output, overwrite)


def spot_table(
    image: Picture,
    mask: Picture | None,
    channel: int | str | None,
    given: Any,
    tile_size: int | None = None,
) -> pd.DataFrame | None:
    """The spots that are given, else those found in a channel, else None."""
    if given is not None:
        return given_spot_table(given, image)
    if channel is None:
        return None
    number = channel_number(channel, image)
    job = prepare(image, find="spots", channel=number, mask=mask and mask.data, whole=True)
    return as_spot_table(label_and_measure(job, tile_size).measured.table, number)


def _measured(
    job: ImageJob, tiling: Tiling, found: list[Picture], spots: Any, client: Any = None
) -> Measured:
    """`found` holds the labels, and after them any nuclei."""
    labels, nuclei = found[0], found[1] if len(found) > 1 else None
    scene = LabelledImage(job.picture, labels, job.mask, nuclei, client, prod(tiling.sides))
    with stage("Measuring", _LABELLING_SHARE, 1.0):
        return measure_labels(scene, job.options, spots)


def _parts(signed: np.ndarray, *, with_nuclei: bool) -> list[np.ndarray]:
    """The labels, and after them any nuclei."""
    return [abs(signed), np.maximum(-signed, 0)] if with_nuclei else [signed]


def _labelled(found: list[Any], measured: Measured, stitched: Stitched) -> Labelled:
    nuclei = found[1][0] if len(found) > 1 else None
    return Labelled(tuple(found[0]), measured._replace(invalid=stitched.invalid, nuclei=nuclei))


def _in_memory(job: ImageJob, tiling: Tiling, spots: pd.DataFrame | None) -> Labelled:
    """The labels as a NumPy array."""
    picture, tiles = job.picture, tiling.tiles
    labels = np.zeros((picture.n_frames, *picture.shape_zyx), np.int32)
    with stage("Segmenting", 0.0, _LABELLING_SHARE):
        if len(tiles) == picture.n_frames and not (picture.is_lazy and len(tiles) > 1):
            found = _label_frames(job, tiles, labels)
        else:
            found = _label_tiles(job, tiling, labels, spread=False)
    stitched = stitch(job, found)
    for tile, ids in zip(tiles, stitched.ids, strict=True):
        report(_LABELLING_SHARE)
        if np.any(ids != np.arange(len(ids))):
            core = labels[tile.frame][tile.core]
            core[:] = renamed(core, ids)
    parts = _parts(labels, with_nuclei=job.options.nuclei is not None)
    measured = _measured(job, tiling, [Picture(part, "TZYX") for part in parts], spots)
    placed = [[np.ascontiguousarray(reorder(part, "TZYX", picture.label_axes))] for part in parts]
    return _labelled(placed, measured, stitched)


def _in_store(
    job: ImageJob, tiling: Tiling, spots: Any, output: FilePath | None, overwrite: bool
) -> Labelled:
    """The labels as a Dask array on `output`, or else on a store that lasts as long as they do."""
    import dask.array as da

    from napari_density.io.label_store import open_labels
    from napari_density.io.tables import write_csv

    scratch = None if output else _Scratch()
    path = Path(output or Path(scratch.name if scratch else "", "labels.ome.zarr")).absolute()
    paths = [path] if job.options.nuclei is None else [path, beside(path, _NUCLEI)]
    axes = job.picture.stored_axes, job.picture.label_axes
    # The store of labels takes its name last of all, so one that has it is finished.
    with ExitStack() as stack:
        drafts = [stack.enter_context(written_whole(each, overwrite=overwrite)) for each in paths]
        with stage("Segmenting", 0.0, _LABELLING_SHARE):
            stitched = _write_stores(job, tiling, drafts, spread=output is not None)
        found = [Picture(open_labels(draft)[0], axes[0]) for draft in drafts]
        measured = _measured(job, tiling, found, spots, cluster_client() if output else None)
        for ending, table in ((_TABLE, measured.table), (_SPOTS, measured.spots)):
            if table is not None:
                write_csv(table, beside(path, ending), overwrite=True)
    lazy = []
    for stored in map(open_labels, paths):
        if scratch:  # the folder goes with the last reference to it
            weakref.finalize(stored[0].store, lambda _: None, scratch)
        lazy.append([reorder(da.from_array(a, a.chunks, name=False), *axes) for a in stored])
    return _labelled(lazy, measured, stitched)


class _Scratch:
    """A temporary folder that lasts as long as this object does."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="napari-density-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


def _label_frames(job: ImageJob, tiles: list[Tile], labels: np.ndarray) -> list[Pieces]:
    """Whole frames, one after the other, without the cost of starting Dask."""
    found = []
    for tile in tiles:
        with stage("Segmenting", tile.frame / len(tiles), (tile.frame + 1) / len(tiles)):
            with stage("Estimating levels", 0.0, 0.0):
                options = job.options_for(tile.frame)
            block = Block.read(job.picture, job.mask, tile.frame)
            labels[tile.frame], pieces = label_tile(
                block, tile, job.picture.shape_zyx, options, job.method
            )
        found.append(pieces)
    return found


def _label_tiles(job: ImageJob, tiling: Tiling, target: Any, *, spread: bool) -> list[Pieces]:
    """Put each tile's own numbering into `target`, which has the axes T, Z, Y and X."""
    with stage("Estimating levels", 0.0, 0.0):
        options = [job.options_for(frame) for frame in range(job.picture.n_frames)]
    bare = replace(job, picture=replace(job.picture, data=None), mask=None)
    mask_axes = job.mask.axes if job.mask else ""
    calls = [
        (
            partial(
                _one_tile, bare, mask_axes, job.picture.shape_zyx, options[tile.frame], tile, target
            ),
            lazily_cut(job.picture, tile.frame, tile.padded),
            job.mask and lazily_cut(job.mask, tile.frame, tile.padded),
        )
        for tile in tiling.tiles
    ]
    return compute(calls, tiling.at_once, cluster_client() if spread else None)


def _one_tile(
    job: ImageJob,
    mask_axes: str,
    shape: tuple[int, ...],
    options: ImageOptions,
    tile: Tile,
    target: Any,
    pixels: np.ndarray,
    mask: np.ndarray | None,
) -> Pieces:
    region = None if mask is None else Picture(mask, mask_axes)
    block = Block.read(replace(job.picture, data=pixels), region)
    target[tile.frame, *tile.core], pieces = label_tile(block, tile, shape, options, job.method)
    return pieces


def _write_stores(job: ImageJob, tiling: Tiling, paths: list[Path], *, spread: bool) -> Stitched:
    """No task reads what it writes, and no two share a chunk, so any can be run again."""
    import zarr

    from napari_density.io.label_store import create_labels

    picture, scratch = job.picture, paths[0] / "pieces"
    steps = [1]
    while max(picture.shape_zyx[1:]) > _COARSEST_SIDE * steps[-1] and steps[-1] < SIDE_MULTIPLE:
        steps.append(2 * steps[-1])
    stores = [
        dict(zip(steps, create_labels(path, picture, tiling.sides, steps), strict=True))
        for path in paths
    ]
    shape = (picture.n_frames, *picture.shape_zyx)
    pieces = zarr.create_array(scratch, shape=shape, chunks=(1, *tiling.sides), dtype="i4")
    with stage("Segmenting tiles", 0.0, 0.85):
        stitched = stitch(job, _label_tiles(job, tiling, pieces, spread=spread))
    with stage("Writing labels", 0.85, 1.0):
        write = partial(_write_tile, pieces, stores, picture.stored_axes)
        calls = [(partial(write, *pair),) for pair in zip(tiling.tiles, stitched.ids, strict=True)]
        compute(calls, tiling.at_once, cluster_client() if spread else None)
    shutil.rmtree(scratch)
    return stitched


def _write_tile(
    pieces: Any, stores: list[dict[int, Any]], axes: str, tile: Tile, ids: np.ndarray
) -> None:
    parts = _parts(renamed(pieces[tile.frame, *tile.core], ids), with_nuclei=len(stores) > 1)
    depth, *across = tile.core
    for labels, levels in zip(parts, stores, strict=True):
        for step, level in levels.items():
            window = (depth, *(slice(cut.start // step, -(-cut.stop // step)) for cut in across))
            thinned = reorder(labels[:, ::step, ::step], "ZYX", axes)
            level[Picture(level, axes).index(tile.frame, window)] = thinned
