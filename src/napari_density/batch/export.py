"""Writing a result as the command line does."""

from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.images.files.labels import ascii_unit, id_type, write_label_tiff
from napari_density.images.files.reading import read_stored
from napari_density.images.inputs import channel_number, image_from
from napari_density.images.outlines import save_outlines
from napari_density.io import results as files
from napari_density.io.csv_files import write_csv
from napari_density.io.figures import save_figure
from napari_density.io.outputs import Outputs, drafted_endings
from napari_density.model.errors import InputError
from napari_density.model.feature_result import FeatureResult
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture
from napari_density.model.point_result import PointResult
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.results import Result
from napari_density.model.whole_files import FilePath, expand_home, reading

_WITH_LENGTHS = "regions", "spots"


def save_results(
    result: Result,
    folder: FilePath,
    name: str,
    *,
    image: Any = None,
    outlines: str | Iterable[str] = (),
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> list[Path]:
    """Write the labels, table, settings and a figure of a result, all or none.

    Parameters
    ----------
    result
        The answer of `segment` or `cluster`.
    folder, name
        The files are `folder/name_table.csv` and so on. The folder is made if need be.
    image
        The image that was segmented, or its path. With it, an overlay is written too.
    outlines
        Also write the objects' outlines: "imagej" for ROIs, "geojson" for QuPath, or both.
    overwrite
        Replace earlier results of this name.
    progress
        Called with the share done and the present step. Return False to cancel.

    Returns
    -------
    list of Path
        The files.

    Examples
    --------
    >>> image = "sample_images/nuclei_2d.tif"
    >>> nd.save_results(nd.segment(image), "saved", "nuclei", image=image)[0].name
    'nuclei_labels.tif'
    """
    start, image = Path(folder, name).expanduser(), expand_home(image)
    outputs = Outputs(start.parent, start.name)
    matching = None
    if image is not None and isinstance(result, ImageResult):
        matching = _matching_image(image, result)
    with reading(result, image), reporting(progress), outputs.drafted(None, overwrite) as drafts:
        write_drafts(result, matching, drafts, files.outline_endings(outlines))
        return [outputs.path(ending) for ending in drafted_endings(drafts)]


def write_drafts(
    result: Result,
    image: Picture | None,
    drafts: Path,
    outlines: Iterable[str],
    with_labels: bool = True,
) -> None:
    """Write each of a result's files into `drafts`, named by its ending."""
    with stage("Writing labels", 0, 0.6):
        if isinstance(result, PointResult | FeatureResult):
            write_csv(result.labelled_points(verbatim=True), drafts / files.POINTS)
        elif isinstance(result, ImageResult) and with_labels:
            _write_labels(result, result.labels, drafts / files.LABELS, drafts / files.LABEL_STORE)
            if result.nuclei is not None:
                places = drafts / files.NUCLEI, drafts / files.NUCLEI_STORE
                _write_labels(result, result.nuclei, *places)
    with stage("Writing outlines", 0.6, 0.7):
        if isinstance(result, ImageResult):
            for ending in outlines:
                save_outlines(result, drafts / ending)
    with stage("Writing tables", 0.7, 0.8):
        write_csv(exported_table(result), drafts / files.TABLE)
        for name, table in result.extra_tables.items():
            table = exported_table(result, table) if name in _WITH_LENGTHS else table
            write_csv(table, drafts / f"{name}.csv")
        result.settings.save(drafts / files.SETTINGS)
    with stage("Drawing", 0.8, 1):
        if isinstance(result, PointResult):
            from napari_density.points.figures import result_figures

            for name, figure in result_figures(result).items():
                save_figure(figure, drafts / f"{name}.png")
        elif isinstance(result, FeatureResult):
            from napari_density.points.feature_figure import feature_figure

            save_figure(feature_figure(result), drafts / files.PLOT)
        elif isinstance(result, ImageResult) and image is not None:
            from napari_density.images.overlay import overlay_image

            counted_in = None
            with suppress(InputError):  # the caller may give another image to draw on
                counted_in = channel_number(result.settings.resolved.get("spots"), image)
            overlay = overlay_image(image, result.labels, result.caption, result.spots, counted_in)
            overlay.save(drafts / files.OVERLAY, compress_level=1)


def _write_labels(result: ImageResult, labels: Any, tiff: Path, store: Path) -> None:
    """Lazy labels go into the store, unless they were made there."""
    calibration = result.spacing, result.unit, (), result.origin, result.time_step
    image = Picture(labels, result.axes, *calibration)
    if store.exists():
        return
    if isinstance(labels, np.ndarray):
        write_label_tiff(image, tiff)
        return
    from napari_density.images.files.labels import write_label_store

    greatest = result.table["label"].max() if result.n_clusters else 0
    write_label_store(image, store, id_type(greatest))


def length_unit(result: Result) -> str | None:
    return result.settings.unit or ("pixel" if isinstance(result, ImageResult) else None)


def exported_table(result: Result, table: pd.DataFrame | None = None) -> pd.DataFrame:
    """A table with its unit of length in a last column, since a CSV has no other place for it."""
    table, unit = result.table if table is None else table, length_unit(result)
    return table.assign(length_unit=ascii_unit(unit)) if unit else table


def _matching_image(image: Any, result: ImageResult) -> Picture:
    """The image with the axes under which it was segmented."""
    if isinstance(image, str | PathLike):
        stored = read_stored(Path(image), None)
        named = set(stored.axes) <= set("TZYXCS")
        image = Picture(stored.data, stored.axes) if named else stored.data
    shape, wanted = np.shape(image.data if isinstance(image, Picture) else image), result.axes
    readings = [image.axes] if isinstance(image, Picture) else []
    readings += [wanted, wanted + ("S" if shape[-1] in (3, 4) else "C")]
    readings += [f"{wanted[:place]}C{wanted[place:]}" for place in range(len(wanted))]
    for axes in readings:
        if len(axes) == len(shape):
            tried = Picture(image.data if isinstance(image, Picture) else image, axes)
            if (tried.label_axes, tried.label_shape) == (wanted, result.labels.shape):
                return image_from(tried.data, axes, result.spacing, result.unit)
    raise InputError(
        f"An image of shape {shape} does not go with labels of shape {result.labels.shape}. "
        "Give the image that was segmented."
    )
