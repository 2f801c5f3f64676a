"""From the rows of a table to the items that a method clusters, and where their tracks stay put."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.methods.mean_shift import MeanShift
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.progress import stage
from napari_density.neighbours.jit import kernel
from napari_density.points.members import Members, group_members
from napari_density.points.sampling import draw_lots, grid_step
from napari_density.points.tracks import number_tracks

SPLIT_MOLECULES = 0.11
"""Where blinks were merged, the other items that are on average parts of an item's molecule."""

# Rows `time_window` frames apart are still neighbours, and one frame more is out of reach.
_WINDOW_MARGIN = 0.999

_SHORTEST_STAY = 4  # rows
_LENGTH_STEP = 2**0.5
_FALSE_SHARE = 0.01  # of the stays; also the chance that free walks are given any
_LAG = 3  # rows, over which localisation error counts for little beside diffusion
_JUMP = 3.0  # times a track's upper quartile; a longer step is a wrong link
_CLEARLY_MOBILE = 3.0  # deviations
_SLOW_QUANTILE, _FAST_QUANTILE = 0.1, 0.95  # of the tracks; faster ones are full of wrong links
_TELLING_ROWS = 15  # a free track as long is mostly seen to be mobile
_MOBILE_BY_CHANCE, _ENOUGH_STUCK = 0.05, 5  # of such tracks
_UNSEEN_STEP = 3.0  # times the jitter
_TILTS = np.geomspace(1e-9, 1e2, 150)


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
        raise InputError(f"z_radius needs 3-D points; these are {len(points.axes)}-D. Unset it.")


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
    method: Method, vectors: np.ndarray, groups: list[Any], part: Callable[..., np.ndarray]
) -> tuple[np.ndarray, Method]:
    """Cluster each group alone, with ids that go on from one group to the next.

    `part` takes a group's rows and labels, and gives its final labels.
    A group too small for the method is noise, unless all are. Also gives the method as used.
    """
    if len(groups) == 1:
        fit = method.fit(vectors)
        return part(slice(None), fit.labels), fit.method
    labels, found = np.zeros(len(vectors), np.int32), 0
    largest = max(map(len, groups))
    for place, rows in enumerate(groups):
        with stage("Clustering", place / len(groups), (place + 1) / len(groups)):
            some = vectors[rows]
            own = method.fit(some).labels if len(rows) == largest else labels_or_noise(method, some)
            own = part(rows, own)
        labels[rows] = np.where(own, own + found, 0)
        found += own.max()
    return labels, method


def loosen(method: Method) -> Method:
    """The method for trial runs. On a flat density, mean shift's fine paths are 50 times slower."""
    is_slow = isinstance(method, MeanShift) and 0 < (method.path_tolerance or 0) < 1
    return method.replace(path_tolerance=1.0) if is_slow else method


def labels_or_noise(method: Method, vectors: np.ndarray) -> np.ndarray:
    """The method's labels, or all noise if it refuses so few points."""
    try:
        return method.fit(vectors).labels
    except InputError:
        return np.zeros(len(vectors), np.int32)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackedItems(Items):
    """The rows of tracks with frames. Each body is a track."""

    frames: np.ndarray
    bodies: np.ndarray
    stays: np.ndarray
    """The stay that each item is part of, from 1, or else 0."""
    stay_chances: np.ndarray
    """The chance that free tracks would hold any stay as unlikely as each item's; else 1."""
    free_steps: np.ndarray
    """The deviation along one axis of a step of each item's track while it is free."""


def add_stays(items: Items) -> TrackedItems:
    """Items that have tracks and frames, with their stays. Only x and y are judged."""
    size = len(items)
    stays, free_steps, chances = np.zeros(size, np.int64), np.zeros(size), np.ones(1)
    items = TrackedItems(**vars(items), stays=stays, stay_chances=chances, free_steps=free_steps)
    order = _along_tracks(items)
    track = np.unique(items.bodies[order], return_inverse=True)[1]
    path = items.positions[order, -2:]
    if np.bincount(track, minlength=1).max() >= _SHORTEST_STAY:
        rounding = grid_step(path[:, -1])
        path = path - path[np.searchsorted(track, track)]  # so that running sums keep their digits
        steps = _free_steps(path, track)[track]
        stays[order], chances = _least_likely(*_surprises(path, track, steps, rounding))
        free_steps[order] = steps
    return replace(items, stay_chances=chances[stays])


def set_free(items: Items, rng: np.random.Generator) -> np.ndarray:
    """The positions that the tracks might have had if they had walked on through their stays."""
    if not isinstance(items, TrackedItems) or not items.stays.any():
        return items.positions
    order = _along_tracks(items)
    stays, path = items.stays[order], items.positions[order]
    held = np.flatnonzero((stays[1:] > 0) & (stays[1:] == stays[:-1])) + 1
    changes = np.zeros_like(path)
    changes[held] = rng.normal(0, items.free_steps[order[held], None], changes[held].shape)
    changes[held] -= path[held] - path[held - 1]
    positions = items.positions.copy()
    positions[order] += pd.DataFrame(changes).groupby(items.bodies[order]).cumsum().to_numpy()
    return positions


def least_stay_chances(items: Items, members: Members) -> np.ndarray:
    """For each cluster, the chance of the least likely stay that has several rows in it, or 1."""
    least = np.ones(len(members.counts))
    if isinstance(items, TrackedItems):
        clusters = members.spread_out(np.arange(len(least)))
        pairs = items.stays[members.rows] * len(least) + clusters
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        firsts = firsts[counts >= _SHORTEST_STAY]
        np.minimum.at(least, clusters[firsts], items.stay_chances[members.rows[firsts]])
    return least


