"""The outlines of objects, along the edges of their pixels, as ImageJ and QuPath read them."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from roifile import ROI_TYPE, ImagejRoi, roiwrite
from skimage.measure import label

from napari_density.images.measuring.windows import LabelledImage, numbers_of
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture
from napari_density.model.progress import ProgressCallback, report, reporting, stage
from napari_density.model.whole_files import FilePath, reading, written_whole
from napari_density.neighbours.jit import kernel

Polygon = list[np.ndarray]
"""An outer ring and its holes. A ring has a row of x and y for each corner, and is not closed."""

_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a path in Java
_IMAGEJ_LIMIT = 60535  # its ROIs hold positions in 16 bits, of which some are negative


def _trace_polygons(plane: np.ndarray, origin: tuple[int, int]) -> dict[int, list[Polygon]]:
    """For each label of a plane, a polygon for each of its connected parts.

    Coordinates count from a pixel's upper left corner, and the plane's own is at `origin`, given
    as x and y. No ring touches itself, as the simple features of GeoJSON demand.
    """
    parts = np.pad(label(plane, connectivity=1).astype(np.int32), 1)
    corners, starts = _rings(parts)
    by_part: dict[int, Polygon] = {}
    found: dict[int, list[Polygon]] = {}
    for ring in np.split(corners - 1, starts[1:]) if len(starts) else []:
        x, y = ring[-1]  # the upper left corner of one of the part's pixels
        if (part := parts[y + 1, x + 1]) not in by_part:
            found.setdefault(int(plane[y, x]), []).append(by_part.setdefault(part, []))
        by_part[part].append(ring[:-1] + origin)
    return found


@kernel
def _rings(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of all rings, each followed by where it began, and the first row of each.

    A ring is walked with its part on the right hand, turning left wherever the part lies ahead on
    the left. The first ring met of each part is its outer one.
    """
    corners, starts = [(0, 0) for _ in range(0)], [0 for _ in range(0)]
    walked = np.zeros(parts.shape, np.bool_)  # the upper edge of each pixel
    for top in range(1, parts.shape[0]):
        for left in range(parts.shape[1]):
            part = parts[top, left]
            if not part or parts[top - 1, left] == part or walked[top, left]:
                continue
            starts.append(len(corners))
            x, y, dx, dy = left, top, 1, 0
            while dx != 1 or not walked[y, x]:
                if dx == 1:
                    walked[y, x] = True
                x, y = x + dx, y + dy
                if parts[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2] == part:
                    dx, dy = dy, -dx
                elif parts[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2] != part:
                    dx, dy = -dy, dx
                else:
                    continue
                corners.append((x, y))
            corners.append((left, top))
    return np.array(corners), np.array(starts)


class Outline(NamedTuple):
    """One object in one plane. `frame` and `plane` are None where the image has no such axis."""

    label: int
    frame: int | None
    plane: int | None
    polygons: list[Polygon]
    measurements: dict[str, float]
    classes: list[str]
    nucleus: list[Polygon]


def _write_geojson(outlines: Iterable[Outline], path: Path) -> None:
    """A collection of QuPath's detections, written one at a time since a slide has millions."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, outline in enumerate(outlines):
            file.write(",\n" if index else "\n")
            file.write(json.dumps(_feature(outline), separators=(",", ":")))
        file.write("\n]}\n")


def _roi(outline: Outline) -> ImagejRoi:
    rings = [ring for polygon in outline.polygons for ring in polygon]
    corners = np.vstack(rings)
    if corners.max() > _IMAGEJ_LIMIT:
        raise InputError(
            f"ImageJ's ROIs cannot lie beyond pixel {_IMAGEJ_LIMIT:,}. Save them as GeoJSON."
        )
    places = {"t": outline.frame, "z": outline.plane}
    numbered = {axis: place + 1 for axis, place in places.items() if place is not None}
    name = "_".join([f"label{outline.label}", *(f"{axis}{n}" for axis, n in numbered.items())])
    (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    roi = ImagejRoi(name=name, left=left, top=top, right=right, bottom=bottom)
    if len(numbered) > 1:
        roi.t_position, roi.z_position = numbered["t"], numbered["z"]
    else:  # a plain stack heeds only this, which ImageJ forgets once either of those is set
        roi.position = sum(numbered.values())
    if len(rings) == 1:
        roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(corners)
        roi.integer_coordinates = (corners - (left, top)).astype(np.int32)
    else:  # with holes or in parts: a composite
        roi.multi_coordinates = np.concatenate([_path(ring) for ring in rings], dtype=np.float32)
        roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
    return roi


def _path(ring: np.ndarray) -> np.ndarray:
    steps = np.where(np.arange(len(ring)), _LINE, _MOVE)
    return np.append(np.column_stack([steps, ring]), _CLOSE)


def _feature(outline: Outline) -> dict[str, Any]:
    properties: dict[str, Any] = {
        "objectType": "cell" if outline.nucleus else "detection",
        "name": str(outline.label),
        "measurements": {k: v for k, v in outline.measurements.items() if math.isfinite(v)},
    }
    if outline.classes:  # QuPath reads "A: B" as being both, and refuses an object with no colour
        properties["classification"] = ": ".join(outline.classes)
    feature = {"type": "Feature", "geometry": _geometry(outline.polygons, outline)}
    if outline.nucleus:
        feature["nucleusGeometry"] = _geometry(outline.nucleus, outline)
    return feature | {"properties": properties}


def _geometry(polygons: list[Polygon], outline: Outline) -> dict[str, Any]:
    closed = [[[*ring.tolist(), ring[0].tolist()] for ring in polygon] for polygon in polygons]
    geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": closed}
    if len(closed) == 1:
        geometry = {"type": "Polygon", "coordinates": closed[0]}
    if outline.frame or outline.plane:
        geometry["plane"] = {"c": -1, "z": outline.plane or 0, "t": outline.frame or 0}
    return geometry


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
    if (suffix := Path(path).suffix.lower()) not in (".zip", ".geojson", ".json"):
        raise InputError(f"End the name {path} in .zip for ImageJ, or in .geojson for QuPath.")
    with reading(result), reporting(progress), written_whole(path, overwrite=overwrite) as draft:
        if suffix == ".zip":
            roiwrite(draft, map(_roi, _outlines(result)), mode="w")
        else:
            _write_geojson(_outlines(result), draft)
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
            inner = _trace_polygons(cores, origin) if cores.any() else {}
            for number, polygons in sorted(_trace_polygons(plane, origin).items()):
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
