"""Writing a table that a spreadsheet opens as it was meant."""

import codecs
import re
from collections.abc import Iterable
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from napari_density.model.progress import report
from napari_density.model.whole_files import FilePath, written_whole

_CELLS_AT_ONCE = 500_000
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_HARMLESS = (
    r"(?i)\s*[+-](?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan|-?)"  # -1.5 is no formula
)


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
    columns = [
        pa.array(cells) if _is_numeric(cells) else _text(cells) for _, cells in table.items()
    ]
    step = max(1, _CELLS_AT_ONCE // max(1, len(columns)))
    if header:
        # Without a byte-order mark Excel misreads "µm"; with one, plain readers trip over it.
        if not all(map(_is_ascii, [names, *columns])):
            file.write(codecs.BOM_UTF8)
        file.write(_joined(names.fill_null("").to_pylist(), ","))
    for start in range(0, len(table), step):
        report(start / len(table))
        cells = [_written(column[start : start + step]) for column in columns]
        lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
        file.write(_joined(lines.to_pylist(), "\n"))


def _joined(parts: Iterable[str], separator: str) -> bytes:
    return f"{separator.join(parts)}\n".encode()


def _is_numeric(cells: pd.Series) -> bool:
    """Whether Arrow takes them as numbers, as it doesn't sparse or byte-swapped ones."""
    return bool(re.fullmatch(r"u?int\d+|float(32|64)", str(cells.dtype).lower()))


def _is_ascii(cells: pa.Array) -> bool:
    is_text = pa.types.is_large_string(cells.type)
    return not is_text or pc.all(pc.string_is_ascii(cells), min_count=0).as_py()


def _text(cells: pd.Series) -> pa.Array:
    """Anything but numbers, made inert, and quoted where it must be."""
    text = cells.astype("string[pyarrow]")
    risky = text.str.contains(_FORMULA, na=False)
    if (risky := risky & ~text.str.fullmatch(_HARMLESS, na=True)).any():
        text = text.mask(risky, "'" + text)
    if (needs_quotes := text.str.contains('[",\r\n]', na=False)).any():
        text = text.mask(needs_quotes, '"' + text.str.replace('"', '""') + '"')
    return pa.array(text, pa.large_string())


def _written(cells: pa.Array) -> pa.Array:
    """Numbers in the fewest digits that give them back. A whole float still reads as a float."""
    text = cells.cast(pa.string())
    if not pa.types.is_floating(cells.type):
        return text
    # ThunderSTORM reads an exponent only after a capital E, and without a plus sign.
    text = pc.replace_substring(pc.replace_substring(text, "e+", "E"), "e", "E")
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return pc.if_else(whole, pc.binary_join_element_wise(text, ".0", ""), text)
