"""A table as batches of rows, with its numbers as a spreadsheet may have written them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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

MISSING = [
    *("", "none", "nan", "-nan", "na", "n/a", "null", "-", "--", "<na>"),
    *("#n/a", "#div/0!", "#num!", "#value!", "#ref!", "#name?"),
]
"""What programs and spreadsheets write for a number that they don't have, in lower case."""
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPING = {".": "[, '’\u00a0\u202f]", ",": "[. '’\u00a0\u202f]"}
"""What may part the thousands, beside each decimal mark."""
_FIRST_ROWS = 200
_TRUTH = "(?i:true|false)"

PARQUET_SUFFIXES = (".parquet", ".pq")
HEAD_ROWS, RUN_ROWS = 500, 2**16
TEXT = pd.StringDtype("pyarrow")
_BATCH_ROWS, _BATCH_BYTES = 2**20, 2**26
# The type that holds a column's batches, by NumPy's kinds of those. Any other mixture is text.
_TYPES = {"": pa.float64(), "b": pa.bool_(), "i": pa.int64(), "f": pa.float64(), "fi": pa.float64()}


def _number_pattern(decimal: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{_GROUPING[decimal]}\d{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}|(?i:inf|infinity))"


def _tidy_cells(cells: pd.Series) -> pd.Series:
    """The cells that hold something, as tidy text."""
    text = cells.dropna().astype("string").str.strip().str.replace("−", "-")
    return text[~text.str.lower().isin(MISSING)]


def _fits(text: pd.Series, decimal: str) -> pd.Series:
    return text.str.fullmatch(_number_pattern(decimal))


def decimal_mark(rows: pd.DataFrame, separator: str) -> str:
    """Whether a table, read as text, has decimal points or decimal commas."""
    text = _tidy_cells(pd.Series(rows.to_numpy().ravel()))
    point, comma = _fits(text, "."), _fits(text, ",")
    only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if only_point or only_comma:
        return "," if only_comma + (separator == ";") > only_point else "."
    doubtful = text[point & text.str.contains(",")]
    if len(doubtful) and separator != ";":
        raise InputError(
            f"{doubtful.iloc[0]} could have a decimal comma or a thousands separator. "
            "Save the table without thousands separators, or with decimal points."
        )
    return "," if len(doubtful) else "."


def holds_numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    """Whether each cell is a number, or stands for a missing one."""
    return _fits(_tidy_cells(cells), decimal).reindex(cells.index, fill_value=True).to_numpy(bool)


def parse_cells(cells: pd.Series, decimal: str) -> pd.Series:
    """A column of text as numbers or as truth values, if all of it is. Codes stay text."""
    head = cells.dropna().head(_FIRST_ROWS)
    if head.empty:
        return pd.Series(np.nan, cells.index)
    if head.str.fullmatch(_TRUTH).all() and cells.str.fullmatch(_TRUTH, na=False).all():
        return (cells.str.lower() == "true").astype(bool)
    if not _fits(first := _tidy_cells(head), decimal).all() or _are_codes(first):
        return cells
    if decimal == "." or not cells.str.contains(".", regex=False).any():
        plain = pa.array(cells if decimal == "." else cells.str.replace(",", "."))
        for kind in [pa.int64()] * bool(head.str.fullmatch(r"-?\d+").all()) + [pa.float64()]:
            with suppress(pa.ArrowInvalid):  # the quick way, for a column with nothing odd in it
                with_gaps = {pa.int64(): pd.Int64Dtype()} if plain.null_count else {}
                return plain.cast(kind).to_pandas(types_mapper=with_gaps.get).copy()
    text = _tidy_cells(cells)
    return _parse(text, decimal).reindex(cells.index) if _fits(text, decimal).all() else cells


def _are_codes(text: pd.Series) -> bool:
    """Such as "007", the well "1E5", or an id with more digits than a number keeps."""
    wells = len(text) and text.str.fullmatch(r"\d+E\d+").all()
    return bool(wells or text.str.fullmatch(r"0\d+|\d{19,}").any())


def mend_decimals(cells: pd.Series, decimal: str) -> pd.Series:
    """Numbers with the same digits, but fit for a file that has commas between its cells."""
    if decimal == ".":
        return cells
    return cells.str.replace(_GROUPING[decimal], "", regex=True).str.replace(",", ".")


def convert_to_numbers(cells: pd.Series, rows_before: int = 0) -> np.ndarray:
    """A column that has to hold numbers, with NaN where one is missing."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)
    text = _tidy_cells(cells.reset_index(drop=True))
    decimal = max(".,", key=lambda mark: _fits(text, mark).sum())
    if len(wrong := text[~_fits(text, decimal)]):
        row = rows_before + wrong.index[0] + 1
        raise InputError(
            f"Column {cells.name!r} holds {wrong.iloc[0][:40]!r} in data row {row}, "
            "where a number belongs. Correct or remove that row, or pick another column."
        )
    numbers = _parse(text, decimal).reindex(range(len(cells)))
    return numbers.to_numpy(dtype=np.float64, na_value=np.nan)


def _parse(text: pd.Series, decimal: str) -> pd.Series:
    plain = text.str.replace(_GROUPING[decimal], "", regex=True).str.replace(decimal, ".")
    whole = len(plain) and plain.str.fullmatch(r"-?\d{1,18}").all()
    return plain.astype("Int64") if whole else plain.astype(object).astype(np.float64)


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
