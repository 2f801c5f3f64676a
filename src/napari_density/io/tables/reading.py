"""From a table's columns to points."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from napari_density.io.tables.columns import numbered_axes
from napari_density.io.tables.formats import read_raw
from napari_density.io.tables.lengths import common_unit
from napari_density.io.tables.numbers import as_numbers
from napari_density.io.tables.programs import with_conventions
from napari_density.io.tables.raw import RawTable, named_columns
from napari_density.io.tables.times import frames_in
from napari_density.model.errors import InputError
from napari_density.model.inputs import reads_arguments
from napari_density.model.point_table import ROLES, PointTable
from napari_density.model.units import canonical_unit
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
    raw = with_conventions(read_raw(Path(path), _PREVIEW_ROWS))
    roles = raw.guessed_roles()
    unit = "nm" if raw.pixel_nanometres else canonical_unit(raw.unit_of(roles.get("x")))
    guesses = {role: roles.get(role) for role in ROLES}
    return TablePreview(list(raw.rows), guesses, unit, raw.rows.head(_PREVIEW_ROWS))


def read_table(source: FilePath | pd.DataFrame) -> pd.DataFrame:
    """Any table as it stands, whether or not it has coordinates."""
    return (
        named_columns(source) if isinstance(source, pd.DataFrame) else read_raw(Path(source)).rows
    )


@reads_arguments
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
    z_step: float | None = None,
) -> PointTable:
    """Read localisations, tracks or any other table of points.

    Parameters
    ----------
    source
        A delimited table, such as ThunderSTORM, TrackMate or napari writes, a file from Picasso
        or rapidSTORM, a Parquet file, or a DataFrame.
    x, y, z, frame, track, channel, precision
        The name of the column to use. None finds it by its name, and "" uses none.
    unit
        The unit to give the coordinates in. If the table names none, they are taken to be in it.
    pixel_size
        The size of a pixel, in `unit` or else in nm, for coordinates that are stored in pixels.
    z_step
        The distance between planes, in the coordinates' unit, for a z that counts planes.

    Returns
    -------
    PointTable
        Coordinates in (z,) y, x order, and every column of the source as its features.

    Examples
    --------
    >>> nd.read_points("sample_images/localisations.csv").unit
    'nm'
    """
    if isinstance(source, pd.DataFrame):
        raw, where = RawTable(named_columns(source)), "the table"
    else:
        raw, where = read_raw(Path(source)), str(source)
    picked = dict(zip(ROLES, (x, y, z, frame, track, channel, precision), strict=True))
    try:
        return _as_points(with_conventions(raw), picked, canonical_unit(unit), pixel_size, z_step)
    except InputError as error:
        raise InputError(f"Cannot read points from {where}. {error}") from None


def _as_points(
    raw: RawTable,
    picked: dict[str, str | None],
    unit: str | None,
    pixel_size: float | None,
    z_step: float | None,
) -> PointTable:
    rows, roles = raw.rows, _roles(raw, picked)
    frames, interval = None, None
    if "frame" in roles:
        frames, interval = frames_in(raw, roles["frame"], insisted=bool(picked["frame"]))
    if frames is None:
        roles.pop("frame", None)
    lengths: dict[str, np.ndarray] = {r: as_numbers(rows[roles[r]]) for r in "zyx" if r in roles}
    notes: tuple[str, ...] = ()
    if raw.rejected is not None and raw.rejected.any():
        lengths = {axis: np.where(raw.rejected, np.nan, values) for axis, values in lengths.items()}
        notes += (f"Rows that the file marks as rejected stay as noise: {raw.rejected.sum():,}.",)
    if "z" in roles:
        # napari's first axis may be time as well as depth.
        doubtful = not picked["z"] and bool(numbered_axes([roles["z"]]))
        is_time = doubtful and frames is not None and np.array_equal(lengths["z"], frames)
        if is_time or pd.Series(lengths["z"]).nunique() <= 1:
            del roles["z"], lengths["z"]
        elif doubtful and frames is None and not np.any(lengths["z"] % 1 > 0):
            notes += (f"{roles['z']} was taken as z. If it counts frames, pick it as the frame.",)
    precision = roles.pop("precision", None)
    if precision and (picked["precision"] or rows[precision].dtype.kind in "iuf"):
        roles["precision"], lengths["precision"] = precision, as_numbers(rows[precision])

    units = {role: raw.unit_of(roles[role]) for role in lengths}
    unit, factors = common_unit(units, unit, pixel_size, raw.pixel_nanometres, z_step)
    if "precision" in lengths and "precision" not in factors:
        del lengths["precision"], roles["precision"]
    lengths = {role: values * factors[role] for role, values in lengths.items()}
    return PointTable(
        np.column_stack([lengths[axis] for axis in "zyx" if axis in lengths]),
        frames=frames,
        tracks=_ids(raw, roles["track"]) if "track" in roles else None,
        channels=_ids(raw, roles["channel"]) if "channel" in roles else None,
        precision=lengths.get("precision"),
        unit=unit,
        features=rows,
        verbatim=raw.verbatim,
        # A converted coordinate is no longer what its column holds, so exports add it.
        columns={
            r: name for r, name in roles.items() if r == "precision" or factors.get(r, 1) == 1
        },
        frame_interval=interval,
        notes=notes,
    )


def _ids(raw: RawTable, name: str) -> np.ndarray:
    """Ids stay apart that floats would join: long ones beside empty cells, or 1.1 and 1.10."""
    ids = raw.rows[name]
    if ids.dtype.kind == "f" and name in raw.verbatim and (ids % 1 > 0).any():
        return raw.verbatim[name].where(ids.notna()).to_numpy()
    too_long = ids.dtype.kind in "iu" and ids.hasnans and (ids.abs() > 2**53).any()
    return ids.to_numpy(object if too_long else None)


def _roles(raw: RawTable, picked: dict[str, str | None]) -> dict[str, str]:
    names = list(raw.rows)
    listing = ", ".join(names[:_MOST_NAMES_SHOWN])
    given = {role: name for role, name in picked.items() if name}
    for role, name in given.items():
        if name not in names:
            raise InputError(f"It has no column {name!r} to take {role} from. It has: {listing}.")
    guessed = raw.guessed_roles()
    roles = {r: n for r, n in guessed.items() if picked[r] is None and n not in given.values()}
    roles |= given
    if lacking := [axis for axis in "xy" if axis not in roles]:
        raise InputError(
            f"No column is recognised as {' or '.join(lacking)}. Pick the coordinates "
            f"(x=..., y=...) from: {listing}. Or cluster by measurements (columns=[...])."
        )
    if len(numbered_axes(names)) > _MOST_NAPARI_AXES and not given:
        raise InputError(f"It has more axes than frame, z, y and x. Pick them from: {listing}.")
    return roles
