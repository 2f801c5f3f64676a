"""From a table's columns to points."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from napari_density.io.tables.columns import (
    PIXELS,
    SECONDS_IN,
    guess_roles,
    numbered_axes,
    parse_heading,
)
from napari_density.io.tables.delimited import RawTable
from napari_density.io.tables.formats import named_columns, picasso_units, read_raw
from napari_density.io.tables.numbers import as_numbers
from napari_density.model.errors import InputError
from napari_density.model.point_table import ROLES, PointTable
from napari_density.model.units import canonical_unit, conversion, is_length
from napari_density.model.whole_files import FilePath

_PREVIEW_ROWS = 20
_MOST_NAPARI_AXES = 4
_MOST_NAMES_SHOWN = 40


@dataclass(frozen=True, eq=False)
class TablePreview:
    """What a dialog shows before a table is read."""

    columns: list[str]
    guesses: dict[str, str | None]
    """The column that each role would be taken from."""
    unit: str | None
    head: pd.DataFrame


def inspect_table(path: FilePath) -> TablePreview:
    """List a file's columns, and what `read_points` would take each for."""
    raw = read_raw(Path(path), _PREVIEW_ROWS)
    roles = guess_roles(raw.rows)
    unit = "nm" if raw.pixel_nanometres else canonical_unit(_unit_of(raw, roles.get("x")))
    guesses = {role: roles.get(role) for role in ROLES}
    return TablePreview(list(raw.rows), guesses, unit, raw.rows.head(_PREVIEW_ROWS))


def read_points(
    source: FilePath | pd.DataFrame,
    *,
    x: str | None = None,
    y: str | None = None,
    z: str | None = None,
    frame: str | None = None,
    track: str | None = None,
    channel: str | None = None,
    precision: str | None = None,
    unit: str | None = None,
    pixel_size: float | None = None,
) -> PointTable:
    """Read localisations, tracks or any other table of points.

    Parameters
    ----------
    source
        A file from ThunderSTORM, Picasso, Zeiss Elyra, Nanoimager, rapidSTORM, TrackMate or
        napari, a Parquet file, any delimited table, or a DataFrame.
    x, y, z, frame, track, channel, precision
        The name of the column to use. None finds it by its name, and "" uses none.
    unit
        The unit to give the coordinates in. If the table names none, they are taken to be in it.
    pixel_size
        The size of a pixel, in `unit` or else in nm, for coordinates that are stored in pixels.

    Returns
    -------
    PointTable
        Coordinates in (z,) y, x order, and every column of the source as its features.
    """
    if isinstance(source, pd.DataFrame):
        raw, where = RawTable(named_columns(source), {}), "the table"
    else:
        raw, where = read_raw(Path(source)), str(source)
    picked = dict(zip(ROLES, (x, y, z, frame, track, channel, precision), strict=True))
    try:
        return _as_points(raw, picked, canonical_unit(unit), pixel_size)
    except InputError as error:
        raise InputError(f"Cannot read points from {where}. {error}") from None


def _as_points(
    raw: RawTable, picked: dict[str, str | None], unit: str | None, pixel_size: float | None
) -> PointTable:
    rows = raw.rows
    if {"lpx", "lpy"} <= set(rows):  # a Picasso table that was saved as text
        raw = raw._replace(units=picasso_units(rows) | raw.units)
    roles = _roles(list(rows), picked)
    lengths: dict[str, np.ndarray] = {r: as_numbers(rows[roles[r]]) for r in "zyx" if r in roles}
    if "z" in roles and pd.Series(lengths["z"]).nunique() <= 1:
        del roles["z"], lengths["z"]
    if "precision" in roles and (
        picked["precision"] or rows[roles["precision"]].dtype.kind in "iuf"
    ):
        lengths["precision"] = as_numbers(rows[roles["precision"]])
    else:
        roles.pop("precision", None)
    frames, interval = _frames(raw, roles, insisted=bool(picked["frame"]))
    notes = _doubts(roles, picked, lengths)

    stated = {role: _unit_of(raw, roles[role]) for role in lengths}
    unit, factors = _common_unit(stated, unit, pixel_size, raw.pixel_nanometres)
    if "precision" in lengths and "precision" not in factors:
        del lengths["precision"], roles["precision"]
    lengths = {role: values * factors[role] for role, values in lengths.items()}
    return PointTable(
        np.column_stack([lengths[axis] for axis in "zyx" if axis in lengths]),
        frames=frames,
        tracks=rows[roles["track"]].to_numpy() if "track" in roles else None,
        channels=rows[roles["channel"]].to_numpy() if "channel" in roles else None,
        precision=lengths.get("precision"),
        unit=unit,
        features=rows,
        # A converted coordinate is no longer what its column holds, so exports add it.
        columns={
            r: name for r, name in roles.items() if r == "precision" or factors.get(r, 1) == 1
        },
        frame_interval=interval,
        notes=notes,
    )


