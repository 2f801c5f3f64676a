"""Delimited text: from the lines below the header to cells, a block of lines at a time."""

import csv
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4 import UnicodeDammit

from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.points.files.layout import NUMBER, Layout, find_layout, remove_padding
from napari_density.points.files.streaming import (
    HEAD_ROWS,
    MISSING,
    TEXT,
    TableStream,
    decimal_mark,
    holds_numbers,
)

HEAD_LINES = 500
"""The header must lie within these."""
_BLOCK_LETTERS, _HEAD_LETTERS = 2**24, 2**18
_RUN_BYTES, _MOST_LINES_A_CELL = 2**21, 1000
_ELYRA_FOOTER = re.compile(r"\n\x00\n+(?=[A-Za-z])")  # a NUL, then a description of the image
_SUMMARY_ROW = r"(?i:(?:grand )?total|sum|mean|average):?"
_OPEN_QUOTE = "A quotation mark in it is never closed. Remove it, or add the second."
_FOOTER_ROWS = 100  # at most so many totals close a table


def open_delimited(path: Path) -> TableStream:
    """A text file with any usual separator, in UTF-8, UTF-16 or Windows-1252."""
    with path.open("rb") as file:
        parts = iter(lambda: file.read(_HEAD_LETTERS) + file.readline(), b"")
        telling = next((part for part in parts if not part.isascii()), b"any text")
    telling += bytes(len(telling) % 2)  # a line of UTF-16 ends in two bytes
    encoding = UnicodeDammit(telling, user_encodings=["utf-8", "windows-1252"]).original_encoding

    def open_text() -> TextIO:
        return path.open(encoding=encoding, errors="replace")

    with open_text() as text:
        layout = find_layout([_clean(line).removesuffix("\n") for line in islice(text, HEAD_LINES)])
    with open_text() as text:
        head = next(_read_blocks(text, layout, _HEAD_LETTERS))[0].head(HEAD_ROWS)
    decimal = decimal_mark(head, layout.separator)
    schema = pa.schema(dict.fromkeys(layout.names, pa.large_string()))

    def read(_: list[str] | None) -> Iterator[pa.Table]:
        with open_text() as text:
            for cells, widths, is_last in _read_blocks(text, layout, _BLOCK_LETTERS):
                report(text.buffer.tell() / path.stat().st_size)
                _require_full_rows(cells, widths, decimal, is_last)
                yield pa.table(cells, schema)

    first = pa.table(head, schema)
    return TableStream(str(path), first, read, layout.units, layout.pixel_nanometres, decimal)


def _clean(text: str) -> str:
    return text.replace("\0", "").replace("\ufeff", "")


def _read_blocks(file: TextIO, layout: Layout, letters: int) -> Iterator[tuple[Any, Any, bool]]:
    """Cells as text, indexed by their row from 0; each row's width; and whether they are the last.

    The last block is never a short one, so that it holds the whole footer.
    """
    for _ in range(layout.first_row):
        file.readline()
    text, start, tracks, is_last = _read_rows(file, letters), 0, count(1), False
    while not is_last:
        following = _read_rows(file, letters)
        if is_last := len(following) < letters:
            text += following
        if "\0" in text or "\ufeff" in text:
            text = _clean(_ELYRA_FOOTER.split(text, 1)[0])
        if layout.track_fields is not None:
            text = _unfold_tracks(text, layout.track_fields, len(layout.names) - 1, tracks)
        cells, widths, spilling = _split_cells(text, layout, start)
        cells = _drop_filler(cells, is_last)
        if len(rows := cells.index.intersection(spilling)):
            raise InputError(
                f"Its rows do not fit its {len(layout.names)} column names: data row {rows[0] + 1} "
                f"has {widths[rows[0]]} cells. Give each column a name, row names included, and "
                f"quote cells that hold {layout.separator!r}."
            )
        yield cells, widths, is_last
        text, start = following, start + len(widths)


def _read_rows(file: TextIO, letters: int) -> str:
    """So many letters and the rest of their last row, in which a quoted cell may span lines."""
    parts = [file.read(letters), file.readline()]
    quotes = sum(part.count('"') for part in parts if '"' in part)
    while quotes % 2 and len(parts) < _MOST_LINES_A_CELL:
        parts.append(file.readline())
        quotes += parts[-1].count('"')
    return "".join(parts)


def _unfold_tracks(text: str, leading: int, width: int, numbers: Iterator[int]) -> str:
    """A line of rapidSTORM's holds a track's own fields, a count, and then that many rows."""
    lines = []
    for line, number in zip(filter(str.strip, text.split("\n")), numbers, strict=False):
        length, *cells = line.split()[leading:] or [""]
        if not length.isdecimal() or len(cells) != int(length) * width:
            raise InputError(
                f"Track {number} does not hold as many localisations as it says. "
                "Check that the file is complete."
            )
        starts = range(0, len(cells), width)
        lines += [" ".join([*cells[start : start + width], str(number)]) for start in starts]
    return "\n".join(lines)


