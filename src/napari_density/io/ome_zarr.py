"""OME-Zarr stores: pictures in, labels out."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_density.model.errors import InputError
from napari_density.model.picture import Picture
from napari_density.model.units import canonical_unit, conversion, is_length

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


def read_zarr(path: Path) -> Picture:
    """The finest level of an OME-Zarr image, or a plain Zarr array, left on disk."""
    node = zarr.open(path.resolve(), mode="r")
    if isinstance(node, zarr.Array):
        return Picture(node, "?" * node.ndim)
    attributes: Any = node.attrs.get("ome", node.attrs)
    if "bioformats2raw.layout" in attributes and "0" in node and "1" not in node:
        return read_zarr(path / "0")
    if "multiscales" not in attributes:
        raise InputError(f"{path} is a group of images, such as a plate. Name one image inside it.")
    pyramid = attributes["multiscales"][0]
    finest = pyramid["datasets"][0]
    data: Any = node[finest["path"]]
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    described = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    axes = "".join(_ROLES.get(a.get("type", ""), a["name"].upper()[0]) for a in described)
    axes = "".join(axis if axis in "TCZYX" else "?" for axis in axes)

    scale = np.ones(data.ndim)
    for owner in (finest, pyramid):
        for transform in owner.get("coordinateTransformations", ()):
            scale *= transform.get("scale", 1)
    spatial = [index for index, axis in enumerate(axes) if axis in "ZYX"]
    units = [canonical_unit(described[index].get("unit")) for index in spatial]
    unit = units[-1] if units else None
    spacing = tuple(
        float(scale[index]) * (conversion(own, unit) if is_length(own) and is_length(unit) else 1)
        for index, own in zip(spatial, units, strict=True)
    )
    channels = attributes.get("omero", {}).get("channels", ())
    if [str(channel.get("color")).upper() for channel in channels] == _RGB:
        axes = axes.replace("C", "S")  # the format has no other way to say RGB
    return Picture(data, axes, spacing, unit, tuple(c.get("label", "") for c in channels))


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
