"""Splitting delimited text into cells, and refusing rows whose cells cannot be placed."""

import csv
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from napari_density.io.tables.numbers import holds_numbers
from napari_density.model.errors import InputError
from napari_density.model.progress import report

_BLOCK_BYTES = 2**22
_TEXT = pd.StringDtype("pyarrow")


def split_cells(
    text: str, names: list[str], separator: str, most_rows: int | None
) -> tuple[pd.DataFrame, pd.Series]:
    """The cells as text, NA where empty, and how many each row has. Rows are numbered from 0."""
    content = _without_padding(text, separator).encode() or b"\n"
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    schema = pa.schema([(name, pa.large_string()) for name in names])
    batches = []
    try:
        for batch in pyarrow.csv.open_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True
            ),
        ):
            batches.append(batch)
            report(min(1, len(batches) * _BLOCK_BYTES / len(content)))
            if most_rows is not None:
                break
        split = dict(zip(uneven, csv.reader(uneven.values(), delimiter=separator), strict=True))
    except (ValueError, csv.Error):
        raise _open_quote() from None
    cells = pa.Table.from_batches(batches, schema).to_pandas(types_mapper=lambda _: _TEXT)
    widths = pd.Series(len(names), range(len(cells) + len(split)))
    split = {row: each for row, each in split.items() if row < len(widths)}
    for row, each in split.items():
        if any(cell.strip() for cell in each[len(names) :]):
            raise InputError(
                f"Its rows do not fit its {len(names)} column names: data row {row + 1} has "
                f"{len(each)} cells. Give each column a name, row names included, and quote cells "
                f"that hold {separator!r}."
            )
    if split:
        cells.index = widths.index.difference(list(split))[: len(cells)]
        filled = [(each + [""] * len(names))[: len(names)] for each in split.values()]
        more = pd.DataFrame(filled, list(split), names, dtype=_TEXT).replace("", pd.NA)
        cells = pd.concat([cells, more]).sort_index()
        widths[list(split)] = [len(each) for each in split.values()]
    if cells.tail(1).stack().str.contains("\n", na=False).any() and text.count('"') % 2:
        raise _open_quote()
    return cells.head(most_rows or len(cells)), widths


def _open_quote() -> InputError:
    return InputError("A quotation mark in it is never closed. Remove it, or add the second.")


def _without_padding(text: str, separator: str) -> str:
    """Spaces that only line up the columns belong to no cell. Quoted ones stay."""
    quoted = r'("(?:[^"]|"")*")|' if '"' in text else "()"
    if separator == " ":
        text = re.sub(rf"{quoted}(?:[ \t]{{2,}}|\t)", lambda found: found[1] or " ", text)
        return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
    if " " not in text or not (f"{separator} " in text or "\n " in text or text.startswith(" ")):
        return text
    return re.sub(rf"{quoted}(?<![^{re.escape(separator)}\n]) +", r"\1", text)


def require_full_rows(cells: pd.DataFrame, widths: pd.Series, decimal: str) -> None:
    """Refuse a row that lacks a field, since the cells after the gap would be in wrong columns.

    Some programs end every row at its last filled cell. That is accepted where the cells left out
    are text, as a remark is, and the numbers of the row are all where numbers belong.
    """
    counts = widths.to_numpy()[cells.index]
    # Where most rows end in a separator, one that does not has lost a cell.
    usual = max(cells.shape[1], int(np.median(counts))) if len(counts) else 0
    if not (short := counts < usual).any():
        return
    full = cells[~short]
    trimmed = usual == cells.shape[1] and full.iloc[:, -1].notna().all()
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
            cut = ", as if the file were cut off" * (first == len(cells) - 1)
            raise InputError(
                f"Data row {cells.index[first] + 1} has {counts[first]} of {usual} cells{cut}, so "
                "it is not clear which column each is in. Complete or remove that row."
            )
