"""What programs leave unsaid in their tables.

A program is known by its columns, so that its table reads alike from any kind of file.
"""

from dataclasses import replace

from napari_density.io.tables.columns import PIXELS, known_unit, parse_heading
from napari_density.io.tables.raw import RawTable

CAMERA_UNITS = {"x": PIXELS, "y": PIXELS, "z": "nm"}
"""How Picasso and DECODE store a position."""
_Names = dict[str, str]
"""The name of each column that states no unit, by its stem."""


def with_conventions(raw: RawTable) -> RawTable:
    """The table with all that follows from the program that wrote it."""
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


_PROGRAMS = [
    ({"lpx", "lpy"}, _picasso),
    ({"channelname", "xc", "yc"}, _n_storm),
    ({"imageid", "zstep", "frame"}, _vutara),
    ({"positionx", "positiony", "unit"}, _imaris),
]
