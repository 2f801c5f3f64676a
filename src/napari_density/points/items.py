"""From the rows of a table to the items that a method clusters, and their feature vectors."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.progress import stage
from napari_density.points.members import group_members
from napari_density.points.tracks import number_tracks

SPLIT_MOLECULES = 0.11
"""Where blinks were merged, the other items that are on average parts of an item's molecule."""

# Rows `time_window` frames apart are still neighbours, and one frame more is out of reach.
_WINDOW_MARGIN = 0.999


@dataclass(frozen=True, eq=False)
class Items:
    """Usable rows, or molecules made of them. All values but the frames are finite."""

    positions: np.ndarray
    extras: np.ndarray
    """(n, e): time and features, in radii."""
    frames: np.ndarray | None
    channels: np.ndarray | None
    """Numbered from 0, if channels are kept apart."""
    bodies: np.ndarray | None
    """Items with one number, from 0, move as one by chance: a track, or a molecule's blinks."""
    regions: np.ndarray | None = None
    """Where there is a region, each item's area of it, numbered from 0."""
    background: np.ndarray | None = None
    """The items of its group in a unit of area around each item. None if that is even."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Any) -> Self:
        return replace(self, **{n: a[rows] for n, a in vars(self).items() if a is not None})

    def merged(self, molecules: np.ndarray, positions: np.ndarray) -> Self:
        """One item for each molecule, in its first frame. Rows of molecule -1 are left out."""
        members = group_members(molecules + 1)
        frames, regions = self.frames, self.regions
        return type(self)(
            positions,
            members.mean(self.extras[members.rows]),
            None if frames is None else members.reduce(np.fmin, frames[members.rows]),
            None if self.channels is None else self.channels[members.rows[members.starts[:-1]]],
            bodies=None,
            regions=None if regions is None else members.commonest(regions),
        )

    def vectors(self, radius: float, z_radius: float | None) -> np.ndarray:
        """Position, time and features on one scale, on which a neighbourhood is a ball."""
        if not z_radius and not self.extras.size:
            return self.positions
        vectors = np.column_stack([self.positions, self.extras * radius])
        vectors[:, 0] *= radius / (z_radius or radius)
        return vectors

    def groups(self, by_frame: bool) -> list[Any]:
        """The rows of each set that is clustered alone, by channel and then by frame."""
        keys = [self.frames if by_frame else None, self.channels]
        known = [key for key in keys if key is not None]
        if not known or not len(self):
            return [slice(None)]
        order = np.lexsort(known)
        changes = np.any([np.diff(key[order]) != 0 for key in known], axis=0)
        return np.split(order, np.flatnonzero(changes) + 1)


def all_rows(points: PointTable, options: PointOptions) -> tuple[Items, np.ndarray]:
    """Every row as an item, and which of them have all that the options need."""
    _check(points, options)
    scales = options.feature_scales or {}
    extras = [numbers_in(points, name) / scale for name, scale in scales.items()]
    if options.time == "window" and points.frames is not None and options.time_window:
        extras.insert(0, points.frames / (options.time_window + _WINDOW_MARGIN))
    usable = np.ones(len(points), dtype=bool)
    for values in [*points.coordinates.T, *extras]:
        usable &= np.isfinite(values)
    if options.time == "frame" and points.frames is not None:
        usable &= np.isfinite(points.frames)
    channels = bodies = None
    if options.by_channel:
        channels = pd.factorize(points.channels, sort=True, use_na_sentinel=False)[0]
    if points.tracks is not None:
        bodies = number_tracks(points.tracks)
        alone = bodies < 0
        bodies[alone] = bodies.max(initial=0) + 1 + np.arange(alone.sum())
    stacked = np.column_stack(extras) if extras else np.empty((len(points), 0))
    return Items(points.coordinates, stacked, points.frames, channels, bodies), usable


def channel_names(points: PointTable) -> list[Any]:
    """The channels in the order of their numbers."""
    if points.channels is None:
        return []
    return pd.factorize(pd.unique(points.channels), sort=True, use_na_sentinel=False)[1].tolist()


def _check(points: PointTable, options: PointOptions) -> None:
    merged = options.blinking == "merge" or (options.blink_distance and not options.blinking)
    if points.frames is None and (options.time != "pool" or (merged and points.tracks is None)):
        asked = "Merging blinks" if options.time == "pool" else f"time={options.time!r}"
        raise InputError(
            f"{asked} needs frames, and the points have none. Give them (frames=...), or pool "
            "the rows as they are (time='pool', blinking='keep')."
        )
    if options.time == "window" and not options.time_window:
        raise InputError("time='window' needs time_window, the most frames between neighbours.")
    if options.by_channel and points.channels is None:
        raise InputError("by_channel needs channels, and the points have none. Give channels=...")
    if options.z_radius and points.axes[0] != "z":
        raise InputError(
            f"z_radius needs 3-D points, and these are {len(points.axes)}-D. Unset it."
        )


def numbers_in(points: PointTable, name: str) -> np.ndarray:
    """A numeric column, or the frames or precision under that name."""
    known = {"frame": points.frames, "precision": points.precision}.get(name)
    if known is not None and name not in points.features:
        return known.astype(np.float64)
    values = points.column(name)
    if values.dtype.kind not in "biuf":
        raise InputError(f"Column {name!r} holds text. Choose a column of numbers.")
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def label_groups(
    method: Method, vectors: np.ndarray, groups: list[Any]
) -> tuple[np.ndarray, Method]:
    """Cluster each group alone, with ids that go on from one group to the next.

    A group too small for the method is noise, unless all are. Also gives the method as used.
    """
    if len(groups) == 1:
        fit = method.fit(vectors)
        return fit.labels, fit.method
    labels, found = np.zeros(len(vectors), np.int32), 0
    largest = max(map(len, groups))
    for place, rows in enumerate(groups):
        with stage("Clustering", place / len(groups), (place + 1) / len(groups)):
            part = vectors[rows]
            own = method.fit(part).labels if len(rows) == largest else labels_or_noise(method, part)
        labels[rows] = np.where(own, own + found, 0)
        found += own.max()
    return labels, method


def labels_or_noise(method: Method, vectors: np.ndarray) -> np.ndarray:
    """The method's labels, or all noise if it refuses so few points."""
    try:
        return method.fit(vectors).labels
    except InputError:
        return np.zeros(len(vectors), np.int32)
