"""What programs leave unsaid in their tables.

A program is known by its columns, so that its table reads alike from any kind of file.
"""

from dataclasses import replace

import pandas as pd

from napari_density.io.tables.columns import PIXELS, known_unit
from napari_density.io.tables.raw import RawTable

CAMERA_UNITS = {"x": PIXELS, "y": PIXELS, "z": "nm"}
"""How Picasso and DECODE store a position."""


def with_conventions(raw: RawTable) -> RawTable:
    """The table with all that follows from the program that wrote it."""
    for telltales, conventions in _PROGRAMS:
        if telltales <= set(raw.rows):
            known = conventions(raw)
            return replace(known, units=known.units | raw.units)
    return raw


def _picasso(raw: RawTable) -> RawTable:
    return replace(raw, units=CAMERA_UNITS | {"lpx": PIXELS})


def _n_storm(raw: RawTable) -> RawTable:
    places = [axis + kind for axis in "XYZ" for kind in ("", "c", "w", "wc")]
    rejected = raw.rows["Channel Name"].isin(["Z Rejected"]).to_numpy()
    return replace(raw, units=dict.fromkeys(places, "nm"), rejected=rejected)


def _vutara(raw: RawTable) -> RawTable:
    """Its `frame` starts afresh in each cycle and z step, and a particle is one localisation."""
    rejected = raw.rows["valid"].isin([0]).to_numpy() if "valid" in raw.rows else None
    roles = {"frame": "image-ID", "track": None}
    return replace(raw, units=dict.fromkeys("xyz", "nm"), roles=roles, rejected=rejected)


def _imaris(raw: RawTable) -> RawTable:
    stated = pd.unique(raw.rows["Unit"].dropna())
    unit = known_unit(str(stated[0])) if len(stated) == 1 else None
    return replace(raw, units={f"Position {axis}": unit for axis in "XYZ"}) if unit else raw


_PROGRAMS = [
    ({"lpx", "lpy"}, _picasso),
    ({"Channel Name", "Xc", "Yc"}, _n_storm),
    ({"image-ID", "z-step", "frame"}, _vutara),
    ({"Position X", "Position Y", "Unit"}, _imaris),
]
