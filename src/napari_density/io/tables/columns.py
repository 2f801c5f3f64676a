"""What a column's name says: its role and its unit."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from napari_density.model.units import canonical_unit, is_length, seconds_in

PIXELS = "px"
"""Stands for a unit that is stated to be pixels, as against one that is not stated."""
PLANES = "planes"
"""Stands for a z that counts the planes of a stack."""

# Corrected for drift (c) and warped onto the other channels (w) beats raw; m is the centre of mass.
_AXIS_NAMES = ("{}wc", "{}c", "{}driftcorrected", "{}corrected", "corrected{}", "{}", "{}m")
_PLANE_COLUMNS = ("zslice", "zindex", "zplane")  # QuPath has used the first two
# Each role's names, best first, in lower case and without separators.
_NAMES = {
    **{axis: tuple(name.format(axis) for name in _AXIS_NAMES) for axis in "xy"},
    "z": (*(name.format("z") for name in _AXIS_NAMES), *_PLANE_COLUMNS),
    "frame": (
        *("frame", "frames", "framenumber", "frameno", "framenr", "framenum", "frameindex"),
        *("frameidx", "frameix", "frameid", "firstframe", "imagenumber", "timepoint", "timeindex"),
        *("t", "time"),
    ),
    "track": (
        *("trackid", "track", "tracknumber", "trackno", "trackn", "trackindex", "trajectory"),
        *("trajectoryid", "trajid", "traj", "particle", "particleid", "tid"),
    ),
    "channel": ("channel", "channelname", "channelid", "channelindex", "ch", "probe"),
    "precision": (
        *("uncertaintyxy", "uncertainty", "precision", "localizationprecision", "locprec"),
        *("localisationprecision", "xprecision", "precisionx", "lpx", "xerr", "errorx"),
        *("laterallocalizationaccuracy", "xlocerror", "xsig", "position00uncertainty"),
    ),
}
_POSITION = r"(?:position|pos|coordinates?|coords?|centroid|center|centre|location|loc|spot)*"
_PIXEL_NAMES = {"px", "pix", "pixel", "pixels", "voxel", "voxels"}
_PLANE_NAMES = {"slice", "slices", "plane", "planes"}
_NO_SUFFIX = {"m", "min", "h", "d", "day", "voxel", "voxels", *_PLANE_NAMES}  # XM, x_min, Z Slice
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]\s*$")
_SUFFIX = re.compile(r"(?:[\s_/.,-]+(?:in[\s_])?|(?<=^[xyz])|(?<=locprec))([^\W\d_]+)$")
_NUMBERED_AXIS = re.compile(r"(?:axis|centroid)[-_ ](\d+)", re.IGNORECASE)


class Heading(NamedTuple):
    """A column's name taken apart."""

    stem: str
    unit: str | None
    """A length, `PIXELS`, `PLANES`, a time, or None."""


def parse_heading(name: object) -> Heading:
    """Split "Position X [nm]", "x_um" or "xnm" into stem and unit."""
    text, unit = str(name).strip().lower(), None
    if bracketed := _BRACKETED.search(text):
        text, unit = text[: bracketed.start()], known_unit(bracketed[1])
    elif (suffix := _SUFFIX.search(text)) and suffix[1] not in _NO_SUFFIX:
        unit = known_unit(suffix[1])
        text = text[: suffix.start()] if unit else text
    stem = re.sub(r"[\W_]+", "", text)
    return Heading(stem, unit or (PLANES if stem in _PLANE_COLUMNS else None))


def known_unit(text: str) -> str | None:
    """The unit that a word such as "microns" or "(sec)" names, as in `Heading.unit`."""
    text = text.strip("()[] ").lower()
    if text in _PIXEL_NAMES:
        return PIXELS
    if text in _PLANE_NAMES:
        return PLANES
    if seconds_in(text):
        return text
    return unit if is_length(unit := canonical_unit(text)) else None


def guess_roles(names: Iterable[object]) -> dict[str, str]:
    """The column that best fits each role (x, y, z, frame, track, channel, precision), if any."""
    headings = {str(name): parse_heading(name) for name in names}
    fitting = {role: _fitting(headings, role) for role in _NAMES}
    roles = {role: names[0] for role, names in fitting.items() if names}
    # A raw x must not be paired with a corrected y, nor one in pixels with one in nm.
    ys = {_kind(headings[name], "y"): name for name in reversed(fitting["y"])}
    if x := next((name for name in fitting["x"] if _kind(headings[name], "x") in ys), None):
        roles |= {"x": x, "y": ys[_kind(headings[x], "x")]}
    # napari numbers its axes, and they hold the layer's own coordinates whatever its features are.
    axes = numbered_axes(headings)
    if len(axes) > 1 and (axes[0].lower().startswith("axis") or "x" not in roles):
        roles.pop("z", None)
        roles |= dict(zip(("x", "y", "z", "frame"), reversed(axes), strict=False))
    return roles


def _fitting(headings: dict[str, Heading], role: str) -> list[str]:
    """The columns that could have a role, best first."""
    known = _NAMES[role]
    pattern = re.compile(f"{_POSITION}({'|'.join(known)}){_POSITION}")
    ranks = {
        name: (not is_length(heading.unit), known.index(match[1]), len(heading.stem))
        for name, heading in headings.items()
        if (match := pattern.fullmatch(heading.stem))
        and (role == "frame" or not seconds_in(heading.unit))
    }
    return sorted(ranks, key=ranks.__getitem__)


def _kind(heading: Heading, axis: str) -> Heading:
    """All that a coordinate's name says but its axis."""
    return heading._replace(stem=heading.stem.replace(axis, "*"))


def numbered_axes(names: Iterable[str]) -> list[str]:
    """The columns axis-0, axis-1 and so on, in that order."""
    numbered = {int(match[1]): n for n in names if (match := _NUMBERED_AXIS.fullmatch(n.strip()))}
    return [numbered[number] for number in sorted(numbered)]
