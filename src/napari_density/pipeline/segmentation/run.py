"""From an image to its objects: read, density, cluster, objects, measure."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions
from napari_density.model.image_result import ImageResult
from napari_density.model.inputs import reads_arguments
from napari_density.model.measure_options import MeasureOptions
from napari_density.model.parameters import takes_options
from napari_density.model.picture import Picture, Spacing
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.whole_files import STORE, FilePath, refuse_loss
from napari_density.pipeline.measuring.tables import check_gates, measure_labels
from napari_density.pipeline.segmentation.destinations import destination_for
from napari_density.pipeline.segmentation.inputs import channel_number
from napari_density.pipeline.segmentation.job import prepare
from napari_density.pipeline.segmentation.spots import (
    as_spot_table,
    given_spot_table,
    take_given_spots,
)
from napari_density.pipeline.segmentation.stitching import stitch
from napari_density.pipeline.segmentation.tiled_run import label_tiles
from napari_density.pipeline.segmentation.tiling import plan_tiles


@reads_arguments
@takes_options(ImageOptions)
def segment(
    image: Any,
    method: Method | str | None = None,
    *,
    axes: str | None = None,
    spacing: Spacing = None,
    unit: str | None = None,
    mask: Any = None,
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
        four planes or more.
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
    given_spots = take_given_spots(options)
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
        check_gates(job.image, job.options, spots, with_nuclei=job.options.nuclei is not None)

        with destination_for(job, tiling, output, overwrite) as destination:
            with stage("Segmenting", share, 0.85):
                tiles = label_tiles(job, tiling, destination.pieces, destination.client)
            with stage("Writing labels", 0.85, 0.9):
                stitched = stitch(job, tiles)
                labelled = destination.write_labels(stitched.ids)
            with stage("Measuring", 0.9, 1.0):
                measured = measure_labels(labelled, job.options, spots)
                destination.write_tables(measured)

    levels, nuclei = destination.arrays()
    fields = measured._replace(invalid=stitched.invalid, nuclei=nuclei).fields()
    if job.target.labels_rows:  # what lies outside the mask is no noise
        fields["noise_share"] = 1 - measured.labelled / max(stitched.inside, 1)
    return ImageResult(
        labels=levels[0],
        pyramid=() if isinstance(levels[0], np.ndarray) else tuple(levels),
        settings=job.settings(),
        method=job.method,
        chosen=job.chosen,
        notes=job.notes + measured.notes,
        seconds=time.perf_counter() - began,
        **fields,
    )


def spot_table(
    image: Picture,
    mask: Picture | None,
    options: MeasureOptions,
    given: Any,
    object_diameter: float | None,
    tile_size: int | None = None,
) -> pd.DataFrame | None:
    """The spots that are given, else those found in a channel, else None."""
    if given is not None:
        return given_spot_table(given, image)
    if options.spots is None:
        return None
    number = channel_number(options.spots, image)
    found = segment(
        image,
        find="spots",
        channel=number,
        diameter=options.spot_diameter,
        sensitivity=options.spot_sensitivity,
        nucleus_diameter=object_diameter,
        mask=mask and mask.data,
        tile_size=tile_size,
    )
    return as_spot_table(found.table, number)
