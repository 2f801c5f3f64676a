"""Delimited text: reading the rows below the header."""

import io
import re
import warnings
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd

from napari_density.io.tables.layout import NUMBER, cells_of, find_layout
from napari_density.io.tables.numbers import MISSING, decimal_mark, numbers_if_all_are
from napari_density.io.tables.raw import RawTable
from napari_density.model.errors import InputError
from napari_density.model.progress import report

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SUMMARY_ROW = r"(?i:(?:grand )?total|sum|mean|average):?"
_HEAD_LINES = 500  # the header must lie within these
_HEAD_CELLS = 50_000  # these tell the decimal mark, and which columns hold codes
_CELLS_AT_ONCE = 1_000_000
_TAIL_LETTERS = 2**20


def decoded(content: bytes) -> str:
    """The text of a file."""
    from charset_normalizer import from_bytes

    # With no threshold on oddness, a table of digits is never turned down as gibberish.
    fitting = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1e9)
    best = min(fitting, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None:
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV.")
    return str(best)


def read_delimited(text: str, most_rows: int | None) -> RawTable:
    """The table in a text with any usual separator."""
    source = io.StringIO(text, newline=None)
    layout = find_layout([line.rstrip("\n") for line in islice(source, _HEAD_LINES)])
    rows = read_rows(source, layout.first_row, layout.names, layout.separator, most_rows)
    return RawTable(rows, layout.units)


def read_rows(
    source: io.StringIO, first_row: int, names: list[str], separator: str, most_rows: int | None
) -> pd.DataFrame:
    """The rows from a line on, with numbers as numbers and everything else as it stands."""
    size = source.seek(0, io.SEEK_END)

    def read(**options: Any) -> pd.DataFrame:
        source.seek(0)
        for _ in range(first_row):
            source.readline()
        parts = []
        with pd.read_csv(
            source,
            sep=r"\s+" if separator == " " else separator,
            names=names,
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=max(_HEAD_LINES, _CELLS_AT_ONCE // len(names)),
            **options,
        ) as reader:
            for part in reader:
                parts.append(part)
                report(source.tell() / size)
        return pd.concat(parts) if parts else pd.DataFrame(columns=names)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            head = read(nrows=min(_HEAD_LINES, _HEAD_CELLS // len(names) + 2), dtype="string")
            decimal = decimal_mark(head, separator)
            codes = [name for name in names if head[name].str.fullmatch(r"0\d+").any()]
            rows = read(
                nrows=most_rows,
                dtype=dict.fromkeys(codes, "string"),  # "007" is not 7
                decimal="." if separator == "," else decimal,
            )
    except pd.errors.ParserWarning:
        raise InputError(
            f"Its rows do not fit its {len(names)} column names, as they have more cells. Give "
            f"each column a name, row names included, and quote cells that hold {separator!r}."
        ) from None
    except pd.errors.ParserError as error:
        raise InputError(
            f"Its rows do not fit its {len(names)} column names (counting lines from the first "
            f"row of data: {str(error).strip()}) Correct the row, or quote cells that hold "
            f"{separator!r}."
        ) from None
    if most_rows is None:
        source.seek(max(0, size - _TAIL_LETTERS))
        _require_whole(rows, source.read().rpartition("\n")[2], separator)
    rows = _without_filler(rows)
    for name in rows:
        if rows[name].dtype.kind not in "biuf" and name not in codes:
            rows[name] = numbers_if_all_are(rows[name], decimal)
        elif rows[name].dtype.kind == "f" and head[name].str.fullmatch(r"-?\d+", na=True).all():
            with suppress(TypeError, OverflowError):  # a later row is no whole number after all
                rows[name] = rows[name].astype("Int64")  # so that 7 stays 7 beside empty cells
    return rows


def _require_whole(rows: pd.DataFrame, unended_line: str, separator: str) -> None:
    """A file that breaks off within a number would give a point in the wrong place."""
    cells = cells_of(unended_line, separator)
    if not (cells and NUMBER.fullmatch(cells[-1]) and len(rows) > 1):
        return
    is_total = re.fullmatch(_SUMMARY_ROW, cells[0])
    if not is_total and 1 < len(cells) < rows.shape[1] and rows.iloc[:-1, -1].notna().all():
        raise InputError(
            "Its last row stops short, as if it were cut off. Copy it again, or remove that row."
        )


def _without_filler(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, comments, repeated headers, a footer, and empty columns with no name."""
    first = rows.iloc[:, 0]
    filler = rows.isna().all(axis=1)
    if first.dtype.kind not in "biuf":
        text = first.astype("string").str.strip()
        alone = rows.iloc[:, 1:].isna().all(axis=1)
        at_end = (~alone & ~text.str.fullmatch(_SUMMARY_ROW, na=False))[::-1].cumsum()[::-1] == 0
        worded = ~text.str.lower().isin(MISSING) & ~text.str.fullmatch(NUMBER.pattern, na=True)
        filler |= worded & (at_end | (alone & text.str.startswith("#", na=False)))
        filler |= alone & text.isin([""])
        filler |= text.isin([first.name]) & rows.iloc[:, -1].isin([rows.columns[-1]])
    unnamed = [n for n in rows if n.startswith("column ") and rows[n].isna().all()]
    return rows[~filler].drop(columns=unnamed).reset_index(drop=True)
