"""OME-Zarr stores: pictures in, labels out."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_density.io.stated import FOREIGN, UNNAMED, StatedPicture
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, Picture
from napari_density.model.units import canonical_unit

_CHUNK_SIDE, _CHUNK_PLANES = 1024, 16
_UNIT_NAMES = {
    "pm": "picometer",
    "Å": "angstrom",
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
}
_ROLES = {"time": "T", "channel": "C"}
_RGB = ["FF0000", "00FF00", "0000FF"]


def read_zarr(path: Path, series: int | None) -> StatedPicture:
    """The finest level of an OME-Zarr image, or a plain Zarr array, left on disk."""
    node = zarr.open(path.resolve(), mode="r")
    if isinstance(node, zarr.Array):
        return StatedPicture(node, UNNAMED * node.ndim)
    attributes: Any = node.attrs.get("ome", node.attrs)
    numbered = "bioformats2raw.layout" in attributes and "0" in node  # a plate has no "0"
    if numbered and (series is not None or "1" not in node):
        return read_zarr(path / str(series or 0), None)
    if "multiscales" not in attributes:
        raise InputError(f"{path} is a group of images, such as a plate. Name one image inside it.")
    pyramid = attributes["multiscales"][0]
    if "coordinateSystems" in pyramid:
        raise InputError(f"{path} is newer than OME-Zarr 0.5. Save it as version 0.4 or 0.5.")
    finest = pyramid["datasets"][0]
    data: Any = node[finest["path"]]
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    described = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    axes = _axes(described)
    scale = np.ones(data.ndim)
    for owner in (finest, pyramid):
        for transform in owner.get("coordinateTransformations", ()):
            scale *= transform.get("scale", 1)
    sizes = {
        axis: (float(size), canonical_unit(about.get("unit")))
        for axis, size, about in zip(axes, scale, described, strict=True)
        if axis in SPACE
    }
    channels = attributes.get("omero", {}).get("channels", ())
    # The format has no other way to say RGB, but any three channels get these colours.
    if data.dtype == np.uint8 and [str(c.get("color")).upper() for c in channels] == _RGB:
        axes = axes.replace("C", "S")
    return StatedPicture(data, axes, sizes, tuple(c.get("label", "") for c in channels))


def _axes(described: list[dict[str, str]]) -> str:
    """An axis goes by its type, or by its name where it has none. Names are free to choose."""
    names = [about["name"].upper() for about in described]
    space = [index for index, about in enumerate(described) if about.get("type") == "space"]
    if not {names[index] for index in space} <= set(SPACE):
        for index, axis in zip(reversed(space), reversed(SPACE), strict=False):
            names[index] = axis
    return "".join(
        _ROLES.get(about.get("type") or name.lower(), name if name in set("TCZYX") else FOREIGN)
        for about, name in zip(described, names, strict=True)
    )


def holds_labels(path: Path) -> bool:
    """Whether this is an OME-Zarr store of labels, and so no picture or folder of the user's."""
    try:
        attributes: Any = zarr.open(path, mode="r").attrs
    except (OSError, ValueError):
        return False
    return "image-label" in attributes.get("ome", attributes)


def open_labels(path: Path) -> list[Any]:
    """The levels that `create_labels` made, the finest first."""
    group = zarr.open_group(path, mode="r")
    return [group[level] for level in sorted(group, key=int)]


def create_labels(
    path: Path, picture: Picture, tile: tuple[int, ...], steps: list[int]
) -> list[zarr.Array]:
    """An empty pyramid for the labels of `picture`, each level thinned in Y and X by its step.

    No chunk lies across two tiles of the shape `tile`, at any level.
    """
    axes = [axis for axis in "TZYX" if axis in picture.axes]
    lengths = dict(zip("TZYX", (picture.n_frames, *picture.shape_zyx), strict=True))
    sizes = dict(zip("TZYX", (1.0, *picture.spacing_zyx), strict=True))
    sides = dict(zip("TZYX", (1, *tile), strict=True))
    thinnings = [{"T": 1, "Z": 1, "Y": step, "X": step} for step in steps]
    unit = {"unit": _UNIT_NAMES[picture.unit]} if picture.unit in _UNIT_NAMES else {}
    pyramid = {
        "name": "labels",
        "type": "nearest",
        "axes": [
            {"name": axis.lower()} | ({"type": "time"} if axis == "T" else {"type": "space"} | unit)
            for axis in axes
        ],
        "datasets": [
            {
                "path": str(level),
                "coordinateTransformations": [
                    {"type": "scale", "scale": [sizes[axis] * step[axis] for axis in axes]}
                ],
            }
            for level, step in enumerate(thinnings)
        ],
    }
    ome: Any = {"version": "0.5", "multiscales": [pyramid], "image-label": {}}
    group = zarr.create_group(path, zarr_format=3, attributes={"ome": ome})
    return [
        group.create_array(
            str(level),
            shape=[-(-lengths[axis] // step[axis]) for axis in axes],
            chunks=tuple(_chunk_side(axis, -(-sides[axis] // step[axis])) for axis in axes),
            dtype=np.int32,
            dimension_names=[axis.lower() for axis in axes],
        )
        for level, step in enumerate(thinnings)
    ]


def _chunk_side(axis: str, tile_side: int) -> int:
    """The largest divisor of a tile's side that a viewer loads quickly."""
    most = min(tile_side, _CHUNK_PLANES if axis == "Z" else _CHUNK_SIDE)
    side = next(side for side in range(most, 0, -1) if tile_side % side == 0)
    return side if axis == "Z" or side >= most / 4 else tile_side
