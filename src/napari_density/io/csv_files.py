"""Writing a table that a spreadsheet opens as it was meant."""

import codecs
import re
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from napari_density.model.progress import stage
from napari_density.model.results import Result
from napari_density.model.units import ascii_unit
from napari_density.model.whole_files import FilePath, written_whole
from napari_density.neighbours.threads import map_threads, thread_count

_CELLS_AT_ONCE = 500_000
_FORMULA = r"^(?:[\s\v\pZ]*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"(?i)^\s*[+-](?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan|-?)$"
_FIRST_CELLS = 100


def write_csv(table: pd.DataFrame, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a table as UTF-8 CSV, whole or not at all.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    with written_whole(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        append_csv(table, file, header=True)


def append_csv(table: pd.DataFrame, file: BinaryIO, header: bool) -> None:
    """Write rows to an open file, below their column names if they are its first."""
    # pandas' own writer formats cell by cell, and Arrow's quotes all text and drops the ".0".
    names = _text(pd.Series(table.columns, dtype=object))
    columns = [pa.array(each) if _is_numeric(each) else _text(each) for _, each in table.items()]
    if header:
        # Without a byte-order mark Excel misreads "µm"; with one, plain readers trip over it.
        if not all(map(_is_ascii, [names, *columns])):
            file.write(codecs.BOM_UTF8)
        file.write(f"{','.join(_written(names).fill_null('').to_pylist())}\n".encode())
    step = max(1, _CELLS_AT_ONCE // max(1, len(columns)))
    blocks = [
        [own[start : start + step] for own in columns] for start in range(0, len(table), step)
    ]
    for done in range(0, len(blocks), threads := thread_count()):
        with stage("Writing the table", done / len(blocks), min(1, (done + threads) / len(blocks))):
            file.writelines(map_threads(_lines, blocks[done : done + threads]))


def _lines(columns: list[pa.Array]) -> memoryview:
    """The bytes of some rows. Arrow keeps an array's strings end to end, as the file wants them."""
    *cells, last = map(_written, columns)
    lines = _join(*cells, _join(last, "\n"), between=",")
    lines = lines.combine_chunks() if isinstance(lines, pa.ChunkedArray) else lines
    _, offsets, content = lines.buffers()
    return memoryview(content)[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    """Row by row. An empty cell adds nothing."""
    given = (*parts, between)
    texts = (pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in given)
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def _is_numeric(cells: pd.Series) -> bool:
    """Whether Arrow takes them as numbers, as it doesn't sparse or byte-swapped ones."""
    return bool(re.fullmatch(r"u?int\d+|float(32|64)", str(cells.dtype).lower()))


def _is_ascii(cells: pa.Array) -> bool:
    is_text = pa.types.is_large_string(cells.type)
    return not is_text or pc.all(pc.string_is_ascii(cells), min_count=0).as_py()


def _text(cells: pd.Series) -> pa.Array:
    return pa.array(cells.astype("string[pyarrow]"), pa.large_string())


def _inert(text: pa.Array) -> pa.Array:
    """Text that no spreadsheet runs, quoted where it must be."""
    with suppress(pa.ArrowInvalid):  # numbers that are kept as the file spelled them need neither
        for cells in (text[:_FIRST_CELLS], text):  # each cell that fails is slow
            cells.cast(pa.float64())
        return text
    matches = pc.match_substring_regex
    if pc.any(risky := matches(text, _FORMULA)).as_py():
        risky = pc.and_not(risky, matches(text, _SIGNED_NUMBER))
        text = pc.if_else(risky, _join("'", text), text)
    if pc.any(needs_quotes := matches(text, '[",\r\n]')).as_py():
        quoted = _join('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(needs_quotes, quoted, text)
    return text


def _written(cells: pa.Array) -> pa.Array:
    """Numbers in the fewest digits that give them back. A whole float still reads as a float."""
    if pa.types.is_large_string(cells.type):
        return _inert(cells)
    text = cells.cast(pa.large_string())
    if not pa.types.is_floating(cells.type):
        return text
    # ThunderSTORM reads an exponent only after a capital E, and without a plus sign.
    text = pc.replace_substring(pc.replace_substring(text, "e+", "E"), "e", "E")
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return pc.if_else(whole, _join(text, ".0"), text)


def export_table(result: Result, table: pd.DataFrame | None = None) -> pd.DataFrame:
    """A table with its unit of length in a last column, since a CSV has no other place for it."""
    table, unit = result.table if table is None else table, result.length_unit
    return table.assign(length_unit=ascii_unit(unit)) if unit else table
