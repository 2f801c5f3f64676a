"""Pictures in OME-Zarr and plain Zarr stores."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_density.io.stated import FOREIGN, UNNAMED, StatedPicture
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE
from napari_density.model.units import canonical_unit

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
