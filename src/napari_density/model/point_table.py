"""Points with what is known of each: frame, track, channel and any other column."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_density.model.errors import InputError
from napari_density.model.units import canonical_unit, conversion
from napari_density.model.whole_files import FilePath

ROLES = {
    "x": "the x coordinate",
    "y": "the y coordinate",
    "z": "the depth. One that is the same in every row is no dimension",
    "frame": "the frame or the time, which is never taken for a position",
    "track": "the track's id, for visits and dwell times",
    "channel": "the channel, so that channels can be clustered apart",
    "precision": "how precisely a row was localised",
}
"""What a column can be taken for, and what it then holds."""

_FIELD_OF_ROLE = {
    "frame": "frames",
    "track": "tracks",
    "channel": "channels",
    "precision": "precision",
}


@dataclass(frozen=True, eq=False, repr=False)
class PointTable:
    """Points, one a row.

    Attributes
    ----------
    coordinates
        An (n, d) array in (z,) y, x order.
    frames, tracks, channels, precision
        One value for each row, or None. A track that is missing or negative is no track.
    unit
        The unit of the coordinates and the precision; None for pixels, or where none is named.
    features
        Every column of the source, in its order.
    verbatim
        The source's own text for those `features` that were read as numbers, so that they are
        saved as they came.
    columns
        The name in `features` of each role (x, y, z, frame, ...) that was taken from there.
    frame_interval
        Seconds from one frame to the next, where the source tells.
    notes
        Whole sentences on how the source was understood.
    path
        The file that the points came from, if that is known.

    Examples
    --------
    >>> points = nd.PointTable([[0, 0], [500, 250]], frames=[0, 1], unit="nm")
    >>> points
    <PointTable: 2 points, 2-D in nm, frames>
    >>> points.in_unit("µm").coordinates.round(3).tolist()
    [[0.0, 0.0], [0.5, 0.25]]
    """

    coordinates: np.ndarray
    _: KW_ONLY
    frames: np.ndarray | None = None
    tracks: np.ndarray | None = None
    channels: np.ndarray | None = None
    precision: np.ndarray | None = None
    unit: str | None = None
    features: pd.DataFrame = field(default_factory=pd.DataFrame)
    verbatim: pd.DataFrame = field(default_factory=pd.DataFrame)
    columns: dict[str, str] = field(default_factory=dict)
    frame_interval: float | None = None
    notes: tuple[str, ...] = ()
    path: Path | None = None

    def __post_init__(self) -> None:
        def settle(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        settle("coordinates", _as_rows(self.coordinates))
        settle("unit", canonical_unit(self.unit))
        for name in _FIELD_OF_ROLE.values():
            if getattr(self, name) is not None:
                settle(name, self._one_for_each_row(name, np.asarray(getattr(self, name))))
        if self.frames is not None:
            settle("frames", _as_frames(self.frames))
        features = pd.DataFrame(self.features)
        if features.columns.empty:
            features = pd.DataFrame(index=pd.RangeIndex(len(self)))
        self._one_for_each_row("features", features.index)
        settle("features", features.reset_index(drop=True))

    def _one_for_each_row(self, name: str, values: Any) -> Any:
        if values.shape != (len(self),):
            raise InputError(
                f"{name} must hold one value for each of the {len(self):,} points, "
                f"but has the shape {values.shape}."
            )
        return values

    def __len__(self) -> int:
        return len(self.coordinates)

    def __repr__(self) -> str:
        known = [name for name in _FIELD_OF_ROLE.values() if getattr(self, name) is not None]
        unit = f" in {self.unit}" if self.unit else ""
        shape = f"{len(self):,} points, {len(self.axes)}-D{unit}"
        return f"<PointTable: {', '.join([shape, *known])}>"

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the columns of `coordinates`."""
        spatial, count = ("z", "y", "x"), self.coordinates.shape[1]
        if count <= len(spatial):
            return spatial[-count:]
        return tuple(f"axis_{index}" for index in range(count))

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed."""
        return replace(self, **changes)

    def take(self, rows: slice | np.ndarray) -> Self:
        """Some of the rows, given as indices, a slice or a boolean mask."""
        names = ["coordinates", *_FIELD_OF_ROLE.values()]
        taken = {n: values[rows] for n in names if (values := getattr(self, n)) is not None}
        if len(self.verbatim.columns):
            taken["verbatim"] = self.verbatim.iloc[rows].reset_index(drop=True)
        return self.replace(features=self.features.iloc[rows], **taken)

    def in_unit(self, unit: str | None) -> Self:
        """The points converted to `unit`, or, if they have no unit yet, declared to be in it."""
        if self.unit is None or self.unit == canonical_unit(unit):
            return self.replace(unit=unit)
        factor = conversion(self.unit, unit)
        precision = None if self.precision is None else self.precision * factor
        return self.replace(coordinates=self.coordinates * factor, precision=precision, unit=unit)

    def column(self, name: str | int) -> pd.Series:
        """One of the features."""
        if name not in self.features:
            known = ", ".join(map(str, self.features.columns)) or "none"
            raise InputError(f"The points have no column {name!r}. Their columns: {known}.")
        return self.features[name]

    def to_frame(self, verbatim: bool = False) -> pd.DataFrame:
        """Every column of the source, after the coordinates, frames and so on that it lacks.

        With `verbatim`, numbers are the text that the source had for them.
        """
        unit = f" [{self.unit}]" if self.unit else ""
        lacking = {
            f"{axis}{unit}": values
            for axis, values in zip(self.axes, self.coordinates.T, strict=True)
            if axis not in self.columns
        }
        for role, name in _FIELD_OF_ROLE.items():
            if role not in self.columns and getattr(self, name) is not None:
                lacking[role] = getattr(self, name)
        added = {name: values for name, values in lacking.items() if name not in self.features}
        features = self.features.copy(deep=False)
        for name in self.verbatim.columns.intersection(features.columns) if verbatim else ():
            features[name] = self.verbatim[name]
        return pd.concat([pd.DataFrame(added, index=features.index), features], axis=1)


def name_aside(name: str, taken: Container[str]) -> str:
    """What an input's column is renamed to where a result adds one of the same name."""
    while name in taken:
        name = f"input_{name}"
    return name


PointsLike: TypeAlias = ArrayLike | pd.DataFrame | PointTable | FilePath


def _as_rows(values: ArrayLike) -> np.ndarray:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        rows = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The points must be an (n, d) array of numbers: {error}.") from None
    if rows.ndim == 1:
        rows = rows.reshape(-1, 1) if rows.size else rows.reshape(0, 2)
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(
            f"The points must be an (n, d) array, one point a row, not of shape {rows.shape}."
        )
    return np.ascontiguousarray(rows)


def _as_frames(values: np.ndarray) -> np.ndarray:
    """Frame numbers as integers, or as floats with NaN where some are missing."""
    if values.dtype.kind in "iu":
        return values.astype(np.int64, copy=False)
    try:
        frames = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"frames must be numbers: {error}.") from None
    known = np.isfinite(frames)
    if np.any(frames[known] % 1):
        raise InputError("frames must be whole numbers. Divide times by the frame interval.")
    return frames.astype(np.int64) if known.all() else np.where(known, frames, np.nan)
