"""The public call that measures labels, wherever they were made."""

import time
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from napari_density.images import inputs
from napari_density.images.measuring.tables import measure_labels, take_given_spots
from napari_density.images.measuring.windows import LabelledImage
from napari_density.images.segment import spot_table
from napari_density.images.targets import TARGETS, Target
from napari_density.model.errors import InputError
from napari_density.model.image_options import MeasureOptions
from napari_density.model.image_result import CORRECTED, ImageResult, LabelsLike
from napari_density.model.parameters import takes_options
from napari_density.model.picture import ImageLike, Picture, Spacing
from napari_density.model.progress import ProgressCallback, aside, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.running.plan import load_settings

WAS_MASK = "The labels are a mask, so each of its separate parts is one object."


@reads_arguments
@takes_options(MeasureOptions)
def measure(
    labels: LabelsLike,
    image: ImageLike,
    *,
    axes: str | None = None,
    spacing: Spacing = None,
    unit: str | None = None,
    mask: LabelsLike | None = None,
    nuclei: LabelsLike | None = None,
    settings: Settings | FilePath | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> ImageResult:
    """Measure the shape and intensity of labelled objects.

    `spots` may also be labels, an array of points in pixels, or a table of points in `unit`.

    Parameters
    ----------
    labels
        An array (NumPy, Dask or Zarr), a file or a result of `segment`. It has the image's shape
        without the channels, and 0 is background. Ids are kept as they are. Labels of one frame
        serve every frame of a time-lapse. A mask, whose only other value is 1, 255 or 65535, has
        its connected parts numbered.
    image
        An array, a `Picture` or the path of a file.
    axes
        A letter for each axis of the image, as for `segment`. Unless a file names them, an axis
        that the labels lack holds the channels.
    spacing, unit
        The pixel size along the axes of space, and its unit. Every length is in that unit.
    mask
        Rings and backgrounds keep to where this is not 0, and its edge counts as a border.
    nuclei
        The labels of the nuclei, where `labels` are cells. Each cell's nucleus and cytoplasm are
        then measured apart.
    settings
        Those of an earlier `measure` or `segment`, or their file. Other arguments win over them.
    progress
        Called with the share done and the present step. Return False to cancel.

    Returns
    -------
    ImageResult
        `table` has a row for each object in each frame, and `spots` a row for each spot.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_density as nd
    >>> labels = np.zeros((20, 20), int)
    >>> labels[5:15, 5:15] = 7
    >>> table = nd.measure(labels, np.where(labels, 30, 10)).table
    >>> table[["label", "area", "mean_above_background"]]
       label   area  mean_above_background
    0      7  100.0                   20.0
    """
    began = time.perf_counter()
    if isinstance(labels, ImageResult):
        nuclei = labels.nuclei if nuclei is None else nuclei
    array, asking = inputs.read_labels(labels), options | {"settings": settings}
    if isinstance(image, str | PathLike | Picture):
        axes = axes or inputs.guess_movie_axes(image, asking)
    else:  # of a bare array, the labels tell the axes, and a result the pixels
        known = inputs.guess_movie_axes(array, asking) or {2: "YX", 3: "ZYX"}.get(len(array.shape))
        if isinstance(labels, ImageResult):
            known = labels.axes
            if spacing is None and unit is None:
                spacing, unit = labels.spacing, labels.unit
        axes = axes or (known and inputs.infer_axes(np.shape(image), array.shape, known)) or None
    image = inputs.load_image(image, axes, spacing, unit)
    inputs.require_time(image, options)
    given_spots = take_given_spots(options)
    saved = None if settings is None else load_settings(settings)
    asked = resolve_options(options, saved, image.unit)
    placed = image.lay(array, "labels")
    region = inputs.lay_mask(mask, image)
    cores = None if nuclei is None else image.lay(inputs.read_labels(nuclei), "nuclei")
    labelled = LabelledImage(image, placed, region, cores)
    with reporting(progress):
        if not isinstance(labels, ImageResult):
            with aside():
                labelled = labelled.split_mask()
        share = 0.0 if asked.spots is None else 0.7
        with stage("Finding spots", 0.0, share):
            width = None if asked.spots is None else _usual_width(labelled)
            spots = spot_table(image, region, asked, given_spots, width)
        with stage("Measuring", share, 1.0):
            measured = measure_labels(labelled, asked, spots, _find_target(saved))
    notes = (saved.version_notes() if saved else ()) + measured.notes
    notes += (WAS_MASK,) * (labelled.labels is not placed)
    return replace(measured, notes=notes, seconds=time.perf_counter() - began)


def remeasure(
    result: ImageResult, labels: Any, image: Picture, mask: LabelsLike | None = None
) -> ImageResult:
    """The result after its labels were edited. Its spots stay, and go to the new objects."""
    placed = image.lay(labels, "labels")
    nuclei = None if result.nuclei is None else image.lay(result.nuclei, "nuclei")
    labelled = LabelledImage(image, placed, inputs.lay_mask(mask, image), nuclei)
    options = resolve_options({}, result.settings, image.unit)
    measured = measure_labels(labelled, options, result.spots, _find_target(result.settings))
    changed = {own: getattr(measured, own) for own in ("table", "spots", "tracks", "noise_share")}
    return mark_corrected(replace(result, labels=placed.data, pyramid=(), **changed))


def mark_corrected(result: ImageResult) -> ImageResult:
    return replace(result, table=result.table.assign(**{CORRECTED: True}))


def _find_target(saved: Settings | None) -> Target:
    return TARGETS[(saved and saved.resolved.get("find")) or "objects"]


def resolve_options(
    given: dict[str, Any], saved: Settings | None, unit: str | None
) -> MeasureOptions:
    given = {name: value for name, value in given.items() if value is not None}
    if saved is None:
        return MeasureOptions(**given)
    if saved.task == "cluster":
        raise InputError("These settings were made by cluster, and cannot be used to measure.")
    kept = saved.with_values({"ring": None}) if "ring" in given else saved  # whatever its unit
    return kept.restore(MeasureOptions, unit).replace(**given)


def _usual_width(labelled: LabelledImage) -> float | None:
    """The median side of the objects' boxes, within a plane."""
    extents = labelled.extents
    sides = ((extents.last - extents.first + 1) * labelled.image.spacing_zyx)[:, 1:]
    return float(np.median(sides)) if sides.size else None
