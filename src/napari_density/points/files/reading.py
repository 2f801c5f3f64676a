"""From a table's columns to points: their roles, their frames and one unit for all lengths."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from napari_density.model.errors import InputError
from napari_density.model.point_table import ROLES, PointTable
from napari_density.model.units import canonical_unit, conversion, is_length, seconds_in
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.points.files import columns
from napari_density.points.files.columns import (
    PIXELS,
    PLANES,
    RawTable,
    find_numbered_axes,
    parse_heading,
)
from napari_density.points.files.formats import open_file, read_raw
from napari_density.points.files.streaming import convert_to_numbers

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
    raw = columns.apply_conventions(open_file(Path(path)).head)
    roles = raw.guessed_roles()
    unit = "nm" if raw.pixel_nanometres else canonical_unit(raw.unit_of(roles.get("x")))
    guesses = {role: roles.get(role) for role in ROLES}
    return TablePreview(list(raw.rows), guesses, unit, raw.rows.head(_PREVIEW_ROWS))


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
        or rapidSTORM, a Parquet file or folder, or a DataFrame.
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
        raw, where = RawTable(columns.name_all_columns(source)), "the table"
    else:
        raw, where = read_raw(Path(source)), str(source)
    picked = dict(zip(ROLES, (x, y, z, frame, track, channel, precision), strict=True))
    try:
        raw = columns.apply_conventions(raw)
        return _make_points(raw, picked, canonical_unit(unit), pixel_size, z_step)
    except InputError as error:
        raise InputError(f"Cannot read points from {where}. {error}") from None


def _make_points(
    raw: RawTable,
    picked: dict[str, str | None],
    unit: str | None,
    pixel_size: float | None,
    z_step: float | None,
) -> PointTable:
    rows, roles = raw.rows, find_roles(raw, picked)
    frames, interval = None, None
    if "frame" in roles:
        frames, interval = frames_in(raw, roles["frame"], insisted=bool(picked["frame"]))
    if frames is None:
        roles.pop("frame", None)
    lengths: dict[str, np.ndarray] = {
        r: convert_to_numbers(rows[roles[r]]) for r in "zyx" if r in roles
    }
    notes: tuple[str, ...] = ()
    if raw.rejected is not None and raw.rejected.any():
        lengths = {axis: np.where(raw.rejected, np.nan, values) for axis, values in lengths.items()}
        notes += (f"Rows that the file marks as rejected stay as noise: {raw.rejected.sum():,}.",)
    if "z" in roles:
        # napari's first axis may be time as well as depth.
        doubtful = not picked["z"] and bool(find_numbered_axes([roles["z"]]))
        is_time = doubtful and frames is not None and np.array_equal(lengths["z"], frames)
        if is_time or pd.Series(lengths["z"]).nunique() <= 1:
            del roles["z"], lengths["z"]
        elif doubtful and frames is None and not np.any(lengths["z"] % 1 > 0):
            notes += (f"{roles['z']} was taken as z. If it counts frames, pick it as the frame.",)
    precision = roles.pop("precision", None)
    if precision and (picked["precision"] or rows[precision].dtype.kind in "iuf"):
        roles["precision"], lengths["precision"] = precision, convert_to_numbers(rows[precision])

    units = {role: raw.unit_of(roles[role]) for role in lengths}
    unit, factors = common_unit(units, unit, pixel_size, raw.pixel_nanometres, z_step)
    if units.get("z") == PLANES and not z_step:
        notes += (f"{roles['z']} counts planes, taken as 1 apart. Give their distance as z_step.",)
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


def find_roles(raw: RawTable, picked: dict[str, str | None]) -> dict[str, str]:
    """The column of each role. In `picked`, None finds one by its name and "" uses none."""
    names = list(raw.rows)
    listing = ", ".join(names[:_MOST_NAMES_SHOWN])
    given = {role: name for role, name in picked.items() if name}
    for role, name in given.items():
        if name not in names:
            raise InputError(f"It has no column {name!r} to take {role} from. It has: {listing}.")
    guessed = raw.guessed_roles()
    roles = {r: n for r, n in guessed.items() if picked.get(r) is None and n not in given.values()}
    roles |= given
    if lacking := [axis for axis in "xy" if axis not in roles]:
        raise InputError(
            f"No column is recognised as {' or '.join(lacking)}. Pick the coordinates "
            f"(x=..., y=...) from: {listing}. Or cluster by measurements (columns=[...])."
        )
    if len(find_numbered_axes(names)) > _MOST_NAPARI_AXES and not given:
        raise InputError(f"It has more axes than frame, z, y and x. Pick them from: {listing}.")
    return roles


def frames_in(raw: RawTable, name: str, insisted: bool) -> tuple[np.ndarray | None, float | None]:
    """Frame numbers, and the seconds between frames if a column of times tells.

    A column that was only guessed to hold times may turn out to hold none.
    """
    counts_frames = "frame" in parse_heading(name).stem
    try:
        values = convert_to_numbers(raw.rows[name])
    except InputError:
        if insisted or counts_frames:
            raise
        return None, None  # a date, or the time of day
    if seconds := seconds_in(raw.unit_of(name)):
        return _count_in_frames(values, seconds)
    if not counts_frames and np.any(values[np.isfinite(values)] % 1):
        return _count_in_frames(values, None)
    # A row that stands for several localisations has their mean frame.
    return np.rint(values), _interval(raw, pd.Series(values))


def _interval(raw: RawTable, frames: pd.Series) -> float | None:
    clock = columns.guess_roles(n for n in raw.rows if seconds_in(raw.unit_of(n))).get("frame")
    if clock is None or raw.rows[clock].dtype.kind not in "iuf":
        return None
    times = pd.Series(convert_to_numbers(raw.rows[clock])) * seconds_in(raw.unit_of(clock))
    elapsed, counted = times.max() - times.min(), frames.max() - frames.min()
    return float(elapsed / counted) if elapsed > 0 and counted > 0 else None


def _count_in_frames(times: np.ndarray, seconds: float | None) -> tuple[np.ndarray, float | None]:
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


def common_unit(
    units: dict[str, str | None],
    wanted: str | None,
    pixel_size: float | None,
    pixel_nanometres: tuple[float, float] | None,
    z_step: float | None = None,
) -> tuple[str | None, dict[str, float]]:
    """One unit for all lengths, and each role's factor. A precision that can't follow has none.

    The caller's `pixel_size` is in that unit, and wins over the file's `pixel_nanometres`.
    """
    for name, size in ("pixel_size", pixel_size), ("z_step", z_step):
        if size is not None and not 0 < size < np.inf:
            raise InputError(f"{name} must be greater than 0, not {size}.")
    lateral = units["x"] or units["y"] or (PIXELS if pixel_size else None)
    unit = wanted or (lateral if is_length(lateral) else None)
    pixel = dict.fromkeys(units, pixel_size)
    if pixel_size or pixel_nanometres:
        unit = unit or "nm"
    if pixel_nanometres and not pixel_size:
        width, height = (size * conversion("nm", unit) for size in pixel_nanometres)
        pixel = {role: height if role == "y" else width for role in units}
    if not (unit or lateral) and is_length(units.get("z")):
        unit = units["z"]
    factors = {}
    for role, own in units.items():
        own = own or lateral
        if role == "z" and z_step and not is_length(units[role]):
            factors[role] = z_step
        elif own == PLANES and unit:
            raise InputError(
                f"Its z counts planes, and x and y are in {unit}. Give the distance between planes "
                f"in {unit} (z_step=..., or --z-step), or pool the planes by picking no z (z='')."
            )
        elif own == PLANES:
            factors[role] = 1.0
        elif own == PIXELS and (pixel[role] or unit is None):
            factors[role] = pixel[role] or 1.0
        elif own is None or (is_length(own) and unit):
            factors[role] = conversion(own or unit, unit)
        elif role != "precision":
            raise InputError(
                f"{role} is in {own}, and the coordinates are to be in {unit or 'pixels'}. "
                "Give the size of a pixel (pixel_size=...)."
            )
    return unit, factors
