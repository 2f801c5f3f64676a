"""Leica LIF files. The tiles of a mosaic are laid out at their stage positions."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from liffile import LifFile, LifImage

from napari_density.images.files import stored
from napari_density.model.errors import InputError

_CHANNEL_AXES = "CλΛ"  # detectors, and emission and excitation wavelengths
_BLUE = "3"  # the ChannelTag of that colour
_LEAST_COVERED = 0.1  # tiles that cover less of their bounding box are separate positions


class _LifScene(NamedTuple):
    """An image of the file, at one index along any axes of position, angle or loop."""

    name: str
    image: int
    others: dict[str, int]
    corners: np.ndarray
    """The first row and column of each tile."""


def scenes(path: Path) -> list[stored.Scene]:
    with _open(path) as file:
        return [stored.Scene(number, part.name) for number, part in enumerate(_parts(file))]


def read(path: Path, series: int) -> stored.StoredImage:
    with _open(path) as file:
        part = stored.pick_series(_parts(file), series, path)
        image = file.images[part.image]
        if image.is_flim or not {"Y", "X"} <= image.sizes.keys():
            raise InputError(
                f"{part.name} in {path} is a lifetime, line or XZ scan, with no XY plane of "
                "intensities. Export an image of it from LAS X."
            )
        channels = _channels(image)
        height, width = (part.corners.max(axis=0) + _tile_shape(image)).tolist()
        return stored.stack_planes(
            path,
            {**image.sizes, "C": len(channels), "Y": height, "X": width},
            image.dtype,
            partial(_open_planes, path, part),
            sizes=stored.in_micrometres({axis: _step(image, axis) for axis in "ZYX"}),
            channel_names=tuple(_channel_name(image, index) for index in channels),
            time_step=_step(image, "T"),
        )


def _open(path: Path) -> LifFile:
    """The library keeps images by name, and would lose all but the last of several alike."""
    file = LifFile(path)
    for siblings in file.xml_element.iter("Children"):
        seen: Counter[str] = Counter()
        for each in siblings:
            seen[name := each.get("Name", "")] += 1
            each.set("Name", name if seen[name] == 1 else f"{name} {seen[name]}")
    return file


def _parts(file: LifFile) -> list[_LifScene]:
    parts = []
    for number, image in enumerate(file.images):
        corners, further = np.zeros((1, 2), int), {}
        with suppress(ValueError, KeyError, AssertionError):  # it fails again, alone, when read
            corners = _mosaic(image)
            own = _CHANNEL_AXES + "TZYXS" + "M" * (len(corners) > 1)
            further = {axis: count for axis, count in image.sizes.items() if axis[0] not in own}
        for others in stored.combinations({} if image.is_flim else further):
            name = f"{image.path} {stored.index_name(others)}".strip()
            parts.append(_LifScene(name, number, others, corners))
    return parts


def _mosaic(image: Any) -> np.ndarray:
    """Where each tile starts, or a single corner if the image is no mosaic."""
    single, steps = np.zeros((1, 2), int), [_step(image, axis) for axis in "YX"]
    scan = image.tilescan if "M" in image.sizes and all(steps) else None
    if scan is None or len(scan) != image.sizes["M"]:
        return single
    places = np.column_stack([scan["pos_y"], scan["pos_x"]])[:, :: -1 if scan.swap_xy else 1]
    places = places * np.where([scan.flip_y, scan.flip_x], -1, 1) / steps
    corners = np.rint(places - places.min(axis=0)).astype(int)
    tile = _tile_shape(image)
    covered = len(corners) * tile.prod() / (corners.max(axis=0) + tile).prod()
    distinct = len(np.unique(corners, axis=0)) == len(corners)
    return corners if distinct and covered >= _LEAST_COVERED else single


def _tile_shape(image: Any) -> np.ndarray:
    return np.array([image.sizes["Y"], image.sizes["X"]])


def _step(image: Any, axis: str) -> float | None:
    return stored.typical_step(image.coords.get(axis, ()))


def _channels(image: Any) -> list[dict[str, int]]:
    return stored.combinations({a: n for a, n in image.sizes.items() if a[0] in _CHANNEL_AXES})


def _describe_channels(image: LifImage) -> list[Any]:
    """In the order in which they are stored."""
    described = image.xml_element.iterfind("./Data/Image/ImageDescription/Channels/*")
    return sorted(described, key=lambda channel: int(channel.get("BytesInc")))


def _channel_name(image: Any, index: dict[str, int]) -> str:
    """Its dye, else the colour in which LAS X shows it, and any wavelengths."""
    bands = [f"{image.coords[a][i] * 1e9:.0f} nm" for a, i in index.items() if a in "λΛ"]
    detectors = [axis for axis in index if axis[0] == "C"]
    described = _describe_channels(image)
    if (bands and not detectors) or len(detectors) > 1 or "S" in image.sizes:
        return " ".join(bands)
    number = index.get("C", 0)
    widefield = image.xml_element.findall(
        "./Data/Image/Attachment/ATLCameraSettingDefinition//WideFieldChannelInfo"
    )
    name = described[number].findtext("ChannelProperty[Key='DyeName']/Value")
    if not name and len(widefield) == len(described):
        name = widefield[number].get("UserDefName") or widefield[number].get("FluoCubeName")
    name = name or described[number].get("LUTName", "")
    return " ".join([name.removeprefix("Leica/"), *bands])


def _map_pixels(image: LifImage) -> np.ndarray:
    """The image with the axes of its `sizes`. The library's frames assume unpadded XY planes."""
    lengths, block = dict(image.sizes), image.memory_block
    if "S" in lengths:  # rows of colours may be padded
        lengths["X"] = max(lengths["X"], block.size * lengths["X"] // image.nbytes)
    pixels = block.read_array(tuple(lengths.values()), image.dtype, out="memmap")
    is_bgr = "S" in lengths and _describe_channels(image)[0].get("ChannelTag") == _BLUE
    return pixels[*map(slice, image.shape)][..., :: -1 if is_bgr else 1]


@contextmanager
def _open_planes(path: Path, part: _LifScene) -> Iterator:
    def read_plane(index: dict[str, int], rows: slice, columns: slice) -> np.ndarray:
        index = part.others | channels[index.pop("C", 0)] | index
        start, stop = np.array([[rows.start, columns.start], [rows.stop, columns.stop]])
        pixels = np.zeros((*(stop - start), *image.shape[-1:] * ("S" in image.dims)), image.dtype)
        for number, corner in enumerate(part.corners):
            low, high = np.maximum(start, corner), np.minimum(stop, corner + _tile_shape(image))
            if (low < high).all():
                cuts = dict(zip("YX", map(slice, low - corner, high - corner), strict=True))
                place: dict[str, Any] = {"M": number, "S": slice(None), **index, **cuts}
                inside = mapped[*(place[axis] for axis in image.dims)]
                is_turned = image.dims.index("X") < image.dims.index("Y")
                pixels[*map(slice, low - start, high - start)] = inside.swapaxes(0, int(is_turned))
        return pixels

    with _open(path) as file:
        image: Any = file.images[part.image]
        channels, mapped = _channels(image), _map_pixels(image)
        yield read_plane
