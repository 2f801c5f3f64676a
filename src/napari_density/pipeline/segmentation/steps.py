"""The first steps of `segment` by themselves, for previews and reports."""

from typing import Any

import numpy as np

from napari_density.images.block import Block
from napari_density.images.pixels import WeightedPixels
from napari_density.images.targets import TARGETS
from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.methods.cloud import pixel_columns
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import SPACE, reorder
from napari_density.model.progress import ProgressCallback, reporting
from napari_density.model.settings import Settings
from napari_density.pipeline.segmentation.destinations import InMemory
from napari_density.pipeline.segmentation.footprint import require_whole_frame
from napari_density.pipeline.segmentation.job import ImageJob, prepare
from napari_density.pipeline.segmentation.stitching import stitch
from napari_density.pipeline.segmentation.tiled_run import label_tiles
from napari_density.pipeline.segmentation.tiling import plan_tiles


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
    method = settings.restore(method_named(settings.method), settings.unit)
    return TARGETS[options.find].margin(options, method, (spacing[-1:] * 2 + spacing)[-3:])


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
        return _weigh_frame(prepare(image, method, **arguments), frame)


def pixel_features(
    image: Any,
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
    if not job.target.is_ready(chosen):
        return WeightedPixels(np.zeros(block.shape, np.float32), block.spacing, job.method)
    return job.target.points(job.target.density(block, chosen), block, chosen, job.method)


def labels_of(job: ImageJob) -> np.ndarray:
    """The labels that `segment` gives, in memory and with nothing measured."""
    tiling = plan_tiles(job, None)
    memory = InMemory(job, tiling)
    memory.write_labels(stitch(job, label_tiles(job, tiling, memory.pieces)).ids)
    return memory.arrays()[0][0]
