"""Giving each tile of a job to its target, on this thread or through Dask."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_density.images.block import Block
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture
from napari_density.model.progress import stage
from napari_density.pipeline.dask_tasks import compute, lazily_cut
from napari_density.pipeline.segmentation.job import ImageJob
from napari_density.pipeline.segmentation.stitching import Pieces, label_tile
from napari_density.pipeline.segmentation.tiling import Tile, Tiling


def label_tiles(job: ImageJob, tiling: Tiling, out: Any, client: Any = None) -> list[Pieces]:
    """Put each tile's own numbering into `out`, which has the axes T, Z, Y and X."""
    image, tiles = job.image, tiling.tiles
    are_frames = len(tiles) == image.n_frames and not (image.is_lazy and len(tiles) > 1)
    if are_frames and isinstance(out, np.ndarray):
        return _one_by_one(job, tiles, out)
    with stage("Estimating levels", 0.0, 0.0):
        options = [job.options_for(frame) for frame in range(image.n_frames)]
    bare = replace(job, image=replace(image, data=None), mask=None)
    task = partial(_one_tile, bare, job.mask.axes if job.mask else "", image.shape_zyx, out)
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
            out[tile.frame], pieces = label_tile(
                block, tile, job.image.shape_zyx, options, job.method
            )
        found.append(pieces)
    return found


def _one_tile(
    job: ImageJob,
    mask_axes: str,
    shape: tuple[int, ...],
    out: Any,
    options: ImageOptions,
    tile: Tile,
    pixels: np.ndarray,
    mask: np.ndarray | None,
) -> Pieces:
    region = None if mask is None else Picture(mask, mask_axes)
    block = Block.read(replace(job.image, data=pixels), region)
    out[tile.frame, *tile.core], pieces = label_tile(block, tile, shape, options, job.method)
    return pieces
