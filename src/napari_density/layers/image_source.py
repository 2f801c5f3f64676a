"""An Image layer as an image to segment, and labels back onto it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Self

import dask.array as da
import numpy as np
import pandas as pd
from napari.layers import Image, Layer
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike

from napari_density.images.segment import estimate_settings, segment
from napari_density.layers.appearance import MADE_HERE, LayerData, make_labels
from napari_density.layers.axes import find_space, read_axes
from napari_density.layers.place import Place, transform
from napari_density.layers.reader import SERIES, find_header, find_value_table
from napari_density.layers.source import Marked, Source
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import SPACE, Picture, as_picture
from napari_density.model.results import format_count
from napari_density.model.settings import Task
from napari_density.model.units import format_length, seconds_in

_LARGEST_EAGER_MASK = 2**26


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageSource(Source):
    """One level of an Image layer, with any further layers as its channels."""

    task: ClassVar[Task] = "segment"
    call = staticmethod(segment)
    estimate = staticmethod(estimate_settings)
    image: Picture
    shape: tuple[int, ...]
    """The lengths of the layer's axes at this level."""
    fits_in_memory: bool
    """Whether the pixels are in memory, and lazy only so that making a source stays quick."""
    sized_by_file: bool

    @classmethod
    def of(
        cls,
        layer: Image,
        *,
        axes: str | None = None,
        level: int = 0,
        channels: Sequence[Image] = (),
        region: Layer | None = None,
    ) -> Self:
        roles, data = read_axes(layer, axes), _read_values(layer, level)
        shape, letters = tuple(data.shape[: layer.ndim]), roles.letters + "S" * layer.rgb
        factors = np.asarray(layer.downsample_factors[level], float)
        place = Place.of(layer).grid((factors - 1) / 2, factors)
        spatial = [axis for axis, role in enumerate(roles.letters) if role in SPACE]
        header = find_header(layer)
        sized, from_file = read_sizes(layer, letters)
        spacing, unit = np.array(sized.spacing) * factors[spatial], sized.unit
        names = header.channel_names if header else (layer.name,)
        own_sizes = from_file or (unit is None and np.all(spacing == 1))
        conflicting = header and header.unit and not unit
        whole = header and layer.source.path and not (level or channels or conflicting)
        is_renamed = header.axes != letters if header else axes and layer.source.path
        reading: dict[str, Any] = {"axes": letters} if is_renamed else {}
        if not own_sizes:
            reading |= {"spacing": tuple(spacing.tolist()), "unit": unit}
        if channels:
            parts = [data, *(_read_channel(other, layer, level, letters) for other in channels)]
            data = da.stack([_lazy(part) for part in parts])
            letters, names = "C" + letters, tuple(each.name for each in (layer, *channels))
        image = replace(sized, data=data, axes=letters, spacing=tuple(spacing), channel_names=names)
        return cls(
            name=layer.name,
            place=place,
            axes=roles,
            region=None if region is None else Marked.of(region),
            unit=unit,
            pixel_length=spacing[-1],
            path=Path(layer.source.path) if whole and SERIES not in layer.metadata else None,
            reading=reading,
            image=as_picture(image),
            shape=shape,
            fits_in_memory={type(_get_level(e, level)) for e in (layer, *channels)} == {np.ndarray},
            sized_by_file=from_file,
        )

    def arguments(self) -> tuple[Picture, dict[str, Any]]:
        image = self.image
        if self.fits_in_memory:
            image = replace(image, data=np.asarray(image.data))
        if self.region is None:
            return image, {}
        if (mask := self.labels_of(self.region)) is None:
            lazy = prod(image.shape_zyx) > _LARGEST_EAGER_MASK
            mask = self.region.mask(self.place, find_space(self.axes.letters), self.shape, lazy)
        return image, {"mask": mask}

    def labels_of(self, marked: Marked) -> Any:
        """A Labels layer's data with the axes of our labels, or None if it is on other pixels."""
        letters = self.axes.letters
        for count in (len(letters), len(letters) - letters.startswith("C")):
            if marked.is_on(self.place.last(count), self.shape[-count:]):
                kept = tuple(0 if role == "C" else slice(None) for role in letters[-count:])
                return marked.labels[kept] if "C" in letters[-count:] else marked.labels
        return None

    def layers(self, result: ImageResult) -> list[LayerData]:
        name = f"{self.name} {result.noun}s"
        if isinstance(result.labels, np.ndarray):
            # A copy, so that painting leaves the result true to its table.
            data, place = self.placed(result.labels.copy())
        else:
            levels = [self.placed(level) for level in result.pyramid or [result.labels]]
            data, place = [level for level, _ in levels], levels[0][1]
            data = data if len(data) > 1 else data[0]
        return [make_labels(data, name, place, result)]

    def placed(self, array: Any, offset: ArrayLike = 0) -> tuple[Any, Place]:
        """An array with the axes of our labels, starting at `offset`, made to sit on the layer."""
        start = np.broadcast_to(offset, array.ndim)
        axis = self.axes.letters.find("C")
        if axis < 0:
            return array, self.place.grid(start)
        place = self.place.grid(np.insert(start, axis, 0))
        if axis == 0:
            return array, place.last(array.ndim)
        # napari lines axes up from the last, so an inner channel axis has to stay.
        shape = (*array.shape[:axis], self.shape[axis], *array.shape[axis:])
        if isinstance(array, np.ndarray):
            return as_strided(array, shape, np.insert(array.strides, axis, 0)), place
        return np.broadcast_to(np.expand_dims(array, axis), shape), place

    def labels_in(self, data: np.ndarray) -> np.ndarray:
        """The labels that a layer from `layers` holds, with the axes of a result's."""
        axis = self.axes.letters.find("C")
        return data[(slice(None),) * axis + (0,)] if axis > 0 else data

    def locate(self, table: pd.DataFrame) -> tuple[np.ndarray, Place]:
        """Where the rows of a table lie in the data of our labels, and where those are."""
        _, place = self.placed(np.broadcast_to(0, self.image.label_shape))
        sizes = dict(zip(SPACE, self.image.spacing_zyx, strict=True))
        roles = self.axes.letters[-place.ndim :]
        names = ["frame" if role == "T" else f"centroid_{role.lower()}" for role in roles]
        rows = table.reindex(columns=names, fill_value=0).to_numpy(float)
        return rows / [sizes.get(role, 1) for role in roles], place

    def position(self, row: Mapping[str, Any]) -> np.ndarray:
        known = self.locate(pd.DataFrame([{"frame": np.nan, **row, "centroid_c": np.nan}]))[0]
        return np.r_[[np.nan] * (self.place.ndim - known.size), known[0]]

    def units(self) -> dict[str, str]:
        unscaled = set(self.image.spacing_zyx) == {1}
        return {"length": self.unit or ("px" if unscaled else "units"), "count": "pixels"}

    def describe(self) -> str:
        image = self.image
        long = [axis for axis, length in enumerate(image.shape_zyx) if axis or length > 1]
        parts = [" × ".join(str(image.shape_zyx[axis]) for axis in long) + " px"]
        sizes = [image.spacing_zyx[axis] for axis in long]
        if self.unit or set(sizes) != {1}:
            distinct = sizes[:1] if len(set(sizes)) == 1 else sizes
            size = " × ".join(format_length(size, None) for size in distinct)
            parts[0] += f" of {size} {self.unit or 'units'}"
            parts[0] += " (from the file)" * self.sized_by_file
        if image.n_frames > 1:
            parts.append(format_count(image.n_frames, "frame"))
        if image.n_channels > 1:
            parts.append("RGB" if "S" in image.axes else format_count(image.n_channels, "channel"))
        return ", ".join(parts)


