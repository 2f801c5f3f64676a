"""What the axes of a layer mean: the role of each, and the size of a pixel along it."""

from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakSet

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Tracks

from napari_density.layers.place import Place
from napari_density.layers.reader import find_header
from napari_density.model.errors import InputError
from napari_density.model.picture import MOST_LIKELY_CHANNELS, SPACE
from napari_density.model.units import canonical_unit, is_length
from napari_density.points.files.columns import guess_roles, parse_heading

AXIS_ROLES = {"T": "Time", "C": "Channel", "Z": "Z", "Y": "Y", "X": "X"}
MOST_AXES = len(AXIS_ROLES)
_NAMES = {
    "T": ("t", "time", "frame", "frames", "timepoint"),
    "C": ("c", "ch", "channel", "channels"),
    "Z": ("z", "depth", "plane", "slice"),
    "Y": ("y", "row", "rows"),
    "X": ("x", "col", "column", "columns"),
}
_ROLE_OF_NAME = {name: role for role, names in _NAMES.items() for name in names}
_SIZED_HERE: WeakSet[Layer] = WeakSet()


class Axes(NamedTuple):
    """A letter for each axis of a layer; the samples of an RGB image are no axis."""

    letters: str
    guessed: bool
    """Whether an axis other than Y and X got its role without anything naming it."""

    def notes(self) -> tuple[str, ...]:
        roles = ", ".join(AXIS_ROLES[letter] for letter in self.letters)
        return (f"The layer does not name its axes; they were taken as {roles}.",) * self.guessed


def read_axes(layer: Layer, given: str | None = None) -> Axes:
    """The roles as `given`, else as the layer or its file names them, else the likeliest."""
    if given is not None:
        return Axes(_check(given.upper().removesuffix("S"), layer), guessed=False)
    named = read_roles(layer)
    if isinstance(layer, Image):
        lengths = layer.data.shape[: layer.ndim]
        if (header := find_header(layer)) and not any(named):
            named = list(header.axes[: layer.ndim].replace("S", "C"))
    else:
        lengths = (MOST_LIKELY_CHANNELS + 1,) * layer.ndim
        if isinstance(layer, Tracks):
            named[0] = "T"
    named = [role if named.count(role) == 1 else "" for role in named]
    unnamed = [axis for axis in range(layer.ndim) if not named[axis]]
    long = [axis for axis in unnamed if lengths[axis] > 1]
    # The last long axes are the plane, and axes of length 1 take whichever roles are left.
    waiting = [axis for axis in unnamed if axis not in long] + long
    for role in "XY":
        if role not in named and waiting:
            named[waiting.pop()] = role
    further = [axis for axis in waiting if axis in long]
    shortest = min(reversed(further), key=lengths.__getitem__, default=0)
    # A lone further axis is no axis of channels if it has a scale, or if the image has colours.
    lone = len(further) == 1 and (layer.scale[shortest] != 1 or getattr(layer, "rgb", False))
    if further and not lone and "C" not in named and lengths[shortest] <= MOST_LIKELY_CHANNELS:
        named[shortest] = "C"
    if len(further) == 1 and "T" not in named and _counts_frames(layer, further[0]):
        named[further[0]] = "T"
    spare = [role for role in "TCZ" if role not in named]
    waiting = [axis for axis in waiting if not named[axis]]
    if len(waiting) < len(spare) and "C" in spare:
        spare.remove("C")
    for axis, role in zip(reversed(waiting), reversed(spare), strict=False):
        named[axis] = role
    return Axes(_check("".join(named), layer), guessed=bool(further))


def find_space(letters: str) -> list[int]:
    """The indices of the axes Z, Y and X, in that order."""
    return [letters.index(role) for role in SPACE if role in letters]


def read_roles(layer: Layer) -> list[str]:
    return [
        "T" if unit.is_compatible_with("s") else _ROLE_OF_NAME.get(parse_heading(label).stem, "")
        for label, unit in zip(layer.axis_labels, layer.units, strict=True)
    ]


def _counts_frames(layer: Layer, axis: int) -> bool:
    """Whether points have whole numbers on an axis that nothing marks as a length."""
    if isinstance(layer, Image | Tracks) or not len(layer.data):
        return False
    values = layer.data[:, axis]
    if column := guess_roles(layer.features).get("frame"):
        return np.array_equal(layer.features[column], values)
    values = values[np.isfinite(values)]
    return not layer.units[axis].is_compatible_with("m") and not np.any(values % 1)


def _check(letters: str, layer: Layer) -> str:
    if layer.ndim > MOST_AXES:
        raise InputError(
            f"{layer.name} has {layer.ndim} axes, and there are roles for only five: time, "
            "channel, Z, Y and X. Take a part of it."
        )
    once = len(set(letters)) == len(letters) == layer.ndim
    if not once or not {"Y", "X"} <= set(letters) <= set(AXIS_ROLES):
        raise InputError(
            f"Give each of the {layer.ndim} axes of {layer.name} a role of its own: Y and X, and "
            f"any of T, C and Z. {letters!r} does not."
        )
    return letters


def set_pixel_size(
    viewer: ViewerModel, layer: Image, axes: str, sizes: Mapping[str, float], unit: str
) -> None:
    """Scale the layer along Z, Y and X. What lies on its pixels is scaled with it."""
    for each in [*(other for other in viewer.layers if _lies_on(other, layer)), layer]:
        scale, start, units = each.scale.copy(), each.translate.copy(), list(each.units)
        for place, axis in zip(range(-1, -each.ndim - 1, -1), reversed(axes), strict=False):
            if axis in sizes:
                factor = sizes[axis] / abs(layer.scale[place])
                scale[place] *= factor
                start[place] *= factor
                units[place] = unit
        each.units, each.scale, each.translate = units, scale, start
    _SIZED_HERE.add(layer)
    viewer.reset_view()


def show_to_scale(viewer: ViewerModel, layer: Image, axes: str) -> None:
    """Give a stack its file's voxel size, once. Labels opened for a layer sized here follow it."""
    header = find_header(layer)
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
        header = find_header(other)
        if header and header.unit:  # it has a pixel size of its own
            return False
    return not isinstance(other, Image | Labels) or _same_shape(other, layer)


def _same_shape(other: Image | Labels, layer: Image) -> bool:
    return tuple(other.level_shapes[0][-2:]) == tuple(layer.level_shapes[0][-2:])
