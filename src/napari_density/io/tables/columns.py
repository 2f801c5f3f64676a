"""What a column's name says: its role and its unit."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from napari_density.model.units import canonical_unit, is_length

PIXELS = "px"
"""Stands for a unit that is stated to be pixels, as against one that is not stated."""
SECONDS_IN = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "min": 60.0}

# Each role's names, best first, in lower case and without separators.
_NAMES = {
    **{axis: (f"{axis}wc", f"{axis}c", axis, f"{axis}m") for axis in "xyz"},
    "frame": (
        *("frame", "frames", "framenumber", "frameno", "framenr", "framenum", "frameindex"),
        *("frameidx", "frameix", "frameid", "firstframe", "imagenumber", "timepoint", "t", "time"),
    ),
    "track": (
        *("trackid", "track", "tracknumber", "trackno", "trackn", "trackindex", "trajectory"),
        *("trajectoryid", "trajid", "traj", "particle", "particleid", "tid"),
    ),
    "channel": ("channel", "channelname", "channelid", "channelindex", "ch", "probe"),
    "precision": (
        *("uncertaintyxy", "uncertainty", "precision", "localizationprecision", "locprec"),
        *("localisationprecision", "xprecision", "precisionx", "lpx", "xerr", "errorx"),
        "laterallocalizationaccuracy",
    ),
}
_POSITION = r"(?:position|pos|coordinates?|coords?|centroid|center|centre|location|loc|spot)*"
_PIXEL_NAMES = {"px", "pix", "pixel", "pixels"}
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]\s*$")
_SUFFIX = re.compile(r"(?:[\s_/.,-]+(?:in[\s_])?|(?<=^[xyz])|(?<=locprec))([^\W\d_]+)$")
_NUMBERED_AXIS = re.compile(r"(?:axis|centroid)[-_ ](\d+)", re.IGNORECASE)


class Heading(NamedTuple):
    """A column's name taken apart."""

    stem: str
    unit: str | None
    """A length, `PIXELS`, a key of `SECONDS_IN`, or None."""


def parse_heading(name: object) -> Heading:
    """Split "Position X [nm]", "x_um" or "xnm" into stem and unit."""
    text, unit = str(name).strip().lower(), None
    if bracketed := _BRACKETED.search(text):
        text, unit = text[: bracketed.start()], _known_unit(bracketed[1])
    elif (suffix := _SUFFIX.search(text)) and suffix[1] not in ("m", "min"):  # XM, x_min
        unit = _known_unit(suffix[1])
        text = text[: suffix.start()] if unit else text
    return Heading(re.sub(r"[\W_]+", "", text), unit)


def _known_unit(text: str) -> str | None:
    text = text.strip()
    if text in _PIXEL_NAMES:
        return PIXELS
    if text in SECONDS_IN:
        return text
    return unit if is_length(unit := canonical_unit(text)) else None


def guess_roles(names: Iterable[object]) -> dict[str, str]:
    """The column that best fits each role (x, y, z, frame, track, channel, precision), if any."""
    headings = {str(name): parse_heading(name) for name in names}
    roles = {}
    for role, known in _NAMES.items():
        pattern = re.compile(f"{_POSITION}({'|'.join(known)}){_POSITION}")
        fitting = [
            (not is_length(heading.unit), known.index(match[1]), len(heading.stem), place, name)
            for place, (name, heading) in enumerate(headings.items())
            if (match := pattern.fullmatch(heading.stem))
        ]
        if fitting:
            roles[role] = min(fitting)[-1]
    # napari numbers its axes, and they hold the layer's own coordinates whatever its features are.
    axes = numbered_axes(headings)
    if len(axes) > 1 and (axes[0].lower().startswith("axis") or "x" not in roles):
        roles.pop("z", None)
        roles |= dict(zip(("x", "y", "z", "frame"), reversed(axes), strict=False))
    return roles


def numbered_axes(names: Iterable[str]) -> list[str]:
    """The columns axis-0, axis-1 and so on, in that order."""
    numbered = {int(match[1]): n for n in names if (match := _NUMBERED_AXIS.fullmatch(n.strip()))}
    return [numbered[number] for number in sorted(numbered)]
