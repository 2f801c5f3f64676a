"""The work on one piece or one tile. It runs here or on a Dask worker, and may run twice.

A tile's margin is two radii wide. Points in its inner half have all their neighbours at hand, so
they are core just if they are in the whole. Those in the outer half may wrongly seem not to be
core, but never wrongly to be. So each of a tile's clusters is part of one true cluster, and every
link from one of the tile's own core points is found.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_density.methods.dbscan import DBSCAN
from napari_density.points.partial_clusters import PartialClusters, partial_clusters
from napari_density.points.tiled.source import TableParts, save_whole
from napari_density.points.tiling import Box, PointTiling

_LABELLED = np.dtype([("row", np.int32), ("label", np.int32)])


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
            labels = method.fit_renumbered(points, lambda local, _: ids[local - 1]).labels
        kept = np.flatnonzero(self.box.holds(points) & (labels > 0))
        records = np.empty(len(kept), _LABELLED)
        records["row"], records["label"] = rows[kept], labels[kept]
        save_whole(self._labels_path, records.tofile)
        starts = np.searchsorted(piece_of[kept], np.arange(len(self.starts) + 1))
        return starts, partial_clusters(points.take(kept, axis=0), labels[kept], spanning)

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
