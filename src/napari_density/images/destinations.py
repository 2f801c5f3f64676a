"""Where the labels of a job go: into memory, or into an OME-Zarr store."""

import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_density.images.job import ImageJob
from napari_density.images.measuring.tables import Measured
from napari_density.images.measuring.windows import LabelledImage
from napari_density.images.tiling import (
    SIDE_MULTIPLE,
    Tile,
    Tiling,
    labels_fit_in_memory,
    rename_pieces,
)
from napari_density.io.results import LABEL_STORE, NUCLEI_STORE, SPOTS, TABLE, TRACKS
from napari_density.model.picture import Picture, reorder
from napari_density.model.progress import report
from napari_density.model.whole_files import OF_IMAGE, STORE, FilePath, full_path, written_together
from napari_density.running.dask_tasks import cluster_client, compute

_COARSEST_SIDE = 1024


def _name_beside(output: FilePath, ending: str) -> Path:
    """NAME_ending, for a store NAME.zarr, NAME.ome.zarr or NAME_labels.ome.zarr."""
    path = Path(output)
    name = path.name.removesuffix(".zarr").removesuffix(".ome").removesuffix("_labels")
    return path.with_name(f"{name}_{ending}")


class Destination(ABC):
    """It holds the labels and, for cells that have them, the nuclei's."""

    pieces: Any
    """An array for each tile's own numbering, with the axes T, Z, Y and X."""
    client: Any = None
    """The Dask cluster that is to do the work, if any."""

    def __init__(self, job: ImageJob, tiling: Tiling) -> None:
        self.job, self.tiling = job, tiling
        self.shape = (job.image.n_frames, *job.image.shape_zyx)

    @abstractmethod
    def write_labels(self, ids: list[np.ndarray]) -> LabelledImage:
        """Give each tile's pieces their final labels, and return what is to be measured."""

    def write_tables(self, measured: Measured) -> None:  # noqa: B027
        """Beside a store. In memory there is nothing to do."""

    @abstractmethod
    def arrays(self) -> tuple[list[Any], Any]:
        """Once all is written: the labels with any coarser levels, and the nuclei or None."""

    def _labelled_image(self, labels: Picture, nuclei: Picture | None = None) -> LabelledImage:
        image, mask = self.job.image, self.job.mask
        return LabelledImage(image, labels, mask, nuclei, self.client, prod(self.tiling.sides))


@contextmanager
def open_destination(
    job: ImageJob, tiling: Tiling, output: FilePath | None, overwrite: bool
) -> Iterator[Destination]:
    """Memory, where the labels fit and no `output` is named. Without one, a store is temporary."""
    if output is None and labels_fit_in_memory(job.image):
        yield InMemory(job, tiling)
        return
    scratch = None if output else _Scratch()
    path = full_path(output or Path(scratch.name if scratch else "", LABEL_STORE))
    stores = [path] if job.options.nuclei is None else [path, _name_beside(path, NUCLEI_STORE)]
    tables = {_name_beside(path, TABLE): OF_IMAGE, _name_beside(path, SPOTS): ""}
    tables |= {_name_beside(path, TRACKS): ""} if job.options.track else {}
    with written_together(dict.fromkeys(stores, STORE) | tables, overwrite) as drafts:
        yield InStore(job, tiling, stores, drafts[: len(stores)], scratch)


class InMemory(Destination):
    def __init__(self, job: ImageJob, tiling: Tiling) -> None:
        super().__init__(job, tiling)
        self.pieces = np.zeros(self.shape, np.int32)

    def write_labels(self, ids: list[np.ndarray]) -> LabelledImage:
        for tile, own in zip(self.tiling.tiles, ids, strict=True):
            report()
            if np.any(own != np.arange(len(own))):
                core = self.pieces[tile.frame][tile.core]
                core[:] = rename_pieces(core, own)
        self._parts = _parts(self.pieces, with_nuclei=self.job.options.nuclei is not None)
        return self._labelled_image(*(Picture(part, "TZYX") for part in self._parts))

    def arrays(self) -> tuple[list[Any], Any]:
        axes = self.job.image.label_axes
        labels, *nuclei = (np.ascontiguousarray(reorder(p, "TZYX", axes)) for p in self._parts)
        return [labels], nuclei[0] if nuclei else None


class _Scratch:
    """A temporary folder that lasts as long as this object does."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="napari-density-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


class InStore(Destination):
    """No task reads what it writes, and no two share a chunk, so any can be run again."""

    def __init__(
        self,
        job: ImageJob,
        tiling: Tiling,
        paths: list[Path],
        drafts: list[Path],
        scratch: _Scratch | None,
    ) -> None:
        import zarr

        from napari_density.images.files.label_store import create_labels

        super().__init__(job, tiling)
        self._paths, self._drafts, self._scratch = paths, drafts, scratch
        self.client = None if scratch else cluster_client()
        steps = [1]
        while max(self.shape[2:]) > _COARSEST_SIDE * steps[-1] and steps[-1] < SIDE_MULTIPLE:
            steps.append(2 * steps[-1])
        self._stores = [
            dict(zip(steps, create_labels(draft, job.image, tiling.sides, steps), strict=True))
            for draft in drafts
        ]
        self.pieces = zarr.create_array(
            drafts[0] / "pieces", shape=self.shape, chunks=(1, *tiling.sides), dtype="i4"
        )

    def write_labels(self, ids: list[np.ndarray]) -> LabelledImage:
        from napari_density.images.files.label_store import open_labels

        axes = self.job.image.stored_axes
        write = partial(_write_tile, self.pieces, self._stores, axes)
        calls = [(partial(write, *pair),) for pair in zip(self.tiling.tiles, ids, strict=True)]
        compute(calls, self.tiling.at_once, self.client)
        shutil.rmtree(self._drafts[0] / "pieces")
        return self._labelled_image(*(Picture(open_labels(each)[0], axes) for each in self._drafts))

    def write_tables(self, measured: Measured) -> None:
        from napari_density.io.csv_files import write_csv

        tables = {TABLE: measured.table, SPOTS: measured.spots, TRACKS: measured.tracks}
        for ending, table in tables.items():
            if table is not None:
                write_csv(table, _name_beside(self._drafts[0], ending))

    def arrays(self) -> tuple[list[Any], Any]:
        import dask.array as da

        from napari_density.images.files.label_store import open_labels

        axes, lazy = (self.job.image.stored_axes, self.job.image.label_axes), []
        for stored in map(open_labels, self._paths):
            if self._scratch:  # the folder goes with the last reference to it
                weakref.finalize(stored[0].store, lambda _: None, self._scratch)
            lazy.append([reorder(da.from_array(a, a.chunks, name=False), *axes) for a in stored])
        return lazy[0], lazy[1][0] if len(lazy) > 1 else None


def _parts(signed: np.ndarray, *, with_nuclei: bool) -> list[np.ndarray]:
    """The labels, and after them any nuclei."""
    return [abs(signed), np.maximum(-signed, 0)] if with_nuclei else [signed]


def _write_tile(
    pieces: Any, stores: list[dict[int, Any]], axes: str, tile: Tile, ids: np.ndarray
) -> None:
    parts = _parts(rename_pieces(pieces[tile.frame, *tile.core], ids), with_nuclei=len(stores) > 1)
    depth, *across = tile.core
    for labels, levels in zip(parts, stores, strict=True):
        for step, level in levels.items():
            window = (depth, *(slice(cut.start // step, -(-cut.stop // step)) for cut in across))
            thinned = reorder(labels[:, ::step, ::step], "ZYX", axes)
            level[Picture(level, axes).index(tile.frame, window)] = thinned