def _along_tracks(items: TrackedItems) -> np.ndarray:
    """The rows that have a frame, by track and then by time."""
    order = np.lexsort((items.frames + draw_lots(items.positions) / 2, items.bodies))
    return order[np.isfinite(items.frames[order])]


def _free_steps(path: np.ndarray, track: np.ndarray) -> np.ndarray:
    """For each track, the deviation of a free step along one axis.

    A track that gets somewhere shows its own. One that does not may be stuck or just short, and is
    taken to be as slow as the slower of those that do. If none does, all are stuck, and a free
    step would be well above their jitter.
    """
    rows, dims = np.bincount(track), path.shape[1]
    steps = np.diff(path, axis=0, prepend=0) * (np.diff(track, prepend=-1) == 0)[:, None]
    lengths = np.linalg.norm(steps, axis=1)
    usual = pd.Series(lengths).groupby(track).quantile(0.75, "higher").to_numpy()
    usual = np.minimum(usual, np.quantile(usual[rows >= _SHORTEST_STAY], _FAST_QUANTILE))[track]
    jumps = lengths > _JUMP * usual
    steps[jumps] *= (usual[jumps] / lengths[jumps])[:, None]
    path = steps.cumsum(axis=0)

    def mean_square(lag: int) -> np.ndarray:
        squares = ((path[lag:] - path[:-lag]) ** 2).mean(axis=1) * (track[lag:] == track[:-lag])
        return np.bincount(track[lag:], squares, len(rows)) / np.maximum(rows - lag, 1)

    one_step, diffusion = mean_square(1), mean_square(_LAG) / _LAG
    variance = pd.DataFrame(path).groupby(track).var().mean(axis=1).to_numpy()
    # Around a fixed place, a step's mean square is twice the variance (von Neumann's ratio).
    mobile = one_step < 2 * variance * (1 - _CLEARLY_MOBILE / np.sqrt(dims * rows))
    telling = np.count_nonzero(rows >= _TELLING_ROWS)
    if mobile.sum() > _MOBILE_BY_CHANCE * telling:
        slow = np.quantile(diffusion[mobile], _SLOW_QUANTILE)
    else:
        slow = one_step * (_UNSEEN_STEP**2 if telling >= _ENOUGH_STUCK else 1)
    return np.sqrt(np.where(mobile, diffusion, slow))


def _surprises(
    path: np.ndarray, track: np.ndarray, steps: np.ndarray, rounding: float
) -> tuple[np.ndarray, np.ndarray]:
    """For the most surprising stretch that begins at each row, -log of its chance, and its rows."""
    size, dims = path.shape
    sums = np.vstack([np.zeros(dims), path.cumsum(axis=0)])
    squares = np.r_[0, (path**2).sum(axis=1).cumsum()]
    best, lengths = np.zeros(size), np.zeros(size, np.int64)
    first, length = np.arange(size), _SHORTEST_STAY
    while len(first := _make_room(first, length, track)):
        last = first + length
        scatter = squares[last] - squares[first] - ((sums[last] - sums[first]) ** 2).sum(1) / length
        # Rows that were rounded to one place may have lain anywhere around it.
        scatter = np.maximum(scatter, length * dims * rounding**2 / 4)
        in_steps = np.divide(
            scatter, steps[first] ** 2, out=np.zeros(len(first)), where=steps[first] > 0
        )
        surprise = np.interp(in_steps, *_surprise_table(length, dims))
        better = surprise > best[first]
        best[first[better]], lengths[first[better]] = surprise[better], length
        length = round(length * _LENGTH_STEP)
    return best, lengths


def _make_room(first: np.ndarray, length: int, track: np.ndarray) -> np.ndarray:
    first = first[first + length <= len(track)]
    return first[track[first + length - 1] == track[first]]


def _surprise_table(length: int, dims: int) -> tuple[np.ndarray, np.ndarray]:
    """Rising sums of squares about the mean, and -log of the chance that a free walk has less.

    For unit steps that sum is one of χ² variables, weighted by the variances of the walk's cosine
    modes. The chance is Chernoff's bound, which each tilt makes tight for one sum.
    """
    variances = 0.25 / np.sin(np.pi * np.arange(1, length) / (2 * length)) ** 2
    tilted = 1 + 2 * _TILTS[::-1, None] * variances
    scatter = dims * (variances / tilted).sum(axis=1)
    return scatter, dims / 2 * np.log(tilted).sum(axis=1) - _TILTS[::-1] * scatter


def _least_likely(surprises: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's stay or 0, and by stay the chance that any stretch would be as surprising.

    Stays do not overlap, and are cut off by the rule of Benjamini and Hochberg.
    """
    stays = np.zeros(len(lengths), np.int64)
    first = np.argsort(-surprises, kind="stable")[: np.count_nonzero(surprises)]
    claimed = np.zeros(len(first), bool)
    _claim(first, lengths, stays, claimed)
    expected = np.count_nonzero(lengths) * np.exp(-surprises[first[claimed]])
    ranks = np.arange(1, len(expected) + 1)
    last = ranks[expected < _FALSE_SHARE * ranks].max(initial=0)
    return np.where(stays <= last, stays, 0), np.r_[1.0, np.clip(expected, np.finfo(float).tiny, 1)]


@kernel
def _claim(first: np.ndarray, lengths: np.ndarray, stays: np.ndarray, claimed: np.ndarray) -> None:
    """Number the stretches in turn whose rows are all still free, and mark which those were."""
    count = 0
    for place in range(len(first)):
        rows = stays[first[place] : first[place] + lengths[first[place]]]
        free = len(rows)
        while free and not rows[free - 1]:
            free -= 1
        if not free:
            count += 1
            for row in range(len(rows)):
                rows[row] = count
            claimed[place] = True
