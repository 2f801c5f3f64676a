"""Zeiss CZI files. Zeiss's own library stitches their mosaics."""

from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw.czi import open_czi

from napari_density.io.images.stored import (
    LazyArray,
    Scene,
    StoredImage,
    from_planes,
    in_micrometres,
    index_name,
    long_axes,
    numbered,
    pick_series,
    typical_step,
)
from napari_density.model.errors import InputError

_DIMENSIONS = "Metadata/Information/Image/Dimensions"
_SCENE_AXES = "SRIHVB"
_DTYPES = {
    **dict.fromkeys(("Gray8", "Bgr24"), "u1"),
    **dict.fromkeys(("Gray16", "Bgr48"), "u2"),
    **dict.fromkeys(("Gray32Float", "Bgr96Float"), "f4"),
}


class _CziScene(NamedTuple):
    """A scene, at one index along any axes of view, illumination, rotation or phase."""

    name: str
    place: dict[str, int]
    planes: list[dict[str, int]]
    """The T, C and Z of each tile. They may start anywhere, and differ between scenes."""
    corner: list[int]
    size: list[int]
    kinds: dict[int, str]
    """The type of the pixels in each channel."""


def scenes(path: Path) -> list[Scene]:
    return numbered([part.name for part in _describe(path)[0]])


def read(path: Path, series: int) -> StoredImage:
    parts, described = _describe(path)
    part = pick_series(parts, series, path)
    coloured = {kind.startswith("Bgr") for kind in part.kinds.values()}
    if len(coloured) > 1:
        raise InputError(f"{path} mixes colour and grey channels. Export each kind from ZEN.")
    indices = {axis: sorted({plane[axis] for plane in part.planes}) for axis in "TCZ"}
    tiles = Counter(plane["T"] for plane in part.planes)
    *earlier, last = (tiles[frame] for frame in indices["T"])
    if last < min(earlier, default=0):  # an acquisition that was stopped keeps its whole frames
        indices["T"].pop()
    lengths = dict(zip("TCZYX", [*map(len, indices.values()), *part.size], strict=True))
    axes, shape = long_axes(lengths | {"S": 3 * coloured.pop()})
    dtype = np.result_type(*(_DTYPES[kind] for kind in part.kinds.values()))
    steps = {axis: typical_step(each) or 1 for axis, each in indices.items()}
    metres = {
        each.get("Id", ""): float(each.findtext("Value") or 0) * steps.get(each.get("Id", ""), 1)
        for each in described.iterfind("Metadata/Scaling/Items/Distance")
    }
    names = [each.get("Name", "") for each in described.iterfind(f"{_DIMENSIONS}/Channels/Channel")]
    first = max(0, max(max(each.kinds) for each in parts) + 1 - len(names))
    return StoredImage(
        LazyArray(path, shape, dtype, partial(_read_box, path, part, indices, axes, dtype)),
        axes,
        in_micrometres(metres),
        tuple(name for channel, name in enumerate(names, first) if channel in part.kinds),
        time_step=_time_step(described) * steps["T"] or None,
    )


def _describe(path: Path) -> tuple[list[_CziScene], ElementTree.Element]:
    """The scenes as their tiles make them, and the metadata, which are optional."""
    tiles: dict[tuple[int, ...], list[Any]] = defaultdict(list)

    def add(_: int, tile: Any) -> bool:
        index, box = tile.coordinate.to_dict(), tile.logicalRect
        plane = {axis: index.get(axis, 0) for axis in "TCZ"}
        edges = box.y, box.x, box.y + box.h, box.x + box.w
        tiles[*(index.get(axis, -1) for axis in _SCENE_AXES)].append(
            (plane, edges, tile.pixelType.name)
        )
        return True

    described = ElementTree.Element("ImageDocument")
    with open_czi(str(path)) as file:
        file.enumerate_subblocks_subset(add, only_layer0=True)
        with suppress(RuntimeError, ElementTree.ParseError):
            described = ElementTree.fromstring(file.raw_metadata)
    names = {
        s.get("Index"): _scene_name(s) for s in described.iterfind(f"{_DIMENSIONS}/S/Scenes/*")
    }
    varied = [
        a for a, *all in zip(_SCENE_AXES, *tiles, strict=True) if a != "S" and len(set(all)) > 1
    ]
    parts = []
    for key, own in sorted(tiles.items()):
        place = {axis: index for axis, index in zip(_SCENE_AXES, key, strict=True) if index >= 0}
        name = f"{names.get(str(key[0]), '')} {index_name({a: place.get(a, 0) for a in varied})}"
        planes, edges, _ = map(list, zip(*own, strict=True))
        corner, end = np.min(edges, axis=0)[:2], np.max(edges, axis=0)[2:]
        kinds = {plane["C"]: kind for plane, _, kind in own}
        parts.append(
            _CziScene(name.strip(), place, planes, corner.tolist(), (end - corner).tolist(), kinds)
        )
    return parts, described


def _scene_name(scene: ElementTree.Element) -> str:
    """On a plate, ZEN names the positions P1, P2 and so on in every well, so the well leads."""
    shape = scene.find("Shape")
    well = "" if shape is None else shape.get("Name", "")
    return " ".join(dict.fromkeys(filter(None, [well, scene.get("Name")])))


def _time_step(described: ElementTree.Element) -> float:
    offsets = described.findtext(f"{_DIMENSIONS}/T/Positions/List/Offsets", "")
    planned = described.findtext(f"{_DIMENSIONS}/T/Positions/Interval/Increment")
    return typical_step(map(float, offsets.split())) or float(planned or 0)


def _read_box(
    path: Path,
    part: _CziScene,
    indices: dict[str, list[int]],
    axes: str,
    dtype: np.dtype,
    box: tuple[slice, ...],
) -> np.ndarray:
    def plane(index: dict[str, int], rows: slice, columns: slice) -> np.ndarray:
        corner = part.corner[1] + columns.start, part.corner[0] + rows.start
        area = (*corner, columns.stop - columns.start, rows.stop - rows.start)
        place = part.place | {axis: own[index.get(axis, 0)] for axis, own in indices.items()}
        kind = part.kinds[place["C"]]
        pixels = file.read(area, place, place.get("S"), pixel_type=kind).astype(dtype)
        return pixels[..., ::-1] if "S" in axes else pixels[..., 0]  # colours are stored as BGR

    with open_czi(str(path)) as file:
        return from_planes(box, axes, plane)
