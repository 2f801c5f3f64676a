"""Delimited text: what its first lines say, and then its cells, a block of lines at a time."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4 import UnicodeDammit

from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.points.files.columns import CAMERA_UNITS, guess_roles, known_unit, parse_heading
from napari_density.points.files.streaming import (
    HEAD_ROWS,
    MISSING,
    TEXT,
    TableStream,
    decimal_mark,
    holds_numbers,
)

NUMBER = re.compile(r"[+\-−]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
"""Roughly a number, before the decimal mark is known."""
_SEPARATORS = "\t;|, "  # the earlier is the less likely within a cell
_DIALECT_LINES = 8
_LONGEST_LINE = 100_000
_DECODE_COMMENT = re.compile(r'^#.*?(\{"xy_unit".*\})', re.MULTILINE)
_RAPIDSTORM_NAMES = {
    "Position-0": "x",
    "Position-1": "y",
    "Position-2": "z",
    "ImageNumber-0": "frame",
    "Fluorophore-0": "channel",
}

HEAD_LINES = 500
"""The header must lie within these."""
_BLOCK_LETTERS, _HEAD_LETTERS = 2**24, 2**18
_RUN_BYTES, _MOST_LINES_A_CELL = 2**21, 1000
_ELYRA_FOOTER = re.compile(r"\n\x00\n+(?=[A-Za-z])")  # a NUL, then a description of the image
_SUMMARY_ROW = r"(?i:(?:grand )?total|sum|mean|average):?"
_OPEN_QUOTE = "A quotation mark in it is never closed. Remove it, or add the second."
_FOOTER_ROWS = 100  # at most so many totals close a table


class Layout(NamedTuple):
    names: list[str]
    separator: str
    first_row: int
    """The line, from 0, at which the data start."""
    units: dict[str, str]
    """What a further header row or a comment says of each column, by the stem of its name."""
    pixel_nanometres: tuple[float, float] | None = None
    track_fields: int | None = None
    """Where a line is a whole track, the fields of its own that come before its rows."""


def find_layout(lines: list[str]) -> Layout:
    """The layout of a file, from its first lines."""
    if not lines:
        raise InputError("It is empty. Export the table again.")
    if max(map(len, lines)) > _LONGEST_LINE:
        raise InputError(
            f"It has a line of over {_LONGEST_LINE:,} characters. If it is a table, save it as "
            "Parquet or with fewer columns."
        )
    if re.match(r"#\s*<localizations", lines[0]):
        return _read_rapidstorm_header(lines[0])
    header_at = _header_line(lines)
    below = 0 if header_at is None else header_at + 1
    # TrackMate repeats its header in other words, and then gives the units.
    preamble = list(takewhile(lambda line: not _has_number(line), lines[below:]))
    if header_at is not None and below + len(preamble) == len(lines):
        preamble = []
    first_row = below + len(preamble)
    header = [] if header_at is None else [_bare_header(lines[header_at])]
    sample = list(islice(filter(_has_number, lines[first_row:]), _DIALECT_LINES))
    separator = max(_SEPARATORS, key=lambda each: _score_separator(each, header + sample))
    first = _split_line((header + sample)[0], separator)
    if separator == " ":  # a unit in brackets belongs to the name before it
        first = re.sub(r"\n(?=[\[(])", " ", "\n".join(first)).split("\n")
    names = _distinct(first if header else [""] * len(first))
    units = {
        parse_heading(name).stem: unit
        for line in preamble
        for name, cell in zip(names, _split_line(line, separator), strict=False)
        if (unit := known_unit(cell))
    }
    if comment := _DECODE_COMMENT.search("\n".join(lines[:first_row])):
        return Layout(names, separator, first_row, *_read_decode_comment(comment[1]))
    return Layout(names, separator, first_row, units)


def _split_line(line: str, separator: str) -> list[str]:
    row = csv.reader([remove_padding(line, separator)], delimiter=separator)
    return [cell.strip() for cell in next(row, [])]


def remove_padding(text: str, separator: str) -> str:
    """Spaces that only line up the columns belong to no cell. Quoted ones stay."""
    quoted = r'("(?:[^"]|"")*")|' if '"' in text else "()"
    if separator == " ":
        text = re.sub(rf"{quoted}(?:[ \t]{{2,}}|\t)", lambda found: found[1] or " ", text)
        return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
    if " " not in text or not (f"{separator} " in text or "\n " in text or text.startswith(" ")):
        return text
    return re.sub(rf"{quoted}(?<![^{re.escape(separator)}\n]) +", r"\1", text)


def _rough_cells(line: str) -> list[str]:
    """A line's cells, before the separator is known."""
    cells = re.split(r"[,;\t|]", line)
    return [cell.strip("\"' #") for cell in (cells if len(cells) > 1 else line.split())]


