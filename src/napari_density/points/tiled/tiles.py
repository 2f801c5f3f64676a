"""A large table on disk: its positions in pieces, and those sorted into tiles.

A tile's margin is two radii wide. Points in its inner half have all their neighbours at hand, so
they are core just if they are in the whole. Those in the outer half may wrongly seem not to be
core, but never wrongly to be. So each of a tile's clusters is part of one true cluster, and every
link from one of the tile's own core points is found.
"""

import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial import ConvexHull, QhullError

from napari_density.methods.cloud import Rows
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.model.units import canonical_unit
from napari_density.neighbours.arrays import group_means
from napari_density.points.files.columns import apply_conventions, name_all_columns
from napari_density.points.files.formats import open_file, open_parquet
from napari_density.points.files.reading import common_unit, find_roles
from napari_density.points.files.streaming import TableStream, convert_to_numbers, naming_errors
from napari_density.points.measurements import find_nearest_others, list_sizes, measure_hulls
from napari_density.points.members import Centred
from napari_density.running.dask_tasks import cluster_client, compute

TASKS_AT_ONCE = 4
"""On this machine's threads. Each holds a tile or a partition."""
_SAMPLE = 500_000

_CUTS_TRIED = 0.5, 0.25, 0.75  # quantiles; the median may lie in a bead
_LEAST_GAIN = 0.9  # of a tile's points, which the fuller half must get below

_FEW_POINTS = 256  # handing so many on is cheaper than finding their hull's corners

_LABELLED = np.dtype([("row", np.int32), ("label", np.int32)])


@dataclass(frozen=True, eq=False)
class TableParts:
    """The positions of each batch of rows, as (d, n) arrays in a folder that all workers see."""

    folder: Path
    sizes: np.ndarray
    axes: tuple[str, ...]
    """Those along which the points vary, which are the last of the stored ones."""
    unit: str | None
    roles: dict[str, str]
    """The table's column for each role."""
    invalid: int
    farthest: float
    """The largest magnitude of any coordinate."""

    def positions(self, piece: int) -> np.ndarray:
        """(d, n), with NaN throughout a row that is not finite."""
        columns = np.load(self.folder / f"positions-{piece}.npy")[-len(self.axes) :]
        columns[:, np.isnan(columns[0])] = np.nan
        return columns

    def frames(self, piece: int) -> np.ndarray:
        return np.load(self.folder / f"frames-{piece}.npy")

    def sample(self) -> tuple[np.ndarray, float]:
        """Finite (n, d) points drawn at random, and the share of all that they are."""
        share = min(1.0, _SAMPLE / max(1, self.sizes.sum()))
        rng, parts = np.random.default_rng(0), []
        for piece, size in enumerate(self.sizes):
            report(piece / len(self.sizes))
            parts.append(self.positions(piece)[:, rng.choice(size, round(size * share), False)].T)
        sample = np.concatenate(parts)
        return sample[np.isfinite(sample[:, 0])], share


