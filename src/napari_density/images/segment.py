"""From an image to its objects: read, density, cluster, objects, measure.

The first steps are also calls of their own, for previews and reports.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.images.block import Block
from napari_density.images.inputs import channel_number
from napari_density.images.job import ImageJob, prepare, require_whole_frame
from napari_density.images.measuring import tables
from napari_density.images.targets import TARGETS
from napari_density.images.targets.base import Weighed
from napari_density.images.tiling import InMemory, label_tiles, open_destination, plan_tiles, stitch
from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.methods.cloud import pixel_columns
from napari_density.methods.lattice import WeightedPixels
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.image_result import ImageResult, LabelsLike
from napari_density.model.parameters import takes_options
from napari_density.model.picture import SPACE, ImageLike, Picture, Spacing, reorder
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.whole_files import STORE, FilePath, reads_arguments, refuse_loss


@reads_arguments
@takes_options(ImageOptions)
def segment(
    image: ImageLike,
    method: Method | str | None = None,
    *,
    axes: str | None = None,
    spacing: Spacing = None,
    unit: str | None = None,
    mask: LabelsLike | None = None,
    settings: Settings | FilePath | None = None,
    progress: ProgressCallback | None = None,
    output: FilePath | None = None,
    overwrite: bool = False,
    tile_size: int | None = None,
    **options: Any,
) -> ImageResult:
    """Find the objects, cells, spots, clusters of pixels or colour regions of an image.

    Parameters
    ----------
    image
        An array (NumPy, Dask or Zarr), a `Picture` or the path of a file.
    method
        A method such as ``nd.DBSCAN()``, or its name. The default is mean shift.
    axes
        A letter for each axis, from T, Z, Y, X, C (channels) and S (RGB or RGBA). Unless the file
        names them, 2-D is YX, a last axis of 3 or 4 is S, and other 3-D is ZYX if it has
        four planes or more. With `track`, the first axis is T.
    spacing, unit
        The pixel size along the axes of space, and its unit. Every length is in that unit.
    mask
        Work only where this is not 0. It has the shape of the labels, or of one frame or plane.
    settings
        Those of an earlier run, or their file. Other arguments win over them.
    progress
        Called with the share done and the present step. Return False to cancel.
    output
        An OME-Zarr store to write tile by tile, with the table beside it. The labels are then lazy.
    overwrite
        Whether `output` may replace an earlier store.
    tile_size
        The side of a tile in pixels. Unset, it suits the objects and the memory.

    Returns
    -------
    ImageResult
        `labels` (0 is background), `table` (a row for each object) and `settings`.

    Examples
    --------
    >>> result = nd.segment("sample_images/nuclei_2d.tif")
    >>> foci = nd.segment("sample_images/markers.tif", find="spots", channel="gH2AX")
    """
    began = time.perf_counter()
    if output is not None:
        refuse_loss(Path(output), overwrite, STORE)  # before the work
    given_spots = tables.take_given_spots(options)
    with reporting(progress):
        # Read the image, and estimate from parts of it what no argument or setting gives.
        job = prepare(
            image,
            method,
            axes=axes,
            spacing=spacing,
            unit=unit,
            mask=mask,
            settings=settings,
            whole=True,
            **options,
        )
        tiling = plan_tiles(job, tile_size)
        width = job.options.nucleus_diameter or job.options.diameter
        share = 0.25 if job.options.spots is None else 0.45
        with stage("Finding spots", 0.25, share):
            spots = spot_table(job.image, job.mask, job.options, given_spots, width, tile_size)
        tables.check_gates(job.image, job.options, spots, job.target)

        with open_destination(job, tiling, output, overwrite) as destination:
            with stage("Segmenting", share, 0.85):
                tiles = label_tiles(job, tiling, destination.pieces, destination.client)
            with stage("Writing labels", 0.85, 0.9):
                labelled = destination.write_labels(stitch(job, tiles))
            with stage("Measuring", 0.9, 1.0):
                measured = tables.measure_labels(labelled, job.options, spots, job.target)
                destination.write_tables(measured)

    levels, nuclei = destination.arrays()
    return replace(
        measured,
        labels=levels[0],
        pyramid=() if isinstance(levels[0], np.ndarray) else tuple(levels),
        nuclei=nuclei,
        invalid=sum(tile.invalid for tile in tiles),
        settings=job.settings(),
        method=job.method,
        chosen=job.chosen,
        notes=job.notes + measured.notes,
        seconds=time.perf_counter() - began,
    )


def spot_table(
    image: Picture,
    mask: Picture | None,
    options: MeasureOptions,
    given: object,
    object_diameter: float | None,
    tile_size: int | None = None,
) -> pd.DataFrame | None:
    """The spots that are given, else those found in a channel, else None."""
    if given is not None:
        return tables.given_spot_table(given, image)
    if options.spots is None:
        return None
    found = segment(
        image,
        find="spots",
        channel=channel_number(options.spots, image),
        diameter=options.spot_diameter,
        sensitivity=options.spot_sensitivity,
        nucleus_diameter=object_diameter,
        mask=mask and mask.data,
        tile_size=tile_size,
    )
    return tables.make_spot_table(found.table)


def estimate_settings(
    image: ImageLike,
    method: Method | str | None = None,
    *,
    frame: int = 0,
    progress: ProgressCallback | None = None,
    **arguments: Any,
) -> Settings:
    """What `segment` would choose for an image, without labelling it.

    Parameters
    ----------
    image, method, progress, **arguments
        As for `segment`, but for those on its output.
    frame
        The frame of a time-lapse whose intensity levels to take.

    Returns
    -------
    Settings
        With the levels frozen, so that a crop is treated as the whole image would be.

    Examples
    --------
    >>> diameter = nd.estimate_settings("sample_images/nuclei_2d.tif").resolved["diameter"]
    """
    with reporting(progress):
        job = prepare(image, method, **arguments)
        return job.settings(job.options_for(frame)).reusing("all")


def margin(settings: Settings) -> float:
    """How far to pad a crop, in the settings' unit, for its middle to equal the full run's."""
    options = settings.restore(ImageOptions, settings.unit)
    spacing = settings.sampling.spacing or (1.0,)
    method = settings.restore(method_named(settings.method), settings.unit)
    return TARGETS[options.find].margin(options, method, (spacing[-1:] * 2 + spacing)[-3:])


def weigh_image(image: ImageLike, method: Method | str | None, **arguments: Any) -> WeightedPixels:
    """The points that `segment` gives its method for the first frame, and that method, resolved."""
    return _weigh_frame(prepare(image, method, **arguments), 0)


def pixel_features(
    image: ImageLike,
    method: Method | str | None = None,
    *,
    progress: ProgressCallback | None = None,
    **arguments: Any,
) -> np.ndarray:
    """The rows that `segment` gives its method with ``find="pixels"``.

    Parameters
    ----------
    image, method, progress, **arguments
        As for `segment`, but for those on its output. Give the `settings` of a result, and any
        `axes`, `spacing`, `unit` and `mask` that it had.

    Returns
    -------
    numpy.ndarray
        (pixels, d), in the order of ``labels.ravel()``: the position along Z, Y and X in the
        image's unit, and then the colour, times the radius over `colour_radius`. A pixel that is
        invalid or outside the mask is NaN. Each frame of a time-lapse is clustered by itself.

    Examples
    --------
    >>> result = nd.segment("sample_images/colour.png", nd.DBSCAN(), find="pixels")
    >>> rows = nd.pixel_features("sample_images/colour.png", settings=result.settings)
    >>> bool((result.method.fit(rows).labels == result.labels.ravel()).all())
    True
    """
    with reporting(progress):
        job = prepare(image, method, find=arguments.pop("find", "pixels"), **arguments)
        if not job.target.labels_rows:
            raise InputError(f'Pixels are rows only with find="pixels", not "{job.options.find}".')
        frames = []
        for frame in range(job.image.n_frames):
            pixels = _weigh_frame(job, frame)
            columns = pixel_columns(pixels.lattice, pixels.spacing, pixels.colours)
            frames.append(columns[:, : pixels.lattice.size].reshape(-1, *job.image.shape_zyx))
    rows = reorder(np.array(frames), "TC" + SPACE, job.image.label_axes + "C")
    return np.ascontiguousarray(rows.reshape(-1, rows.shape[-1]))


def _weigh_frame(job: ImageJob, frame: int) -> WeightedPixels:
    require_whole_frame(job.image, job.target, job.method, "Crop it, or choose a coarser level.")
    chosen, block = job.options_for(frame), Block.read(job.image, job.mask, frame)
    block = block.stretch(chosen.plane_step)
    if not job.target.is_ready(chosen):
        return WeightedPixels(np.zeros(block.shape, np.float32), block.spacing, job.method)
    return job.target.points(Weighed(job.target.density(block, chosen), block, chosen, job.method))


def labels_of(job: ImageJob) -> np.ndarray:
    """The labels that `segment` gives, in memory and with nothing measured."""
    tiling = plan_tiles(job, None)
    memory = InMemory(job, tiling)
    memory.write_labels(stitch(job, label_tiles(job, tiling, memory.pieces)))
    return memory.arrays()[0][0]
