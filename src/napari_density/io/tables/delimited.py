"""Delimited text: reading the rows below the header."""

import re
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from napari_density.io.tables.cells import require_full_rows, split_cells
from napari_density.io.tables.layout import NUMBER, find_layout
from napari_density.io.tables.numbers import MISSING, decimal_mark, typed, with_decimal_points
from napari_density.io.tables.raw import RawTable
from napari_density.model.progress import stage
from napari_density.neighbours.threads import map_threads

HEAD_LINES = 500
"""The header must lie within these."""
_SUMMARY_ROW = r"(?i:(?:grand )?total|sum|mean|average):?"
_FOOTER_ROWS = 100  # at most so many totals close a table
_HEAD_CELLS = 50_000  # these tell the decimal mark


def decoded(content: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, with lines that end in a line feed."""
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_delimited(text: str, most_rows: int | None) -> RawTable:
    """The table in a text with any usual separator."""
    lines = [line[0] for line in islice(re.finditer("(?m)^.*", text), HEAD_LINES)]
    layout = find_layout(lines[:-1] if lines[-1] == "" else lines)
    body = text[sum(len(line) + 1 for line in lines[: layout.first_row]) :]
    return replace(read_rows(body, layout.names, layout.separator, most_rows), units=layout.units)


def read_rows(text: str, names: list[str], separator: str, most_rows: int | None) -> RawTable:
    """Rows with no header: numbers as numbers, and beside them the text that they were."""
    with stage("Reading the table", 0, 0.6):
        cells, widths = split_cells(text, names, separator, most_rows)
    cells = _without_filler(cells)
    decimal = decimal_mark(cells.head(min(HEAD_LINES, _HEAD_CELLS // len(names) + 2)), separator)
    if most_rows is None:
        require_full_rows(cells, widths, decimal)
    unnamed = [name for name in cells if name.startswith("column ") and cells[name].isna().all()]
    cells = cells.drop(columns=unnamed).reset_index(drop=True)
    with stage("Reading the table", 0.6, 1):
        as_text = [cells[name] for name in cells]
        columns = dict(
            zip(cells, map_threads(partial(typed, decimal=decimal), as_text), strict=True)
        )
    verbatim = {}
    for name in cells:
        if columns[name].dtype != cells[name].dtype:
            # What is saved has commas between its cells, and so needs decimal points.
            keeps_mark = decimal == "." or separator == ","
            verbatim[name] = cells[name] if keeps_mark else with_decimal_points(cells[name])
    return RawTable(
        pd.DataFrame(columns, copy=False), verbatim=pd.DataFrame(verbatim), decimal=decimal
    )


def _without_filler(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, comments, repeated headers and a footer."""
    alone = rows.iloc[:, 1:].isna().all(axis=1)
    ends_as_header = rows.iloc[:, -1].eq(rows.columns[-1]).fillna(False).astype(bool)
    # Matching patterns is slow, so only the rows that could be filler are looked at.
    suspect = (alone | ends_as_header).to_numpy(copy=True)
    suspect[np.flatnonzero(~alone)[-_FOOTER_ROWS:]] = True
    text, alone = rows.iloc[:, 0][suspect].str.strip(), alone[suspect]
    worded = ~text.str.fullmatch(NUMBER.pattern, na=True) & ~text.str.lower().isin(MISSING)
    at_end = (~alone & ~text.str.fullmatch(_SUMMARY_ROW, na=False))[::-1].cumsum()[::-1] == 0
    filler = alone & (text.isna() | text.isin([""]))
    filler |= worded & (at_end | (alone & text.str.startswith("#", na=False)))
    filler |= text.isin([text.name]) & ends_as_header[suspect]
    return rows.drop(filler.index[filler]) if filler.any() else rows
