"""Tables too large for memory, read and written in batches of rows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from bs4 import UnicodeDammit
from pyarrow import csv

from napari_density.io.tables.formats import read_raw
from napari_density.io.tables.layout import find_layout
from napari_density.io.tables.numbers import as_numbers, holds_numbers, with_decimal_points
from napari_density.io.tables.raw import RawTable
from napari_density.io.tables.writing import append_csv
from napari_density.model.errors import InputError
from napari_density.model.point_table import name_aside

PARQUET_SUFFIXES = (".parquet", ".pq")
_BATCH_ROWS, _BATCH_BYTES = 2**20, 2**26
_HEAD_BYTES, _HEAD_ROWS = 2**18, 500
_READ_ROWS, _READ_BYTES = 2**16, 2**22
_LONG_ID = r"^\d{16,}$"  # more digits than a float keeps


@dataclass(frozen=True, eq=False)
class TableStream:
    """A table that can be read again and again, always in the same batches."""

    name: str
    head: RawTable
    """Its first rows, as the readers of whole tables understand them."""
    schema: pa.Schema
    read: Callable[[list[str] | None], Iterable[pa.Table]]
    """Small runs of rows, with the named columns or with all."""
    number_types: dict[str, pa.DataType] = field(default_factory=dict)
    """For a text file, the type that holds all the cells of a column which have been seen."""

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """One or more batches. A text file's cells come as text."""
        columns = None if self.number_types else columns  # every cell has a say in its type
        held: list[pa.Table] = []
        try:
            for part in self.read(columns):
                if sum(map(len, held)) >= self._batch_rows:
                    yield pa.concat_tables(held)
                    held = []
                held.append(part)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {self.name}: {error}. Correct the file.") from error
        yield pa.concat_tables(held) if held else self.schema.empty_table()

    @property
    def _batch_rows(self) -> int:
        return min(_BATCH_ROWS, _BATCH_BYTES // (16 * len(self.schema)))

    def widen_types(self, batch: pa.Table) -> None:
        """Let `number_types` hold this batch too: whole numbers, else floats, else text."""
        for name, kind in list(self.number_types.items()):
            if kind == pa.int64() and not _converts(batch[name], kind):
                is_id = pc.any(pc.match_substring_regex(batch[name], _LONG_ID)).as_py()
                kind = pa.string() if is_id else pa.float64()
            if kind == pa.float64() and not _converts(batch[name], kind):
                kind = pa.string()
            self.number_types[name] = kind

    def typed(self, batch: pa.Table) -> pa.Table:
        """A text file's batch with numbers as numbers, for a format that has types."""
        for name, kind in self.number_types.items():
            batch = batch.set_column(batch.column_names.index(name), name, batch[name].cast(kind))
        return batch


def open_parquet(paths: list[Path], name: str) -> TableStream:
    """One table from the files, in their order."""
    try:
        schemas = [pq.read_schema(path) for path in paths]
        schema = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {name} as one Parquet table: {error}.") from error

    def read(columns: list[str] | None) -> Iterator[pa.Table]:
        wanted = pa.schema([schema.field(column) for column in columns or schema.names])
        for path in paths:
            # With a buffer, even a file of one huge row group is read a little at a time.
            with pq.ParquetFile(path, buffer_size=_READ_BYTES, pre_buffer=False) as file:
                for rows in file.iter_batches(_READ_ROWS, columns=wanted.names, use_threads=False):
                    yield pa.table(rows).cast(wanted)

    head = next(read(None), schema.empty_table())[:_HEAD_ROWS]
    return TableStream(name, RawTable(head.to_pandas()), schema, read)


def open_delimited(path: Path, scratch: Path) -> TableStream:
    """A CSV file or the like. Its first lines are copied into the folder `scratch`."""
    try:
        with path.open("rb") as file:
            start = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    is_whole = len(start) < _HEAD_BYTES
    start = start if is_whole else start[: start.rfind(b"\n") + 1]
    guess = UnicodeDammit(start, user_encodings=["utf-8", "windows-1252"])
    if b"\0" in start:
        raise InputError(f"{path} cannot be read in parts. Save it as Parquet, or as UTF-8 CSV.")
    lines = (guess.unicode_markup or "").splitlines()[:_HEAD_ROWS]
    (copy := scratch / path.name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    try:
        head, layout = read_raw(copy), find_layout(lines)
    except InputError as error:
        raise InputError(str(error).replace(str(copy), str(path))) from None
    if not set(head.rows) <= set(layout.names):
        raise InputError(f"{path} cannot be read in parts. Save it as Parquet, or as UTF-8 CSV.")
    schema = pa.schema(dict.fromkeys(head.rows, pa.string()))
    reading = csv.ReadOptions(
        use_threads=False,
        block_size=_READ_BYTES,
        skip_rows=layout.first_row,
        column_names=layout.names,
        encoding=guess.original_encoding or "utf-8",
    )
    parsing = csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
    )
    as_text = csv.ConvertOptions(
        column_types=schema,
        include_columns=schema.names,
        null_values=[""],
        strings_can_be_null=True,
    )

    kinds = {"i": pa.int64(), "u": pa.int64(), "f": pa.float64()}
    types = {name: kinds.get(cells.dtype.kind, pa.string()) for name, cells in head.rows.items()}
    with_commas = list(head.verbatim) if head.decimal == "," else []

    def read(_: list[str] | None) -> Iterator[pa.Table]:
        if len(head.rows):
            with csv.open_csv(path, reading, parsing, as_text) as reader:
                yield from (_tidied(pa.table(rows), with_commas) for rows in reader)

    return TableStream(str(path), head, schema, read, types)


def _tidied(rows: pa.Table, with_commas: list[str]) -> pa.Table:
    """Rows of text without a repeated header, and with decimal points in the named columns."""
    first, last = (pc.equal(rows[end], rows.column_names[end]) for end in (0, -1))
    if pc.any(is_header := pc.and_(first, last).fill_null(False)).as_py():
        rows = rows.filter(pc.invert(is_header))
    for name in with_commas:
        cells = rows[name].to_pandas()
        cells = cells.mask(holds_numbers(cells, ","), with_decimal_points(cells))
        rows = rows.set_column(rows.column_names.index(name), name, pa.array(cells, pa.string()))
    return rows


def floats_in(batch: pa.Table, name: str, rows_before: int) -> np.ndarray:
    """A column that has to hold numbers, with NaN where one is missing."""
    if _converts(batch[name], pa.float64()):
        return batch[name].cast(pa.float64(), safe=False).to_numpy()
    return as_numbers(batch[name].to_pandas().rename(name), rows_before)  # such as "N/A"


@contextmanager
def labelled_writer(
    path: Path, source: TableStream
) -> Iterator[Callable[[pa.Table, np.ndarray], None]]:
    """A function that adds a batch of `source` and its labels to a new Parquet or CSV file.

    A column that is called `label` already becomes `input_label`.
    """
    aside = name_aside("label", source.schema.names)
    names = [aside if name == "label" else name for name in source.schema.names]

    def labelled(batch: pa.Table, labels: np.ndarray) -> pa.Table:
        return batch.rename_columns(names).append_column("label", pa.array(labels))

    if path.suffix.lower() not in PARQUET_SUFFIXES:
        with path.open("wb") as file:
            yield lambda *rows: append_csv(_as_frame(labelled(*rows)), file, not file.tell())
        return
    schema = labelled(source.typed(source.schema.empty_table()), np.empty(0, np.int32)).schema
    # A dictionary of numbers is slow to try, and saves little.
    coded = [each.name for each in schema if not pa.types.is_primitive(each.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=coded) as writer:
        yield lambda batch, labels: writer.write_table(labelled(source.typed(batch), labels))


def stored_labels(path: Path) -> object:
    """The labels in a file from `labelled_writer`, as a Dask array."""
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
    """Whole numbers stay whole beside missing ones."""
    whole = {
        pa.int64(): pd.Int64Dtype(),
        pa.uint64(): pd.UInt64Dtype(),
        pa.int32(): pd.Int32Dtype(),
    }
    return batch.to_pandas(types_mapper=whole.get)


def _converts(cells: pa.ChunkedArray, kind: pa.DataType) -> bool:
    try:
        cells.cast(kind, safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False
    return True
