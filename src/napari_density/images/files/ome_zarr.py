"""Images in OME-Zarr and plain Zarr stores, and labels as an OME-Zarr 0.5 store."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike
from ome_zarr_models.v05.axes import Axis
from ome_zarr_models.v05.image_label import ImageLabelAttrs
from ome_zarr_models.v05.image_label_types import Label
from ome_zarr_models.v05.multiscales import Dataset, Multiscale

from napari_density.images.files import stored
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, Picture, reorder
from napari_density.model.progress import report
from napari_density.model.units import LENGTH_NAMES, canonical_unit, seconds_in

_ROLES = {"time": "T", "channel": "C"}
_RGB = ["FF0000", "00FF00", "0000FF"]
_CHUNK_SIDE, _CHUNK_PLANES = 1024, 16


class _Pixels(zarr.Array):
    """An array that names its store when a chunk turns out to be damaged."""

    def __getitem__(self, selection: Any) -> Any:
        with stored.naming_errors(self.store.root / self.path, IndexError):  # type: ignore[attr-defined]
            return super().__getitem__(selection)


def scenes(path: Path) -> list[stored.Scene]:
    found = []
    for number, name in enumerate(_list_images(path)):
        pyramids = _describe(path / name).get("multiscales", ()) if name.isdecimal() else ()
        if not any(stored.SIDE_IMAGE.fullmatch(each.get("name") or "") for each in pyramids):
            found.append(stored.Scene(number, name))
    return found or [stored.Scene(0)]


def read(path: Path, series: int) -> stored.StoredImage:
    """The finest level of an OME-Zarr image, or a plain Zarr array, left on disk."""
    path /= stored.pick_series(_list_images(path), series, path)
    with stored.naming_errors(path):
        node = zarr.open(path.resolve(), mode="r")
    if isinstance(node, zarr.Array):
        return stored.StoredImage(_guard(node), stored.UNNAMED * node.ndim)
    if "multiscales" not in _ome(node):
        raise InputError(f"{path} is a group of arrays. Name one image inside it.")
    pyramid = _ome(node)["multiscales"][0]
    if "coordinateSystems" in pyramid:
        raise InputError(f"{path} is newer than OME-Zarr 0.5. Save it as version 0.4 or 0.5.")
    finest = pyramid["datasets"][0]
    data = _guard(node[finest["path"]])
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    described = [{"name": a} if isinstance(a, str) else a for a in pyramid.get("axes", "tczyx")]
    axes, units = _axes(described), [about.get("unit") for about in described]
    scale, start = np.ones(data.ndim), np.zeros(data.ndim)
    for owner in (finest, pyramid):
        for step in owner.get("coordinateTransformations") or ():
            scale = scale * step.get("scale", 1)
            start = start * step.get("scale", 1) + step.get("translation", 0)
    sizes, origin, time_step = {}, {}, None
    for axis, size, first, unit in zip(axes, scale.tolist(), start.tolist(), units, strict=True):
        if axis in SPACE:
            origin[axis] = first, canonical_unit(unit)
            # The format demands a scale for every axis, so 1 without a unit says nothing.
            if unit or size != 1 or not units[-1]:
                sizes[axis] = size, canonical_unit(unit)
        elif axis == "T":
            time_step = size * (seconds_in(unit) or 0) or None
    channels = _ome(node).get("omero", {}).get("channels", ())
    # The format has no other way to say RGB, but any three channels get these colours.
    if data.dtype == np.uint8 and [str(c.get("color")).upper() for c in channels] == _RGB:
        axes = axes.replace("C", "S")
    labels = tuple(channel.get("label", "") for channel in channels)
    return stored.StoredImage(data, axes, sizes, labels, origin, time_step)


def _ome(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _guard(array: Any) -> zarr.Array:
    return _Pixels.from_dict(array.store_path, array.metadata.to_dict())


def _describe(path: Path) -> Any:
    """Nothing for a part that is missing or damaged. It fails again, alone, when it is read."""
    with suppress(OSError, ValueError):
        return _ome(zarr.open(path.resolve(), mode="r"))
    return {}


def _list_images(path: Path) -> list[str]:
    """The path of each image within a plate, a well or a store from bioformats2raw."""
    described = _describe(path)
    if "plate" in described:
        wells = [well["path"] for well in described["plate"]["wells"]]
        return [f"{w}/{field}".strip("/") for w in wells for field in _list_images(path / w)]
    if "well" in described:
        return [image["path"] for image in described["well"].get("images", ())]
    if "bioformats2raw.layout" in described:
        return sorted((each.name for each in path.iterdir() if each.name.isdecimal()), key=int)
    return [""]


def _axes(described: list[dict[str, str]]) -> str:
    """An axis goes by its type, or by its name where it has none. Names are free to choose."""
    names = [str(about.get("name")).upper() for about in described]
    space = [index for index, about in enumerate(described) if about.get("type") == "space"]
    if not {names[index] for index in space} <= set(SPACE):
        for index, axis in zip(reversed(space), reversed(SPACE), strict=False):
            names[index] = axis
    named = [name if name in set("TCZYX") else stored.FOREIGN for name in names]
    kinds = [axis.get("type") or name.lower() for axis, name in zip(described, names, strict=True)]
    return "".join(map(_ROLES.get, kinds, named))


def write_label_store(image: Picture, path: Path, dtype: np.dtype) -> None:
    """Lazy labels as OME-Zarr, a chunk at a time."""
    (store,) = create_labels(path, image, (_CHUNK_PLANES, _CHUNK_SIDE, _CHUNK_SIDE), [1], dtype)
    axes = image.stored_axes
    for done, place in enumerate(np.ndindex(store.cdata_shape)):
        report(done / store.nchunks)
        cuts = [slice(i * n, (i + 1) * n) for i, n in zip(place, store.chunks, strict=True)]
        block = image.data[tuple(cuts[axes.index(axis)] for axis in image.axes)]
        store[tuple(cuts)] = reorder(np.asarray(block), image.axes, axes)


def open_labels(path: Path) -> list[Any]:
    """The levels that `create_labels` made, the finest first."""
    group = zarr.open_group(path, mode="r")
    return [group[level] for level in sorted(group, key=int)]


def create_labels(
    path: Path, image: Picture, tile: tuple[int, ...], steps: list[int], dtype: DTypeLike = np.int32
) -> list[zarr.Array]:
    """An empty pyramid for the labels of `image`, each level thinned in Y and X by its step.

    No chunk lies across two tiles of the shape `tile`, at any level.
    """
    axes = image.stored_axes
    lengths = dict(zip("TZYX", (image.n_frames, *image.shape_zyx), strict=True))
    sizes = dict(zip("TZYX", (image.time_step or 1.0, *image.spacing_zyx), strict=True))
    sides = dict(zip("TZYX", (1, *tile), strict=True))
    thinnings = [{"T": 1, "Z": 1, "Y": step, "X": step} for step in steps]
    starts = image.by_axis(image.origin)
    time = Axis(name="t", type="time", unit="second" if image.time_step else None)
    unit = LENGTH_NAMES.get(image.unit or "")
    pyramid = Multiscale(
        name="labels",
        type="nearest",
        axes=[time if a == "T" else Axis(name=a.lower(), type="space", unit=unit) for a in axes],
        datasets=tuple(
            Dataset.build(
                path=str(level),
                scale=[sizes[axis] * step[axis] for axis in axes],
                translation=[starts.get(axis, 0) for axis in axes] if starts else None,
            )
            for level, step in enumerate(thinnings)
        ),
    )
    described = ImageLabelAttrs(version="0.5", multiscales=[pyramid], **{"image-label": Label()})
    ome = described.model_dump(mode="json", by_alias=True, exclude_none=True)
    group = zarr.create_group(path, zarr_format=3, attributes={"ome": ome})
    return [
        group.create_array(
            str(level),
            shape=[-(-lengths[axis] // step[axis]) for axis in axes],
            chunks=tuple(_chunk_side(axis, -(-sides[axis] // step[axis])) for axis in axes),
            dtype=dtype,
            dimension_names=[axis.lower() for axis in axes],
        )
        for level, step in enumerate(thinnings)
    ]


def _chunk_side(axis: str, tile_side: int) -> int:
    """The largest divisor of a tile's side that a viewer loads quickly."""
    most = min(tile_side, _CHUNK_PLANES if axis == "Z" else _CHUNK_SIDE)
    side = next(side for side in range(most, 0, -1) if tile_side % side == 0)
    return side if axis == "Z" or side >= most / 4 else tile_side
