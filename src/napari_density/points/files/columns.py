"""What a table's columns mean: the role and unit in a name, and what its program leaves unsaid."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.errors import InputError
from napari_density.model.units import canonical_unit, is_length, seconds_in

PIXELS = "px"
"""Stands for a unit that is stated to be pixels, as against one that is not stated."""
PLANES = "planes"
"""Stands for a z that counts the planes of a stack."""
CAMERA_UNITS = {"x": PIXELS, "y": PIXELS, "z": "nm"}
"""How Picasso and DECODE store a position."""

# Corrected for drift (c) and warped onto the other channels (w) beats raw; m is the centre of mass.
# A place on the slide (global) beats one within a field of view.
_AXIS_NAMES = (
    *("global{}", "{}global", "{}wc", "{}c", "{}driftcorrected", "{}corrected", "corrected{}"),
    *("{}", "{}m"),
)
_PLANE_COLUMNS = ("zslice", "zindex", "zplane")  # QuPath has used the first two
# Each role's names, best first, in lower case and without separators.
_NAMES = {
    **{axis: tuple(name.format(axis) for name in _AXIS_NAMES) for axis in "xy"},
    "z": (*(name.format("z") for name in _AXIS_NAMES), *_PLANE_COLUMNS),
    "frame": (
        *("frame", "frames", "framenumber", "frameno", "framenr", "framenum", "frameindex"),
        *("frameidx", "frameix", "frameid", "firstframe", "imagenumber", "timepoint", "timeindex"),
        *("t", "time", "tim"),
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
_Names = dict[str, str]
"""The name of each column that states no unit, by its stem."""


class Heading(NamedTuple):
    """A column's name taken apart."""

    stem: str
    unit: str | None
    """A length, `PIXELS`, `PLANES`, a time, or None."""


@dataclass(frozen=True, eq=False)
class RawTable:
    """A file's columns, and what is known of them apart from their names."""

    rows: pd.DataFrame
    units: dict[str, str] = field(default_factory=dict)
    """The unit of a column whose name has none, by the stem of that name."""
    pixel_nanometres: tuple[float, float] | None = None
    """The size of a camera pixel along x and y."""
    roles: dict[str, str | None] = field(default_factory=dict)
    """The column of a role, or None for none, where the names would mislead."""
    rejected: np.ndarray | None = None
    """The rows that the program marks as failed fits."""
    verbatim: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The file's own text for the columns that were read as numbers."""

    def unit_of(self, name: str | None) -> str | None:
        heading = parse_heading(name)
        return heading.unit or self.units.get(heading.stem)

    def guessed_roles(self) -> dict[str, str]:
        return {role: name for role, name in (guess_roles(self.rows) | self.roles).items() if name}


def name_all_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """A frame whose columns all have distinct text names, a named index being one of them."""
    levels = [name for name in rows.index.names if name is not None and name not in rows]
    rows = (rows.reset_index(levels) if levels else rows).rename(columns=str)
    if len(twice := rows.columns[rows.columns.duplicated()]):
        raise InputError(f"Two columns are named {twice[0]!r}. Rename one.")
    return rows.reset_index(drop=True)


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
    fitting = {role: _find_fitting(headings, role) for role in _NAMES}
    roles = {role: names[0] for role, names in fitting.items() if names}
    # A raw x must not be paired with a corrected y, nor one in pixels with one in nm.
    ys = {_kind(headings[name], "y"): name for name in reversed(fitting["y"])}
    if x := next((name for name in fitting["x"] if _kind(headings[name], "x") in ys), None):
        y = ys[_kind(headings[x], "x")]
        # R calls its row index X, so letter case decides between that and an x.
        twin = y.translate(str.maketrans("yY", "xX"))
        roles |= {"x": twin if twin in fitting["x"] else x, "y": y}
    # napari numbers its axes, and they hold the layer's own coordinates whatever its features are.
    axes = find_numbered_axes(headings)
    if len(axes) > 1 and (axes[0].lower().startswith("axis") or not {"x", "y"} <= roles.keys()):
        roles.pop("z", None)
        roles |= dict(zip(("x", "y", "z", "frame"), reversed(axes), strict=False))
    return roles


def _find_fitting(headings: dict[str, Heading], role: str) -> list[str]:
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


def find_numbered_axes(names: Iterable[str]) -> list[str]:
    """The columns axis-0, axis-1 and so on, in that order."""
    numbered = {int(match[1]): n for n in names if (match := _NUMBERED_AXIS.fullmatch(n.strip()))}
    return [numbered[number] for number in sorted(numbered)]


def apply_conventions(raw: RawTable) -> RawTable:
    """The table with all that follows from the program that wrote it.

    A program is known by its columns, so that its table reads alike from any kind of file.
    """
    names = {heading.stem: name for name in raw.rows if not (heading := parse_heading(name)).unit}
    for telltales, conventions in _PROGRAMS:
        if telltales <= names.keys():
            known = conventions(raw, names)
            return replace(known, units=known.units | raw.units)
    return raw


def _picasso(raw: RawTable, names: _Names) -> RawTable:
    return replace(raw, units=CAMERA_UNITS | {"lpx": PIXELS})


def _n_storm(raw: RawTable, names: _Names) -> RawTable:
    places = [axis + kind for axis in "xyz" for kind in ("", "c", "w", "wc")]
    channels = raw.rows[names["channelname"]]
    rejects = [name for name in channels.unique() if parse_heading(name).stem == "zrejected"]
    rejected = channels.isin(rejects).to_numpy()
    return replace(raw, units=dict.fromkeys(places, "nm"), rejected=rejected)


def _vutara(raw: RawTable, names: _Names) -> RawTable:
    """Its `frame` starts afresh in each cycle and z step, and a particle is one localisation."""
    rejected = raw.rows[names["valid"]].isin([0]).to_numpy() if "valid" in names else None
    roles = {"frame": names["imageid"], "track": None}
    return replace(raw, units=dict.fromkeys("xyz", "nm"), roles=roles, rejected=rejected)


def _imaris(raw: RawTable, names: _Names) -> RawTable:
    units = {known_unit(str(unit)) for unit in raw.rows[names["unit"]].dropna().unique()}
    unit = units.pop() if len(units) == 1 else None
    return replace(raw, units={f"position{axis}": unit for axis in "xyz"}) if unit else raw


def _transcripts(raw: RawTable, names: _Names) -> RawTable:
    """MERSCOPE and CosMx number the planes of their stacks."""
    return replace(raw, units=dict.fromkeys(["z", "globalz"], PLANES))


def _minflux(raw: RawTable, names: _Names) -> RawTable:
    """The instrument writes metres, in which no field of view reaches 1/100. Viewers write nm."""
    places = {name: stem for stem, name in names.items() if re.fullmatch("(loc)?[xyz]", stem)}
    largest = raw.rows[list(places)].select_dtypes("number").abs().max().max()
    metres = dict.fromkeys(places.values(), "m") if largest < 0.01 else {}
    return replace(raw, units={"tim": "s"} | metres)


_PROGRAMS = [
    ({"tid", "tim"}, _minflux),
    ({"lpx", "lpy"}, _picasso),
    ({"channelname", "xc", "yc"}, _n_storm),
    ({"imageid", "zstep", "frame"}, _vutara),
    ({"positionx", "positiony", "unit"}, _imaris),
    ({"fov", "barcodeid", "globalz"}, _transcripts),
    ({"fov", "target", "cellid"}, _transcripts),
]
