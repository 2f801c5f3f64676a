"""The role that each axis of a layer is taken to have."""

from typing import NamedTuple

import numpy as np
from napari.layers import Image, Layer, Tracks

from napari_density.layers.reader import file_header
from napari_density.model.errors import InputError
from napari_density.model.picture import MOST_LIKELY_CHANNELS, SPACE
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


class Axes(NamedTuple):
    """A letter for each axis of a layer; the samples of an RGB image are no axis."""

    letters: str
    guessed: bool
    """Whether an axis other than Y and X got its role without anything naming it."""

    def notes(self) -> tuple[str, ...]:
        roles = ", ".join(AXIS_ROLES[letter] for letter in self.letters)
        return (f"The layer does not name its axes; they were taken as {roles}.",) * self.guessed


def layer_axes(layer: Layer, given: str | None = None) -> Axes:
    """The roles as `given`, else as the layer or its file names them, else the likeliest."""
    if given is not None:
        return Axes(_checked(given.upper().removesuffix("S"), layer), guessed=False)
    named = _named(layer)
    if isinstance(layer, Image):
        lengths = layer.data.shape[: layer.ndim]
        if (header := file_header(layer)) and not any(named):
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
    return Axes(_checked("".join(named), layer), guessed=bool(further))


def spatial_axes(letters: str) -> list[int]:
    """The indices of the axes Z, Y and X, in that order."""
    return [letters.index(role) for role in SPACE if role in letters]


def _named(layer: Layer) -> list[str]:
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


def _checked(letters: str, layer: Layer) -> str:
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
