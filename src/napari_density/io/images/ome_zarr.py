"""Images in OME-Zarr and plain Zarr stores."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from ome_zarr_models.common.coordinate_transformations import VectorScale, VectorTranslation
from ome_zarr_models.v05.axes import Axis
from ome_zarr_models.v05.multiscales import ValidTransform
from pydantic import TypeAdapter

from napari_density.io.images.stored import FOREIGN, UNNAMED, Scene, StoredImage, numbered
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE
from napari_density.model.units import canonical_unit, seconds_in

_ROLES = {"time": "T", "channel": "C"}
_RGB = ["FF0000", "00FF00", "0000FF"]
_TRANSFORMS: TypeAdapter[ValidTransform | None] = TypeAdapter(ValidTransform | None)


def scenes(path: Path) -> list[Scene]:
    return numbered(_images_in(zarr.open(path.resolve(), mode="r")))


def read(path: Path, series: int) -> StoredImage:
    """The finest level of an OME-Zarr image, or a plain Zarr array, left on disk."""
    names = _images_in(zarr.open(path.resolve(), mode="r"))
    if series >= len(names):
        raise InputError(f"{path} holds {len(names)} images, counted from 0.")
    node = zarr.open(path.resolve() / names[series], mode="r")
    if isinstance(node, zarr.Array):
        return StoredImage(node, UNNAMED * node.ndim)
    if "multiscales" not in _ome(node):
        raise InputError(f"{path} is a group of arrays. Name one image inside it.")
    pyramid = _ome(node)["multiscales"][0]
    if "coordinateSystems" in pyramid:
        raise InputError(f"{path} is newer than OME-Zarr 0.5. Save it as version 0.4 or 0.5.")
    finest = pyramid["datasets"][0]
    data: Any = node[finest["path"]]
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    described = [
        Axis(name=axis) if isinstance(axis, str) else Axis(**axis)
        for axis in pyramid.get("axes", "tczyx")
    ]
    axes = _axes(described)
    scale, start = np.ones(data.ndim), np.zeros(data.ndim)
    for owner in (finest, pyramid):
        for step in (
            _TRANSFORMS.validate_python(owner.get("coordinateTransformations") or None) or ()
        ):
            if isinstance(step, VectorScale):
                scale, start = scale * step.scale, start * step.scale
            elif isinstance(step, VectorTranslation):
                start += step.translation
    sizes, origin, time_step = {}, {}, None
    for axis, size, first, about in zip(
        axes, scale.tolist(), start.tolist(), described, strict=True
    ):
        if axis in SPACE:
            origin[axis] = first, canonical_unit(about.unit)
            # The format demands a scale for every axis, so 1 without a unit says nothing.
            if about.unit or size != 1 or not described[-1].unit:
                sizes[axis] = size, canonical_unit(about.unit)
        elif axis == "T":
            time_step = size * (seconds_in(about.unit) or 0) or None
    channels = _ome(node).get("omero", {}).get("channels", ())
    # The format has no other way to say RGB, but any three channels get these colours.
    if data.dtype == np.uint8 and [str(c.get("color")).upper() for c in channels] == _RGB:
        axes = axes.replace("C", "S")
    labels = tuple(channel.get("label", "") for channel in channels)
    return StoredImage(data, axes, sizes, labels, origin, time_step)


def _ome(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _images_in(node: Any) -> list[str]:
    """The path of each image within a plate, a well or a store from bioformats2raw."""
    described = _ome(node)
    if "plate" in described:
        wells = [well["path"] for well in described["plate"]["wells"]]
        return [f"{well}/{field}" for well in wells for field in _images_in(node[well])]
    if "well" in described:
        return [image["path"] for image in described["well"]["images"]]
    if "bioformats2raw.layout" in described:
        return sorted(filter(str.isdecimal, node.group_keys()), key=int)
    return [""]


def _axes(described: list[Axis]) -> str:
    """An axis goes by its type, or by its name where it has none. Names are free to choose."""
    names = [str(about.name).upper() for about in described]
    space = [index for index, about in enumerate(described) if about.type == "space"]
    if not {names[index] for index in space} <= set(SPACE):
        for index, axis in zip(reversed(space), reversed(SPACE), strict=False):
            names[index] = axis
    return "".join(
        _ROLES.get(about.type or name.lower(), name if name in set("TCZYX") else FOREIGN)
        for about, name in zip(described, names, strict=True)
    )