def _has_number(line: str) -> bool:
    """Whether a line is a row of data. One whose numbers are all missing is too."""
    cells = [cell.strip("\"' ") for cell in re.split(r"[,;\t|]", line)]
    if line.startswith("#") and cells[0].lower() not in MISSING:
        return False
    filled = {cell.lower() for cell in _rough_cells(line)} - {"", "-"}
    if filled and filled <= {"inf", "-inf", *(word.lstrip("#") for word in MISSING)}:
        return True
    return any(map(NUMBER.fullmatch, filled))


def _header_line(lines: list[str]) -> int | None:
    """The line that names x and y, else the last that has words above the numbers, else None."""
    named = None
    for place, line in enumerate(lines):
        cells = [cell for cell in _rough_cells(line) if cell]
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        if _names_x_and_y(cells):
            # A comment may be the header, unless a real one follows.
            if not line.startswith("#"):
                return place
            named = place
        elif _has_number(line) and numbers >= 2 and _is_steady(lines[place : place + 3]):
            worded = [p for p in range(place) if len(set(_rough_cells(lines[p])) - {""}) > 1]
            worded = [p for p in worded if not lines[p].startswith("#")]
            return named if named is not None else max(worded, default=None)
    if named is None:
        raise InputError(
            f"Its first {len(lines)} lines hold no table with two or more columns of numbers."
        )
    return named


def _names_x_and_y(cells: list[str]) -> bool:
    return {"x", "y"} <= guess_roles(set(cells)).keys()


def _is_steady(lines: list[str]) -> bool:
    """Whether rows go on from here, as they don't after a title that holds a date."""
    return all(_has_number(line) or not any(_rough_cells(line)) for line in lines) and not any(
        _names_x_and_y(_rough_cells(line)) for line in lines
    )


def _bare_header(line: str) -> str:
    """The header without a comment sign, or the quotes that made one cell of all of it."""
    line = line.lstrip("# ")
    whole = re.fullmatch(r'"((?:[^"]|"")*)"[,;\t]*', line)
    return whole[1].replace('""', '"') if whole else line


def _score_separator(separator: str, lines: list[str]) -> tuple[float, ...]:
    """The right one splits every line, each into as many cells, and leaves the numbers whole."""
    rows = [_split_line(line, separator) for line in lines]
    cells = [cell for row in rows for cell in row if cell]
    return (
        sum(len(row) > 1 for row in rows),
        sum(len(row) == len(rows[0]) for row in rows),
        sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / max(1, len(cells)),
    )


def _distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column {place}"
        distinct[f"{name} (column {place})" if name in distinct else name] = None
    return list(distinct)


def _read_decode_comment(comment: str) -> tuple[dict[str, str], tuple[float, float] | None]:
    """DECODE says whether x and y are in pixels, which need not be square."""
    try:
        described = json.loads(comment)
        width, height = map(float, described.get("px_size") or (0, 0))
    except (TypeError, ValueError):
        raise InputError(f"Its DECODE comment is unreadable: {comment}") from None
    units = {"px": CAMERA_UNITS, "nm": dict.fromkeys("xyz", "nm")}.get(described["xy_unit"], {})
    return units, (width, height) if width else None


def _read_rapidstorm_header(line: str) -> Layout:
    """rapidSTORM names its columns in XML. A file of tracks nests those of their rows."""
    try:
        described = ElementTree.fromstring(line.lstrip("# "))
    except ElementTree.ParseError as error:
        raise InputError(f"Its rapidSTORM header is damaged ({error}).") from None
    members, names = described.findall("localizations/field"), []
    for field in members or described.iterfind("field"):
        identifier = field.get("identifier", "").removesuffix("-0")
        name = _RAPIDSTORM_NAMES.get(identifier, identifier.removesuffix("-0"))
        unit = known_unit(field.get("unit", ""))
        names.append(f"{name} [{unit}]" if unit else name)
    if not names:
        raise InputError("Its rapidSTORM header names no fields.")
    leading = len(described.findall("field")) if members else None
    return Layout(_distinct(names + ["track"] * bool(members)), " ", 1, {}, track_fields=leading)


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
