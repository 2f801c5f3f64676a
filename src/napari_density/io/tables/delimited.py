"""Delimited text: finding the header among titles and comments, and reading the rows below it."""

import csv
import io
import re
import warnings
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

import pandas as pd

from napari_density.io.tables.columns import guess_roles, parse_heading
from napari_density.io.tables.numbers import MISSING, decimal_mark, numbers_if_all_are
from napari_density.model.errors import InputError
from napari_density.model.progress import report

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SUMMARY_ROW = r"(?i:(?:grand )?total|sum|mean|average):?"
_SEPARATORS = ",;\t| "
_HEAD_LINES = 500  # the header must lie within these
_DIALECT_LINES = 8
_LONGEST_LINE = 100_000
_ROWS_AT_ONCE = 50_000
_NUMBER = re.compile(r"[+\-−]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")


class RawTable(NamedTuple):
    """A file's columns, and what the file says of them apart from their names."""

    rows: pd.DataFrame
    units: dict[str, str]
    pixel_nanometres: float | None = None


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
    lines = [line.rstrip("\n") for line in islice(source, _HEAD_LINES)]
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise InputError(f"It has a line of over {_LONGEST_LINE:,} characters, so is no table.")
    header_at = _header_line(lines)
    below = 0 if header_at is None else header_at + 1
    # TrackMate repeats its header in other words, and then gives the units.
    preamble = list(takewhile(lambda line: not _has_number(line), lines[below:]))
    if header_at is not None and below + len(preamble) == len(lines):
        preamble = []
    first_row = below + len(preamble)
    header = [] if header_at is None else [_bare_header(lines[header_at])]
    sample = [line for line in lines[first_row:] if _has_number(line)][:_DIALECT_LINES]
    separator = _separator(header + sample)

    def cells(line: str) -> list[str]:
        row = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
        return [cell.strip() for cell in next(row, [])]

    if header:
        names = _distinct(cells(header[0]))
    else:
        names = [f"column {place + 1}" for place in range(len(cells(sample[0])))]
    units = {
        name: unit
        for line in preamble
        for name, cell in zip(names, cells(line), strict=False)
        if (unit := parse_heading(f"[{cell.strip('()[]')}]").unit)
    }
    return RawTable(read_rows(source, first_row, names, separator, most_rows), units)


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
            chunksize=_ROWS_AT_ONCE,
            **options,
        ) as reader:
            for part in reader:
                parts.append(part)
                report(source.tell() / size)
        return pd.concat(parts) if parts else pd.DataFrame(columns=names)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            head = read(nrows=_HEAD_LINES, dtype="string")
            decimal = decimal_mark(head, separator)
            codes = [name for name in names if head[name].str.fullmatch(r"0\d+").any()]
            rows = read(
                nrows=most_rows,
                dtype=dict.fromkeys(codes, "string"),  # "007" is not 7
                decimal="." if separator == "," else decimal,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(
            f"Its rows do not fit its {len(names)} column names (counting lines from the first "
            f"row of data: {str(error).strip()}) Correct the row, or quote cells that hold "
            f"{separator!r}."
        ) from None
    rows = _without_filler(rows)
    for name in rows:
        if rows[name].dtype.kind not in "biuf" and name not in codes:
            rows[name] = numbers_if_all_are(rows[name], decimal)
        elif rows[name].dtype.kind == "f" and head[name].str.fullmatch(r"-?\d+", na=True).all():
            with suppress(TypeError, OverflowError):  # a later row is no whole number after all
                rows[name] = rows[name].astype("Int64")  # so that 7 stays 7 beside empty cells
    return rows


def _without_filler(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, comments, repeated headers, a footer, and empty columns with no name."""
    first = rows.iloc[:, 0]
    filler = rows.isna().all(axis=1)
    if first.dtype.kind not in "biuf":
        text = first.astype("string").str.strip()
        alone = rows.iloc[:, 1:].isna().all(axis=1)
        at_end = (~alone & ~text.str.fullmatch(_SUMMARY_ROW, na=False))[::-1].cumsum()[::-1] == 0
        worded = ~text.str.lower().isin(MISSING) & ~text.str.fullmatch(_NUMBER.pattern, na=True)
        filler |= worded & (at_end | (alone & text.str.startswith("#", na=False)))
        filler |= alone & text.isin([""])
        filler |= text.isin([first.name]) & rows.iloc[:, -1].isin([rows.columns[-1]])
    unnamed = [n for n in rows if n.startswith("column ") and rows[n].isna().all()]
    return rows[~filler].drop(columns=unnamed).reset_index(drop=True)


def _rough_cells(line: str) -> list[str]:
    """A line's cells, before the separator is known."""
    cells = re.split(r"[,;\t|]", line)
    return [cell.strip("\"' #") for cell in (cells if len(cells) > 1 else line.split())]


def _has_number(line: str) -> bool:
    """Whether a line is a row of data. One whose numbers are all missing is too."""
    cells = [cell.strip("\"' ") for cell in re.split(r"[,;\t|]", line)]
    if line.startswith("#") and cells[0].lower() not in MISSING:
        return False
    stated = {cell.lower() for cell in _rough_cells(line)} - {"", "-"}
    if stated and stated <= {"inf", "-inf", *(word.lstrip("#") for word in MISSING)}:
        return True
    return any(map(_NUMBER.fullmatch, stated))


def _header_line(lines: list[str]) -> int | None:
    """The line that names x and y, else the last that has words above the numbers, else None."""
    named = None
    for place, line in enumerate(lines):
        cells = [cell for cell in _rough_cells(line) if cell]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        if {"x", "y"} <= guess_roles(cells).keys():
            # A comment may be the header, unless a real one follows.
            if not line.startswith("#"):
                return place
            named = place
        elif _has_number(line) and numbers >= 2 and _is_steady(lines[place : place + 3]):
            worded = [p for p in range(place) if len(set(_rough_cells(lines[p])) - {""}) > 1]
            worded = [p for p in worded if not lines[p].startswith("#")]
            return named if named is not None else max(worded, default=None)
    if named is None:
        raise InputError("It holds no table with two or more columns of numbers.")
    return named


def _is_steady(lines: list[str]) -> bool:
    """Whether rows go on from here, as they don't after a title that holds a date."""
    return all(_has_number(line) or not any(_rough_cells(line)) for line in lines) and not any(
        {"x", "y"} <= guess_roles(_rough_cells(line)).keys() for line in lines
    )


def _bare_header(line: str) -> str:
    """The header without a comment sign, or the quotes that made one cell of all of it."""
    line = line.lstrip("# ")
    whole = re.fullmatch(r'"((?:[^"]|"")*)"[,;\t]*', line)
    return whole[1].replace('""', '"') if whole else line


def _separator(lines: list[str]) -> str:
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(lines), delimiters=list(_SEPARATORS))
    if dialect is None or not dialect.delimiter:
        raise InputError("Its separator is unclear. Save it with commas, semicolons or tabs.")
    return dialect.delimiter


def _distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column {place}"
        distinct[f"{name} (column {place})" if name in distinct else name] = None
    return list(distinct)
