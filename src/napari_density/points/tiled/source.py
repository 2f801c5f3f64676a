"""Opening a large table, and copying its positions into pieces on disk."""

import sys
import uuid
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.model.units import canonical_unit
from napari_density.points.files.columns import apply_conventions, name_all_columns
from napari_density.points.files.formats import open_file, open_parquet
from napari_density.points.files.reading import common_unit, find_roles
from napari_density.points.files.streaming import TableStream, convert_to_numbers, naming_errors
from napari_density.running.dask_tasks import cluster_client, compute

TASKS_AT_ONCE = 4
"""On this machine's threads. Each holds a tile or a partition."""
_SAMPLE = 500_000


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
    calls = [
        (partial(_save_rows, path), rows) for path, rows in zip(paths, partitions, strict=True)
    ]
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
            np.save(
                folder / f"frames-{piece}.npy", convert_to_numbers(rows[roles["frame"]], before)
            )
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
