"""Giving an Image layer its pixel size, so that the viewer draws and measures it to scale."""

from collections.abc import Mapping
from weakref import WeakSet

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_density.layers.place import Place
from napari_density.layers.reader import file_header
from napari_density.model.picture import SPACE
from napari_density.model.units import canonical_unit, is_length

_SIZED_HERE: WeakSet[Layer] = WeakSet()


def set_pixel_size(
    viewer: ViewerModel, layer: Image, axes: str, sizes: Mapping[str, float], unit: str
) -> None:
    """Scale the layer along Z, Y and X. What lies on its pixels is scaled with it."""
    for each in [*(other for other in viewer.layers if _lies_on(other, layer)), layer]:
        scale, start, units = each.scale.copy(), each.translate.copy(), list(each.units)
        for place, axis in zip(range(-1, -each.ndim - 1, -1), reversed(axes), strict=False):
            if axis in sizes:
                factor = sizes[axis] / abs(layer.scale[place])
                scale[place], start[place], units[place] = (
                    scale[place] * factor,
                    start[place] * factor,
                    unit,
                )
        each.units, each.scale, each.translate = units, scale, start
    _SIZED_HERE.add(layer)
    viewer.reset_view()


def show_to_scale(viewer: ViewerModel, layer: Image, axes: str) -> None:
    """Give a stack its file's voxel size, once. Labels opened for a layer sized here follow it."""
    header = file_header(layer)
    if header and layer not in _SIZED_HERE and header.axes.removesuffix("S") == axes:
        is_stack = header.shape_zyx[0] > 1 and not np.isnan(header.spacing_zyx[0])
        if is_stack and header.unit and is_length(header.unit) and is_in_pixels(layer):
            sizes = dict(zip(SPACE, header.spacing_zyx, strict=True))
            set_pixel_size(viewer, layer, axes, sizes, header.unit)
    for other in viewer.layers if layer in _SIZED_HERE else ():
        fits = isinstance(other, Labels) and other.ndim <= layer.ndim and _same_shape(other, layer)
        if fits and is_in_pixels(other):
            other.units, other.scale = layer.units[-other.ndim :], layer.scale[-other.ndim :]


def is_in_pixels(layer: Layer) -> bool:
    """Whether nothing has given the layer a pixel size."""
    steps = np.linalg.norm(Place.of(layer).to_world()[:-1, :-1], axis=0)
    return not any(map(canonical_unit, layer.units)) and np.allclose(steps, 1)


def _lies_on(other: Layer, layer: Image) -> bool:
    shared = slice(-min(other.ndim, layer.ndim), None)
    alike = np.allclose(other.scale[shared], layer.scale[shared])
    if other is layer or not alike or other.units[shared] != layer.units[shared]:
        return False
    if isinstance(other, Image) and other.source.path != layer.source.path:
        header = file_header(other)
        if header and header.unit:  # it has a pixel size of its own
            return False
    return not isinstance(other, Image | Labels) or _same_shape(other, layer)


def _same_shape(other: Image | Labels, layer: Image) -> bool:
    return tuple(other.level_shapes[0][-2:]) == tuple(layer.level_shapes[0][-2:])
