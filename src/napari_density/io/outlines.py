"""Outlines as ImageJ's ROI Manager and QuPath read them."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_density.images.measuring.tracing import Polygon
from napari_density.model.errors import InputError

_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a path in Java
_IMAGEJ_LIMIT = 60535  # its ROIs hold positions in 16 bits, of which some are negative


class Outline(NamedTuple):
    """One object in one plane. `frame` and `plane` are None where the image has no such axis."""

    label: int
    frame: int | None
    plane: int | None
    polygons: list[Polygon]
    measurements: dict[str, float]
    classes: list[str]
    nucleus: list[Polygon]


def write_imagej_rois(outlines: Iterable[Outline], path: Path) -> None:
    """A ZIP file with one ROI for each outline."""
    from roifile import roiwrite

    roiwrite(path, map(_roi, outlines), mode="w")


def write_geojson(outlines: Iterable[Outline], path: Path) -> None:
    """A collection of QuPath's detections, written one at a time since a slide has millions."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, outline in enumerate(outlines):
            file.write(",\n" if index else "\n")
            file.write(json.dumps(_feature(outline), separators=(",", ":")))
        file.write("\n]}\n")


def _roi(outline: Outline) -> Any:
    from roifile import ROI_TYPE, ImagejRoi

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