def _roles(names: list[str], picked: dict[str, str | None]) -> dict[str, str]:
    listing = ", ".join(names[:_MOST_NAMES_SHOWN])
    given = {role: name for role, name in picked.items() if name}
    for role, name in given.items():
        if name not in names:
            raise InputError(f"It has no column {name!r} to take {role} from. It has: {listing}.")
    guessed = guess_roles(names)
    roles = {r: n for r, n in guessed.items() if picked[r] is None and n not in given.values()}
    roles |= given
    if lacking := [axis for axis in "xy" if axis not in roles]:
        raise InputError(
            f"No column is recognised as {' or '.join(lacking)}. Pick the coordinates "
            f"(x=..., y=...) from: {listing}."
        )
    if len(numbered_axes(names)) > _MOST_NAPARI_AXES and not given:
        raise InputError(f"It has more axes than frame, z, y and x. Pick them from: {listing}.")
    return roles


def _unit_of(raw: RawTable, name: str | None) -> str | None:
    return parse_heading(name).unit or raw.units.get(str(name))


def _doubts(
    roles: dict[str, str], picked: dict[str, str | None], lengths: dict[str, np.ndarray]
) -> tuple[str, ...]:
    guessed = "z" in roles and not picked["z"] and "frame" not in roles
    if guessed and numbered_axes([roles["z"]]) and not np.any(lengths["z"] % 1 > 0):
        return (f"{roles['z']} was taken as z. If it counts frames, pick it as the frame.",)
    return ()


def _frames(
    raw: RawTable, roles: dict[str, str], insisted: bool
) -> tuple[np.ndarray | None, float | None]:
    """Frame numbers, and the seconds between frames if a column of times tells."""
    if "frame" not in roles:
        return None, None
    name = roles["frame"]
    try:
        values = as_numbers(raw.rows[name])
    except InputError:
        if insisted or "frame" in parse_heading(name).stem:
            raise
        del roles["frame"]  # a date, or the time of day
        return None, None
    seconds = SECONDS_IN.get(str(_unit_of(raw, name)))
    if seconds or np.any(values[np.isfinite(values)] % 1):
        return _counted_in_frames(values, seconds)
    clock = guess_roles(n for n in raw.rows if _unit_of(raw, n) in SECONDS_IN).get("frame")
    if clock is None or raw.rows[clock].dtype.kind not in "iuf":
        return values, None
    times = raw.rows[clock] * SECONDS_IN[str(_unit_of(raw, clock))]
    elapsed, counted = times.max() - times.min(), pd.Series(values).max() - pd.Series(values).min()
    return values, float(elapsed / counted) if elapsed > 0 and counted > 0 else None


def _counted_in_frames(times: np.ndarray, seconds: float | None) -> tuple[np.ndarray, float | None]:
    known = np.isfinite(times)
    moments, place = np.unique(times[known], return_inverse=True)
    frames = np.where(known, 0.0, np.nan)
    if len(moments) < 2:
        return frames, None
    # Counting step by step keeps the rounding of the written times from adding up.
    gaps = np.diff(moments)
    steps = np.rint(gaps / np.quantile(gaps, 0.25, method="lower"))
    interval = float(gaps.sum() / steps.sum())
    frames[known] = np.rint(moments[0] / interval) + np.r_[0, np.cumsum(steps)][place]
    return frames, interval * seconds if seconds else None


def _common_unit(
    stated: dict[str, str | None],
    wanted: str | None,
    pixel_size: float | None,
    pixel_nanometres: float | None,
) -> tuple[str | None, dict[str, float]]:
    """One unit for all lengths, and each role's factor. A precision that can't follow has none."""
    lateral = stated["x"] or stated["y"]
    if pixel_size is not None:
        if not 0 < pixel_size < np.inf:
            raise InputError(f"pixel_size must be greater than 0, not {pixel_size}.")
        lateral = lateral or PIXELS
    unit = wanted or (lateral if is_length(lateral) else None)
    if pixel_size or pixel_nanometres:
        unit = unit or "nm"
        pixel_size = pixel_size or (pixel_nanometres or 0) * conversion("nm", unit)
    unit = unit or (None if lateral else next(filter(is_length, [stated.get("z")]), None))
    factors = {}
    for role, own in stated.items():
        own = own or lateral
        if own == PIXELS and (pixel_size or unit is None):
            factors[role] = pixel_size or 1.0
        elif own is None or (is_length(own) and unit):
            factors[role] = conversion(own or unit, unit)
        elif role != "precision":
            raise InputError(
                f"{role} is in {own}, and the coordinates are to be in {unit or 'pixels'}. "
                "Give the size of a pixel (pixel_size=...)."
            )
    return unit, factors
