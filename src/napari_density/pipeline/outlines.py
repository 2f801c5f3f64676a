"""The public call that hands a result's outlines on to ImageJ or QuPath."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from napari_density.images.measuring.groups import numbers_of
from napari_density.images.measuring.tracing import polygons_in
from napari_density.io.outlines import Outline, write_geojson, write_imagej_rois
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.inputs import reading
from napari_density.model.picture import Picture
from napari_density.model.progress import ProgressCallback, report, reporting, stage
from napari_density.model.whole_files import FilePath, written_whole
from napari_density.pipeline.measuring.windows import LabelledImage

_WRITERS = {".zip": write_imagej_rois, ".geojson": write_geojson, ".json": write_geojson}


def save_outlines(
    result: ImageResult,
    path: FilePath,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Path:
    """Write the outlines of the objects in a result's table, as ImageJ ROIs or as GeoJSON.

    The outlines follow the edges of the pixels, so the other program measures the same pixels.
    An object of a stack has one outline in each of its planes.

    Parameters
    ----------
    result
        The answer of `segment` or `measure`.
    path
        A name ending in ``.zip`` gives a set for ImageJ's ROI Manager. One ending in ``.geojson``
        gives detections for QuPath, with their measurements and classes.
    overwrite
        Replace a file of this name.
    progress
        Called with the share done and the present step. Return False to cancel.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> import napari_density as nd
    >>> result = nd.segment("sample_images/nuclei_2d.tif")
    >>> nd.save_outlines(result, "nuclei.geojson").name
    'nuclei.geojson'
    """
    if not isinstance(result, ImageResult):
        raise InputError("Outlines are saved from a result of segment or measure.")
    if (write := _WRITERS.get(Path(path).suffix.lower())) is None:
        raise InputError(f"End the name {path} in .zip for ImageJ, or in .geojson for QuPath.")
    with reading(result), reporting(progress), written_whole(path, overwrite=overwrite) as draft:
        write(_outlines(result), draft)
    return Path(path).expanduser()


def _outlines(result: ImageResult) -> Iterator[Outline]:
    labels = Picture(result.labels, result.axes)
    labelled = LabelledImage(labels, labels)
    with stage("Finding the objects", 0.0, 0.2):
        extents = labelled.extents
    classes = [gate.name for gate in result.gates]
    numbers = result.table.select_dtypes("number")
    names, values = list(numbers), numbers.to_numpy(float)
    members = result.table[classes].to_numpy(bool)
    keys = result.table.reindex(columns=["frame", "label"], fill_value=0)
    row_of = {key: row for row, key in enumerate(keys.itertuples(index=False, name=None))}

    groups = labelled.neighbourhoods(extents, [0, 0, 0])
    for done, (rows, window) in enumerate(groups):
        frame, ids = int(extents.frames[rows[0]]), extents.ids[rows]
        objects = numbers_of(ids, labels.read(frame, window)[0])
        nuclei = np.zeros_like(objects)
        if result.nuclei is not None:
            nuclei = objects * (Picture(result.nuclei, result.axes).read(frame, window)[0] != 0)
        origin = window[2].start, window[1].start
        for z, (plane, cores) in enumerate(zip(objects, nuclei, strict=True), window[0].start):
            inner = polygons_in(cores, origin) if cores.any() else {}
            for number, polygons in sorted(polygons_in(plane, origin).items()):
                report(0.2 + 0.8 * done / len(groups), "Writing outlines")
                if (row := row_of.get((frame, ids[number - 1]))) is not None:
                    yield Outline(
                        label=int(ids[number - 1]),
                        frame=frame if labels.n_frames > 1 else None,
                        plane=z if labels.shape_zyx[0] > 1 else None,
                        polygons=polygons,
                        measurements=dict(zip(names, values[row].tolist(), strict=True)),
                        classes=list(compress(classes, members[row])),
                        nucleus=inner.get(number, []),
                    )
