"""A table as batches of rows, which a run in tiles takes in turn and any other joins."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from napari_density.io.csv_files import append_csv
from napari_density.model.errors import InputError
from napari_density.model.point_table import name_aside
from napari_density.neighbours.threads import map_threads
from napari_density.points.files.columns import RawTable, name_all_columns
from napari_density.points.files.numbers import mend_decimals, parse_cells

PARQUET_SUFFIXES = (".parquet", ".pq")
HEAD_ROWS, RUN_ROWS = 500, 2**16
TEXT = pd.StringDtype("pyarrow")
_BATCH_ROWS, _BATCH_BYTES = 2**20, 2**26
# The type that holds a column's batches, by NumPy's kinds of those. Any other mixture is text.
_TYPES = {"": pa.float64(), "b": pa.bool_(), "i": pa.int64(), "f": pa.float64(), "fi": pa.float64()}


@dataclass(frozen=True, eq=False)
class TableStream:
    """A table that can be read again and again, always in the same batches."""

    name: str
    first_rows: pa.Table
    read: Callable[[list[str] | None], Iterable[pa.Table]]
    """Runs of rows, with at least the named columns, or with all."""
    units: dict[str, str] = field(default_factory=dict)
    pixel_nanometres: tuple[float, float] | None = None
    decimal: str | None = None
    """The decimal mark of a text file, whose cells come as text. None for a format with types."""
    _kinds: dict[str, set[str]] = field(default_factory=dict)
    """What `parse` has met in each column of a text file that is not empty."""

    @property
    def schema(self) -> pa.Schema:
        return self.first_rows.schema

    @cached_property
    def head(self) -> RawTable:
        return self.parse(self.first_rows)

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """One or more batches, with at least the named columns."""
        most = min(_BATCH_ROWS, _BATCH_BYTES // (16 * len(self.schema)))
        held: list[pa.RecordBatch] = []
        with naming_errors(self.name):
            for run in (run for part in self.read(columns) for run in part.to_batches(RUN_ROWS)):
                if sum(map(len, held)) >= most:
                    yield pa.Table.from_batches(held)
                    held = []
                held.append(run)
        yield pa.Table.from_batches(held) if held else self.first_rows[:0]

    def parse(self, batch: pa.Table) -> RawTable:
        """Rows with their numbers as numbers, and beside them the text that those were."""
        if self.decimal is None:
            return RawTable(name_all_columns(_as_frame(batch)), self.units, self.pixel_nanometres)
        cells = dict(batch.to_pandas(types_mapper=lambda _: TEXT).items())
        parse = partial(parse_cells, decimal=self.decimal)
        parsed = dict(zip(cells, map_threads(parse, list(cells.values())), strict=True))
        for name, values in parsed.items():
            if batch[name].null_count < len(batch):
                kind = values.dtype.kind if values.notna().any() else ""
                self._kinds.setdefault(name, set()).add(kind)
        rows = {name: parsed[name] for name in self._kept_names()}
        numeric = [name for name, values in rows.items() if values.dtype != TEXT]
        texts = {name: mend_decimals(cells[name], self.decimal) for name in numeric}
        table, verbatim = pd.DataFrame(rows, copy=False), pd.DataFrame(texts, copy=False)
        return RawTable(table, self.units, self.pixel_nanometres, verbatim=verbatim)

    def export(self, batch: pa.Table, with_types: bool) -> pa.Table:
        """A batch as it is saved. All batches must have been parsed, as each has a say in types."""
        if self.decimal is None:
            return batch
        columns = {}
        for name in self._kept_names():
            columns[name] = batch[name]
            if kind := _TYPES.get("".join(sorted(self._kinds.get(name, ())))):
                cells = batch[name].to_pandas(types_mapper=lambda _: TEXT)
                columns[name] = (
                    pa.array(parse_cells(cells, self.decimal)).cast(kind, safe=False)
                    if with_types
                    else pa.array(mend_decimals(cells, self.decimal))
                )
        return pa.table(columns)

    def _kept_names(self) -> list[str]:
        """A separator at the end of every line makes no column."""
        return [n for n in self.schema.names if n in self._kinds or not n.startswith("column ")]


@contextmanager
def naming_errors(name: object) -> Iterator[None]:
    """Begin the message of a failed read with the table's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {name}. {error}") from None
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"{error}. Check that it is complete"
        raise InputError(f"Cannot read {name}: {cause}.") from error


@contextmanager
def make_writer(
    path: Path, source: TableStream
) -> Iterator[Callable[[pa.Table, np.ndarray], None]]:
    """A function that adds a batch of `source` and its labels to a new Parquet or CSV file.

    A column that is called `label` already becomes `input_label`.
    """
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
    aside = name_aside("label", source.schema.names)

    def label(batch: pa.Table, labels: np.ndarray) -> pa.Table:
        batch = source.export(batch, with_types=is_parquet)
        names = [aside if name == "label" else name for name in batch.column_names]
        return pa.table([*batch.columns, labels], [*names, "label"])

    if not is_parquet:
        with path.open("wb") as file:
            yield lambda *rows: append_csv(_as_frame(label(*rows)), file, not file.tell())
        return
    schema = label(source.first_rows[:0], np.empty(0, np.int32)).schema
    # A dictionary of numbers is slow to try, and saves little.
    coded = [each.name for each in schema if not pa.types.is_primitive(each.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=coded) as writer:
        yield lambda *rows: writer.write_table(label(*rows))


def read_stored_labels(path: Path) -> object:
    """The labels in a file from `make_writer`, as a Dask array."""
    import dask.array as da

    if path.suffix.lower() not in PARQUET_SUFFIXES:
        import dask.dataframe as dd

        return dd.read_csv(path, usecols=["label"], dtype=np.int32)["label"].to_dask_array()
    groups = pq.read_metadata(path)
    sizes = tuple(groups.row_group(group).num_rows for group in range(groups.num_row_groups))
    read = partial(_row_group, path, "label")
    return da.map_blocks(read, chunks=(sizes,), dtype=np.int32, meta=np.empty(0, np.int32))


def _row_group(path: Path, name: str, block_id: tuple[int]) -> np.ndarray:
    with pq.ParquetFile(path) as file:
        return file.read_row_group(block_id[0], [name])[name].to_numpy()


def _as_frame(batch: pa.Table) -> pd.DataFrame:
    """Whole numbers stay whole beside missing ones, so that long ids are not rounded."""
    rows = batch.to_pandas()
    for name, cells in zip(batch.column_names, batch.columns, strict=True):
        if name in rows and cells.null_count and pa.types.is_integer(cells.type):
            whole = pd.UInt64Dtype() if cells.type == pa.uint64() else pd.Int64Dtype()
            rows[name] = whole.__from_arrow__(cells)
    return rows
