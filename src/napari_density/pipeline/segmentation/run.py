"""The public calls on images."""

import time
from typing import Any

import numpy as np

from napari_density.images.block import Block
from napari_density.images.pixels import WeightedPixels
from napari_density.images.targets import TARGETS
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions
from napari_density.model.image_result import ImageResult
from napari_density.model.parameters import takes_options
from napari_density.model.picture import Spacing
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.units import with_unit
from napari_density.model.whole_files import FilePath
from napari_density.pipeline.plan import in_words
from napari_density.pipeline.segmentation.footprint import require_whole_frame
from napari_density.pipeline.segmentation.job import prepare
from napari_density.pipeline.segmentation.spots import take_given_spots
from napari_density.pipeline.segmentation.tiled_run import check_output, label_and_measure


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
    """Find the objects, cells, spots or colour regions of an image.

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
        check_output(output, overwrite)
    given_spots = take_given_spots(options)
    with reporting(progress):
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
        picture = job.picture
        with stage("Segmenting", 0.25, 1.0):
            levels, measured = label_and_measure(job, tile_size, output, overwrite, given_spots)
    diameter = job.options.diameter
    sized = f"diameter {with_unit(diameter, picture.unit or 'px')}" if diameter else ""
    return ImageResult(
        labels=levels[0],
        pyramid=() if isinstance(levels[0], np.ndarray) else levels,
        settings=job.settings(),
        method=job.method,
        chosen=", ".join(filter(None, [sized, in_words(job.method, picture.unit or "px")])),
        notes=job.notes + measured.notes,
        seconds=time.perf_counter() - began,
        **measured.fields(),
    )


def estimate_settings(
    image: Any,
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
    return TARGETS[options.find].margin(options, (spacing[-1:] * 2 + spacing)[-3:])


def weighted_pixels(
    image: Any,
    method: Method | str | None = None,
    *,
    frame: int = 0,
    progress: ProgressCallback | None = None,
    **arguments: Any,
) -> WeightedPixels:
    """The points that `segment` gives its method for one frame, and the method as resolved."""
    with reporting(progress):
        job = prepare(image, method, **arguments)
        require_whole_frame(
            job.picture, job.target, job.method, "Crop it, or choose a coarser level."
        )
        chosen, block = job.options_for(frame), Block.read(job.picture, job.mask, frame)
        if not job.target.is_ready(chosen):
            return WeightedPixels(np.zeros(block.shape, np.float32), block.spacing, job.method)
        return job.target.pixels(block, chosen, job.method)