def read_sizes(layer: Image, letters: str) -> tuple[Picture, bool]:
    """The finest level with its pixel size, origin and time step, and whether its file gave them.

    The layer's own win, since the user may have corrected them. A z step may be NaN.
    """
    place, header = Place.of(layer), find_header(layer)
    spatial = [axis for axis, role in enumerate(letters) if role in SPACE]
    spacing, unit = place.sizes(spatial)
    start = transform(place.to_world((layer.units[spatial[-1]],) * layer.ndim), [0] * layer.ndim)
    time = letters.find("T")
    seconds = seconds_in(layer.units[time]) if time >= 0 else None
    origin = tuple(start[spatial].tolist()) if start[spatial].any() else None
    own = Picture(_get_level(layer, 0), letters, tuple(spacing), unit, (), origin)
    own = replace(own, time_step=seconds and seconds * float(layer.scale[time]))
    if header is None:
        return own, False
    stored = as_picture(header, letters, complete=False)
    own = replace(own, time_step=own.time_step or stored.time_step)
    lengths = np.array([layer.level_shapes[0][axis] for axis in spatial])
    same = np.isclose(spacing, stored.spacing or (), 1e-6, 0)
    as_stored = unit in (None, stored.unit) and same[lengths > 1].all()
    if stored.unit and (as_stored or (unit is None and np.all(spacing == 1))):
        origin = (as_stored and origin) or stored.origin
        return replace(stored, data=own.data, origin=origin, time_step=own.time_step), True
    return own, False


def can_be_channel(other: Layer, layer: Image) -> bool:
    """Whether two layers can be channels of one image: grey, and on the same pixels."""
    if not isinstance(other, Image) or other is layer or other.rgb or layer.rgb:
        return False
    return np.array_equal(other.level_shapes, layer.level_shapes) and np.allclose(
        Place.of(other).to_world(layer.units), Place.of(layer).to_world(), atol=0
    )


def find_split_channels(layers: Sequence[Layer], layer: Layer | None) -> list[Image]:
    """The grey layers on the same pixels that are of the same file, or like `layer` of none."""
    if not isinstance(layer, Image):
        return []
    return [
        other
        for other in layers
        if can_be_channel(other, layer) and MADE_HERE not in other.metadata
        if other.source.path == layer.source.path
    ]


def _get_level(layer: Image, level: int) -> Any:
    count = len(layer.level_shapes)
    if not 0 <= level < count:
        raise InputError(f"{layer.name} has the levels 0 to {count - 1}, not {level}.")
    data = layer.data[level] if layer.multiscale else layer.data
    return data.data if hasattr(data, "dims") else data  # xarray indexes by rules of its own


def _read_channel(other: Image, layer: Image, level: int, letters: str) -> Any:
    if "C" in letters or not can_be_channel(other, layer):
        raise InputError(
            f"{other.name} cannot be a channel of {layer.name}. Both must be grey images of one "
            "shape and place, with no channel axis of their own."
        )
    return _read_values(other, level)


def _read_values(layer: Image, level: int) -> Any:
    """The pixels as `read_image` gives them, which napari's reader may not."""
    data, values = _get_level(layer, level), find_value_table(layer)
    return data if values is None else _lazy(data).map_blocks(values.take, dtype=values.dtype)


def _lazy(data: Any) -> da.Array:
    return data if isinstance(data, da.Array) else da.from_array(data, name=False)
