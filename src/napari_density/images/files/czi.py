"""Zeiss CZI files. Zeiss's own library stitches their mosaics."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np
import pandas as pd

from napari_density.images.files import stored
from napari_density.model.errors import InputError

try:
    from pylibCZIrw.czi import open_czi
except ImportError as error:
    raise InputError('Reading CZI files needs: pip install "napari-density[czi]"') from error

_DIMENSIONS = "Metadata/Information/Image/Dimensions"
_OTHER_AXES = "RIHVB"  # each rotation, illumination, phase, view and block is a scene of its own
_DTYPES = {"Gray8": "u1", "Bgr24": "u1", "Gray16": "u2", "Bgr48": "u2"}
_DTYPES |= {"Gray32Float": "f4", "Bgr96Float": "f4"}


def scenes(path: Path) -> list[stored.Scene]:
    tiles, described = _describe(path)
    listed = described.iterfind(f"{_DIMENSIONS}/S/Scenes/Scene")
    names = {each.get("Index"): _scene_name(each) for each in listed}
    varied = [axis for axis in _OTHER_AXES if tiles[axis].nunique() > 1]
    firsts = tiles.groupby("series").first().iterrows()
    full = (f"{names.get(str(tile.S), '')} {stored.index_name(tile[varied])}" for _, tile in firsts)
    return [stored.Scene(number, name.strip()) for number, name in enumerate(full)]


def read(path: Path, series: int) -> stored.StoredImage:
    """A scene is what its tiles make it: its indices may start anywhere, and be its own."""
    tiles, described = _describe(path)
    own = stored.pick_series([own for _, own in tiles.groupby("series")], series, path)
    *earlier, last = own.groupby("T").size()
    if last < min(earlier, default=0):  # an acquisition that was stopped keeps its whole frames
        own = own[own["T"] < own["T"].max()]
    kinds = dict(zip(own["C"], own["kind"], strict=True))
    if len(coloured := {kind.startswith("Bgr") for kind in kinds.values()}) > 1:
        raise InputError(f"{path} mixes colour and grey channels. Export each kind from ZEN.")
    indices = {axis: sorted(set(own[axis])) for axis in "TCZS" + _OTHER_AXES}
    top, left = int(own["top"].min()), int(own["left"].min())
    lengths = {axis: len(indices[axis]) for axis in "TCZ"} | {"S": 3 * coloured.pop()}
    lengths |= {"Y": int(own["bottom"].max()) - top, "X": int(own["right"].max()) - left}
    dtype = np.result_type(*(_DTYPES[kind] for kind in kinds.values()))
    steps = {axis: stored.typical_step(indices.get(axis, ())) or 1 for axis in "TZYX"}
    distance = "Metadata/Scaling/Items/Distance[@Id='{}']/Value"
    metres = {a: float(described.findtext(distance.format(a)) or 0) * steps[a] for a in "ZYX"}
    names = [each.get("Name", "") for each in described.iterfind(f"{_DIMENSIONS}/Channels/Channel")]
    first = max(0, tiles["C"].max() + 1 - len(names))
    return stored.stack_planes(
        path,
        lengths,
        dtype,
        partial(_open_planes, path, indices, kinds, (top, left), dtype),
        sizes=stored.in_micrometres(metres),
        channel_names=tuple(name for channel, name in enumerate(names, first) if channel in kinds),
        time_step=_time_step(described) * steps["T"] or None,
    )


def _describe(path: Path) -> tuple[pd.DataFrame, Element]:
    """A row for each tile, with -1 for an axis that it lacks; and any metadata."""
    rows, described = [], Element("ImageDocument")

    def add(_: int, tile: Any) -> bool:
        box, index = tile.logicalRect, dict.fromkeys("TCZS" + _OTHER_AXES, -1)
        edges = {"top": box.y, "left": box.x, "bottom": box.y + box.h, "right": box.x + box.w}
        rows.append(index | tile.coordinate.to_dict() | edges | {"kind": tile.pixelType.name})
        return True

    with open_czi(str(path)) as file:
        file.enumerate_subblocks_subset(add, only_layer0=True)
        with suppress(RuntimeError, ParseError):
            described = fromstring(file.raw_metadata)
    tiles = pd.DataFrame(rows)
    return tiles.assign(series=tiles.groupby(["S", *_OTHER_AXES]).ngroup()), described


def _scene_name(scene: Element) -> str:
    """On a plate, ZEN names the positions P1, P2 and so on in every well, so the well leads."""
    shape = scene.find("Shape")
    well = "" if shape is None else shape.get("Name", "")
    return " ".join(dict.fromkeys(filter(None, [well, scene.get("Name")])))


def _time_step(described: Element) -> float:
    offsets = described.findtext(f"{_DIMENSIONS}/T/Positions/List/Offsets", "")
    planned = described.findtext(f"{_DIMENSIONS}/T/Positions/Interval/Increment")
    return stored.typical_step(map(float, offsets.split())) or float(planned or 0)


@contextmanager
def _open_planes(
    path: Path, indices: dict, kinds: dict, corner: tuple, dtype: np.dtype
) -> Iterator:
    def read_plane(index: dict[str, int], rows: slice, columns: slice) -> np.ndarray:
        start = corner[1] + columns.start, corner[0] + rows.start
        area = (*start, columns.stop - columns.start, rows.stop - rows.start)
        place = {axis: own[index.get(axis, 0)] for axis, own in indices.items()}
        scene, kind = None if place["S"] < 0 else place["S"], kinds[place["C"]]
        pixels = file.read(area, place, scene, pixel_type=kind).astype(dtype)
        return pixels[..., ::-1] if kind.startswith("Bgr") else pixels[..., 0]

    with open_czi(str(path)) as file:
        yield read_plane