def is_dask_frame(table: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(table, frames.DataFrame)


def open_table(table: Any, scratch: Path) -> TableStream:
    """A Dask DataFrame is computed once, into `scratch`, so that every pass sees the same rows."""
    if isinstance(table, str | PathLike):
        return open_file(Path(table))
    if not (is_dask_frame(table) or isinstance(table, pd.DataFrame)):
        raise InputError(
            "With output, the points must be a DataFrame or the path of a Parquet or CSV file."
        )
    partitions = table.to_delayed() if is_dask_frame(table) else [table]
    paths = [scratch / f"rows-{place}.parquet" for place in range(len(partitions))]
    calls = [(partial(_save_rows, to), rows) for to, rows in zip(paths, partitions, strict=True)]
    compute(calls, TASKS_AT_ONCE, cluster_client())
    require_shared(paths)
    return open_parquet(paths, "the table")


def copy_positions(
    stream: TableStream, folder: Path, unit: str | None, **named: str | None
) -> TableParts:
    """Read the table once. `named` has the column of a role: None finds it, and "" uses none."""
    head = apply_conventions(stream.head)
    with naming_errors(stream.name):
        roles = find_roles(head, named)
    if head.rejected is not None:
        raise InputError(
            f"{stream.name} marks some rows as rejected, which tiles cannot allow for. Remove "
            "those rows and the column that marks them."
        )
    axes = [axis for axis in "zyx" if axis in roles]
    own_units = {axis: head.unit_of(roles[axis]) for axis in axes}
    unit, factors = common_unit(own_units, canonical_unit(unit), None, head.pixel_nanometres)

    sizes: list[int] = []
    invalid = np.zeros(len(axes), int)  # the rows that lack an axis or a later one
    lowest, highest = np.full(len(axes), np.inf), np.full(len(axes), -np.inf)
    needed = [roles[role] for role in (*axes, "frame") if role in roles]
    for piece, batch in enumerate(stream.batches(needed)):
        report(1 - 0.98**piece)  # a text file does not tell its length
        rows, before = stream.parse(batch).rows, sum(sizes)
        columns = np.array([convert_to_numbers(rows[roles[a]], before) * factors[a] for a in axes])
        # Only the whole table tells whether z is used, so a row that lacks it keeps y and x.
        unusable = np.logical_or.accumulate(~np.isfinite(columns[::-1]))[::-1]
        columns[unusable] = np.nan
        lowest = np.fmin(lowest, np.fmin.reduce(columns, axis=1, initial=np.inf))
        highest = np.fmax(highest, np.fmax.reduce(columns, axis=1, initial=-np.inf))
        np.save(folder / f"positions-{piece}.npy", columns)
        if "frame" in roles:
            frames = convert_to_numbers(rows[roles["frame"]], before)
            np.save(folder / f"frames-{piece}.npy", frames)
        sizes.append(len(batch))
        invalid += unusable.sum(axis=1)
    first = int(axes[0] == "z" and lowest[0] >= highest[0])
    farthest = float(np.nan_to_num(np.abs([lowest, highest]), posinf=0).max())
    return TableParts(
        folder, np.array(sizes), tuple(axes[first:]), unit, roles, int(invalid[first]), farthest
    )


def require_shared(paths: list[Path]) -> None:
    """Refuse a cluster whose workers wrote to disks of their own."""
    if not all(path.exists() for path in paths):
        raise InputError(
            "The Dask workers do not share the output's folder with this process. Choose an output "
            "on a disk that all of them see."
        )


def save_whole(path: Path, write: Any) -> None:
    """A task that is run again, as after a worker's death, must not meet half of a file."""
    draft = path.with_name(f"{uuid.uuid4().hex}-{path.name}")
    if path.parent.is_dir():  # else the run is over, or the caller will find the file missing
        write(draft)
        draft.replace(path)


def _save_rows(path: Path, rows: pd.DataFrame) -> None:
    try:
        table = pa.Table.from_pandas(name_all_columns(rows), preserve_index=False)
    except pa.ArrowException as error:
        raise InputError(f"A column mixes kinds of value ({error}). Give it one type.") from None
    save_whole(path, partial(pq.write_table, table, compression="none", use_dictionary=False))


class Box(NamedTuple):
    """Holds the points above `lower` and up to `upper`. Outer sides are infinite."""

    lower: np.ndarray
    upper: np.ndarray

    def holds(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Which points lie in the box, once it is widened by `margin`."""
        inside = np.ones(len(points), bool)
        for values, lower, upper in zip(points.T, self.lower, self.upper, strict=True):
            inside &= (values > lower - margin) & (values <= upper + margin)
        return inside


class PointTiling(NamedTuple):
    """A box, and unless it is a tile the cut that halves it."""

    box: Box
    axis: int = 0
    halves: tuple["PointTiling", ...] = ()

    def tiles(self) -> list[Box]:
        return [box for half in self.halves for box in half.tiles()] or [self.box]

    def members(self, columns: np.ndarray, rows: np.ndarray, margin: float) -> Iterator[np.ndarray]:
        """For each tile, those `rows` of the (d, n) `columns` that lie in it or its margin."""
        if not self.halves:
            yield rows
            return
        low, high = self.halves
        values, cut = columns[self.axis].take(rows), low.box.upper[self.axis]
        yield from low.members(columns, rows.compress(values <= cut + margin), margin)
        yield from high.members(columns, rows.compress(values > cut - margin), margin)


def plan_tiling(
    sample: np.ndarray, most: float, margin: float, box: Box | None = None
) -> PointTiling:
    """Halve space until each tile with its margin holds at `most` so many points of `sample`.

    A tile stays fuller where its points lie so close that both halves would need nearly all.
    """
    dims = sample.shape[1]
    box = box or Box(np.full(dims, -np.inf), np.full(dims, np.inf))
    own = sample[box.holds(sample)]
    if len(sample) <= most or not len(own):
        return PointTiling(box)

    def fuller_half(axis: int, cut: float) -> np.intp:
        values = sample[:, axis]
        return max(np.sum(values <= cut + margin), np.sum(values > cut - margin))

    # The longest axis has the least margin, so it goes first and wins a tie.
    longest_first = np.argsort(-np.subtract(*np.quantile(own, [0.9, 0.1], axis=0)))
    cuts = [(a, float(cut)) for a in longest_first for cut in np.quantile(own[:, a], _CUTS_TRIED)]
    axis, cut = min(cuts, key=lambda each: fuller_half(*each))
    if fuller_half(axis, cut) > _LEAST_GAIN * len(sample):
        return PointTiling(box)
    at_cut = np.arange(dims) == axis
    ends, starts = np.where(at_cut, cut, box.upper), np.where(at_cut, cut, box.lower)
    halves = Box(box.lower, ends), Box(starts, box.upper)
    parts = (plan_tiling(sample[half.holds(sample, margin)], most, margin, half) for half in halves)
    return PointTiling(box, int(axis), tuple(parts))


class PartialClusters(NamedTuple):
    """The part of each cluster that lies in one tile."""

    labels: np.ndarray
    counts: np.ndarray
    centres: np.ndarray
    variances: np.ndarray
    extents: np.ndarray
    """The area or volume of the part's convex hull."""
    corners: np.ndarray
    """Points that include the corners of the hulls of the spanning clusters' parts."""
    corner_labels: np.ndarray


def measure_parts(points: np.ndarray, labels: np.ndarray, spanning: np.ndarray) -> PartialClusters:
    """For clustered points. `spanning` lists the labels that other tiles may have too."""
    local, present = pd.factorize(labels)
    if not len(present):
        return PartialClusters(labels, labels, points, points, np.empty(0), points, labels)
    members, centres, offsets = Centred.of(points, local + 1)
    corners = [np.empty(0, np.int64)]
    for cluster in np.flatnonzero(np.isin(present, spanning)):
        own = slice(*members.starts[cluster : cluster + 2])
        corners.append(members.rows[own][_corners(offsets[own])])
    kept = np.concatenate(corners)
    variances, extents = members.mean(offsets**2), measure_hulls(offsets, members.starts)
    return PartialClusters(
        present, members.counts, centres, variances, extents, points[kept], labels[kept]
    )


def add_up_parts(parts: list[PartialClusters], axes: tuple[str, ...]) -> pd.DataFrame:
    """The table of the clusters, whose labels count from 1 without gaps."""
    all_parts = PartialClusters(*map(np.concatenate, zip(*parts, strict=True)))
    cluster, size = all_parts.labels - 1, int(all_parts.labels.max(initial=0))
    counts = np.bincount(cluster, all_parts.counts, size).astype(np.int64)
    mean = partial(group_means, cluster, weights=all_parts.counts)
    centres = mean(all_parts.centres)
    variances = mean(all_parts.variances + (all_parts.centres - centres[cluster]) ** 2)
    extents = np.zeros(size)
    extents[cluster] = all_parts.extents
    local, spanning = pd.factorize(all_parts.corner_labels)
    if len(spanning):
        members, _, offsets = Centred.of(all_parts.corners, local + 1)
        extents[spanning - 1] = measure_hulls(offsets, members.starts)
    columns = list_sizes(axes, counts, centres, variances, extents, len(axes))
    return pd.DataFrame(columns).assign(nearest_cluster_distance=find_nearest_others(centres))


def _corners(points: np.ndarray) -> np.ndarray:
    if len(points) <= _FEW_POINTS:
        return np.arange(len(points))
    try:
        return ConvexHull(points).vertices
    except QhullError:  # they are flat
        return np.unique(points, axis=0, return_index=True)[1]


def sorted_path(folder: Path, piece: int) -> Path:
    return folder / f"sorted-{piece}"


def sort_into_tiles(
    pieces: TableParts, piece: int, tiling: PointTiling, margin: float
) -> np.ndarray:
    """Write a piece's points tile by tile, and give the place at which each tile starts."""
    columns = pieces.positions(piece)
    finite = np.flatnonzero(np.isfinite(columns[0])).astype(np.int32)
    members = list(tiling.members(columns, finite, margin))
    records = np.empty(sum(map(len, members)), _record_type(len(columns)))
    records["row"] = rows = np.concatenate(members)
    for axis, values in enumerate(columns):
        records["position"][:, axis] = values.take(rows)
    save_whole(sorted_path(pieces.folder, piece), records.tofile)
    return np.cumsum([0, *map(len, members)])


class Seams(NamedTuple):
    """What is needed to join a tile's clusters to those of the others."""

    smallest: np.ndarray
    """(clusters, d): the lexicographically smallest core point of each."""
    rows: np.ndarray
    """The table's rows that are core here, and may lie in another tile too."""
    clusters: np.ndarray
    """Their clusters, from 0."""


@dataclass(frozen=True, eq=False)
class PointTile:
    number: int
    box: Box
    margin: float
    pieces: TableParts
    starts: np.ndarray
    stops: np.ndarray
    """Where its points lie in the sorted file of each piece."""

    def find_seams(self, method: DBSCAN) -> Seams:
        points, rows, piece_of = self._read()
        fit = method.fit(points)
        if not fit.n_clusters:
            return Seams(points[:0], np.empty(0, np.int64), np.empty(0, np.int32))
        core = np.flatnonzero(fit.core)  # type: ignore[attr-defined]
        points, clusters = points[core], fit.labels[core] - 1
        shared = ~self.box.holds(points, -2 * self.margin)
        first_rows = np.cumsum(self.pieces.sizes) - self.pieces.sizes
        rows = first_rows[piece_of[core[shared]]] + rows[core[shared]]
        return Seams(_smallest(points, clusters), rows, clusters[shared])

    def label(
        self, method: DBSCAN, ids: np.ndarray, spanning: np.ndarray
    ) -> tuple[np.ndarray, PartialClusters]:
        """Write the labels of the tile's own rows, given the final id of each of its clusters.

        The ids decide where border points go, so the tile is clustered again. Gives the place at
        which each piece's rows start, and the measurements. `spanning` ids lie in other tiles too.
        """
        points, rows, piece_of = self._read()
        labels = np.zeros(len(points), np.int32)
        if len(ids):
            usable = Rows(points, None, None)
            labels = method.fit_renumbered(usable, lambda local, _: ids[local - 1]).labels
        kept = np.flatnonzero(self.box.holds(points) & (labels > 0))
        records = np.empty(len(kept), _LABELLED)
        records["row"], records["label"] = rows[kept], labels[kept]
        save_whole(self._labels_path, records.tofile)
        starts = np.searchsorted(piece_of[kept], np.arange(len(self.starts) + 1))
        return starts, measure_parts(points.take(kept, axis=0), labels[kept], spanning)

    def copy_labels(self, start: int, stop: int, labels: np.ndarray) -> None:
        """Enter a stretch of what `label` wrote into the labels of its piece."""
        records = _read_records(self._labels_path, _LABELLED, start, stop)
        labels[records["row"]] = records["label"]

    @property
    def _labels_path(self) -> Path:
        return self.pieces.folder / f"labels-{self.number}"

    def _read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points of the tile and its margin, each one's row in its piece, and that piece."""
        kind, sizes = _record_type(len(self.pieces.axes)), self.stops - self.starts
        points = np.empty((sizes.sum(), len(self.pieces.axes)))
        rows = np.empty(len(points), np.int32)
        for piece, end in zip(np.flatnonzero(sizes), np.cumsum(sizes[sizes > 0]), strict=True):
            path = sorted_path(self.pieces.folder, int(piece))
            records = _read_records(path, kind, self.starts[piece], self.stops[piece])
            own = slice(end - len(records), end)
            points[own], rows[own] = records["position"], records["row"]
        return points, rows, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def _record_type(dims: int) -> np.dtype:
    return np.dtype([("position", np.float64, (dims,)), ("row", np.int32)])


def _read_records(path: Path, kind: np.dtype, start: int, stop: int) -> np.ndarray:
    return np.fromfile(path, kind, stop - start, offset=start * kind.itemsize)


def _smallest(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    smallest = np.full((points.shape[1], clusters.max() + 1), np.inf)
    for axis, least in enumerate(smallest):
        np.minimum.at(least, clusters, points[:, axis])
        tied = points[:, axis] == least[clusters]
        points, clusters = points[tied], clusters[tied]
    return smallest.T
