"""Zeiss CZI files. Zeiss's own library stitches their mosaics."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw.czi import CziReader, Rectangle, open_czi

from napari_density.io.images.stored import (
    LazyArray,
    Scene,
    StoredImage,
    combinations,
    from_planes,
    index_name,
    long_axes,
    numbered,
    typical_step,
)
from napari_density.model.errors import InputError
from napari_density.model.units import conversion

_DIMENSIONS = "Metadata/Information/Image/Dimensions"
_DTYPES = {
    **dict.fromkeys(("Gray8", "Bgr24"), "u1"),
    **dict.fromkeys(("Gray16", "Bgr48"), "u2"),
    **dict.fromkeys(("Gray32Float", "Bgr96Float"), "f4"),
}


class _CziScene(NamedTuple):
    """A scene, at one index along any axes of view, illumination, rotation or phase."""

    name: str
    scene: int | None
    area: Rectangle
    others: dict[str, int]


def scenes(path: Path) -> list[Scene]:
    with open_czi(str(path)) as file:
        return numbered([part.name for part in _parts(file)])


def read(path: Path, series: int) -> StoredImage:
    with open_czi(str(path)) as file:
        parts, bounds, kinds = _parts(file), file.total_bounding_box, file.pixel_types.values()
        described = ElementTree.fromstring(file.raw_metadata)
    if series >= len(parts):
        raise InputError(f"{path} holds {len(parts)} images, counted from 0.")
    part, coloured = parts[series], {kind.startswith("Bgr") for kind in kinds}
    if len(coloured) > 1:
        raise InputError(f"{path} mixes colour and grey channels. Export each kind from ZEN.")
    lengths = {axis: bounds[axis][1] for axis in "TCZ"}
    axes, shape = long_axes(lengths | {"Y": part.area.h, "X": part.area.w, "S": 3 * coloured.pop()})
    dtype = np.result_type(*(_DTYPES[kind] for kind in kinds))
    sizes = {
        each.get("Id", ""): (metres * conversion("m", "µm"), "µm")
        for each in described.iterfind("Metadata/Scaling/Items/Distance")
        if (metres := float(each.findtext("Value") or 0)) > 0
    }
    channels = described.iterfind(f"{_DIMENSIONS}/Channels/Channel")
    return StoredImage(
        LazyArray(path, shape, dtype, partial(_read_box, path, part, axes, dtype)),
        axes,
        sizes,
        tuple(channel.get("Name", "") for channel in channels),
        time_step=_time_step(described),
    )


def _parts(file: CziReader) -> list[_CziScene]:
    areas: dict[Any, Rectangle] = file.scenes_bounding_rectangle_no_pyramid
    areas = areas or {None: file.total_bounding_rectangle_no_pyramid}
    described = ElementTree.fromstring(file.raw_metadata).iterfind(f"{_DIMENSIONS}/S/Scenes/Scene")
    names = {scene.get("Index"): _scene_name(scene) for scene in described}
    bounds = file.total_bounding_box.items()
    further = {axis: count for axis, (_, count) in bounds if axis not in "TCZYX" and count > 1}
    return [
        _CziScene(f"{names.get(str(scene), '')} {index_name(others)}".strip(), scene, area, others)
        for scene, area in sorted(areas.items())
        for others in combinations(further)
    ]


def _scene_name(scene: ElementTree.Element) -> str:
    """On a plate, ZEN names the positions P1, P2 and so on in every well, so the well leads."""
    shape = scene.find("Shape")
    well = "" if shape is None else shape.get("Name", "")
    return " ".join(dict.fromkeys(filter(None, [well, scene.get("Name")])))


def _time_step(described: ElementTree.Element) -> float | None:
    offsets = described.findtext(f"{_DIMENSIONS}/T/Positions/List/Offsets", "")
    planned = described.findtext(f"{_DIMENSIONS}/T/Positions/Interval/Increment")
    return typical_step(map(float, offsets.split())) or float(planned or 0) or None


def _read_box(
    path: Path, part: _CziScene, axes: str, dtype: np.dtype, box: tuple[slice, ...]
) -> np.ndarray:
    def plane(index: dict[str, int], rows: slice, columns: slice) -> np.ndarray:
        corner = part.area.x + columns.start, part.area.y + rows.start
        area = (*corner, columns.stop - columns.start, rows.stop - rows.start)
        pixels = file.read(roi=area, plane=index | part.others, scene=part.scene).astype(dtype)
        return pixels[..., ::-1] if "S" in axes else pixels[..., 0]  # colours are stored as BGR

    with open_czi(str(path)) as file:
        return from_planes(box, axes, plane)