def _split_cells(
    text: str, layout: Layout, start: int
) -> tuple[pd.DataFrame, pd.Series, list[int]]:
    """The cells, how many each row has, and the rows with something beyond the last column."""
    names, content = layout.names, remove_padding(text, layout.separator).encode() or b"\n"
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[start + row.number - 1] = row.text
        return "skip"

    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=_RUN_BYTES, column_names=names)
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            reading,
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).to_pandas(types_mapper=lambda _: TEXT)
        rows = csv.reader(uneven.values(), delimiter=layout.separator)
        split = dict(zip(uneven, rows, strict=True))
    except (ValueError, csv.Error):
        raise InputError(_OPEN_QUOTE) from None
    widths = pd.Series(len(names), range(start, start + len(cells) + len(split)))
    cells.index = widths.index.delete([row - start for row in split]) if split else widths.index
    if split:
        filled = [(each + [""] * len(names))[: len(names)] for each in split.values()]
        more = pd.DataFrame(filled, list(split), names, dtype=TEXT).replace("", pd.NA)
        cells = pd.concat([cells, more]).sort_index()
        widths[list(split)] = [len(each) for each in split.values()]
    ending = [*cells.tail(1).stack().dropna(), *split.get(start + len(widths) - 1, ())]
    if "\n" in "".join(ending) and text.count('"') % 2:
        raise InputError(_OPEN_QUOTE)
    return cells, widths, [r for r, each in split.items() if "".join(each[len(names) :]).strip()]


def _drop_filler(rows: pd.DataFrame, is_last: bool) -> pd.DataFrame:
    """Drop empty rows, comments, repeated headers and, from the last block, a footer."""
    first, others = rows.iloc[:, 0], rows.iloc[:, 1:]
    alone = others.isna().all(axis=1)
    ends_as_header = rows.iloc[:, -1].eq(rows.columns[-1]).fillna(False).astype(bool)
    comment = first.str.startswith("#", na=False).astype(bool)
    # Matching patterns is slow, so only the rows that could be filler are looked at.
    suspect = (alone | ends_as_header | comment).to_numpy(copy=True)
    suspect[np.flatnonzero(~alone)[-_FOOTER_ROWS:]] = True
    text, alone, comment = first[suspect].str.strip(), alone[suspect], comment[suspect]
    # "#1" or "#ff0000" may begin a row of data, which then has numbers too.
    if (doubtful := comment & ~text.str.match(r"#+(\s|$)", na=False)).any():
        numeric = [others[n][suspect].str.fullmatch(NUMBER.pattern, na=False) for n in others]
        comment &= ~(doubtful & np.any(numeric, axis=0))
    worded = ~text.str.fullmatch(NUMBER.pattern, na=True) & ~text.str.lower().isin(MISSING)
    is_data = ~(alone | comment | text.str.fullmatch(_SUMMARY_ROW, na=False))
    in_footer = (is_data[::-1].cumsum()[::-1] == 0) & is_last
    filler = (alone & (text.isna() | text.isin([""]))) | (worded & (in_footer | comment))
    filler |= text.isin([text.name]) & ends_as_header[suspect]
    return rows.drop(filler.index[filler]) if filler.any() else rows


def _require_full_rows(cells: pd.DataFrame, widths: pd.Series, decimal: str, is_last: bool) -> None:
    """Refuse a row that lacks a field, since the cells after the gap would be in wrong columns.

    Some programs end every row at its last filled cell. That is accepted where the cells left out
    are text, as a remark is, and the numbers of the row are all where numbers belong.
    """
    counts = widths[cells.index].to_numpy()
    # Where most rows end in a separator, one that does not has lost a cell.
    usual = max(cells.shape[1], int(np.median(counts))) if len(counts) else 0
    if not (short := counts < usual).any():
        return
    full = cells[~short]
    trimmed = usual == cells.shape[1] and counts.min() > 1 and full.iloc[:, -1].notna().all()
    if full.empty:
        full = cells[counts == counts.max()]
    for place, name in enumerate(cells):
        if not trimmed:
            wrong = short
        elif full[name].notna().any() and holds_numbers(full[name], decimal).all():
            wrong = short & ((counts <= place) | ~holds_numbers(cells[name], decimal))
        else:
            continue
        if wrong.any():
            first = int(np.argmax(wrong))
            cut = ", as if the file were cut off" * (is_last and first == len(cells) - 1)
            raise InputError(
                f"Data row {cells.index[first] + 1} has {counts[first]} of {usual} cells{cut}, so "
                "it is not clear which column each is in. Complete or remove that row."
            )
