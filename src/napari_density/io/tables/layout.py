"""The layout of delimited text: its header among titles and comments, its separator and units."""

import csv
import re
from itertools import islice, takewhile
from typing import NamedTuple

from napari_density.io.tables.columns import guess_roles, known_unit, parse_heading
from napari_density.io.tables.numbers import MISSING
from napari_density.model.errors import InputError

NUMBER = re.compile(r"[+\-−]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
"""Roughly a number, before the decimal mark is known."""
_SEPARATORS = ",;\t| "
_DIALECT_LINES = 8
_LONGEST_LINE = 100_000


class Layout(NamedTuple):
    names: list[str]
    separator: str
    first_row: int
    """The line, from 0, at which the data start."""
    units: dict[str, str]
    """What a further header row says of each column, by the stem of its name."""


def find_layout(lines: list[str]) -> Layout:
    """The layout of a file, from its first lines."""
    if not lines:
        raise InputError("It is empty. Export the table again.")
    if max(map(len, lines)) > _LONGEST_LINE:
        raise InputError(
            f"It has a line of over {_LONGEST_LINE:,} characters. If it is a table, save it as "
            "Parquet or with fewer columns."
        )
    header_at = _header_line(lines)
    below = 0 if header_at is None else header_at + 1
    # TrackMate repeats its header in other words, and then gives the units.
    preamble = list(takewhile(lambda line: not _has_number(line), lines[below:]))
    if header_at is not None and below + len(preamble) == len(lines):
        preamble = []
    first_row = below + len(preamble)
    header = [] if header_at is None else [_bare_header(lines[header_at])]
    sample = list(islice(filter(_has_number, lines[first_row:]), _DIALECT_LINES))
    separator = _separator(header + sample)
    if header:
        names = _distinct(cells_of(header[0], separator))
    else:
        names = _distinct([""] * len(cells_of(sample[0], separator)))
    units = {
        parse_heading(name).stem: unit
        for line in preamble
        for name, cell in zip(names, cells_of(line, separator), strict=False)
        if (unit := known_unit(cell))
    }
    return Layout(names, separator, first_row, units)


def cells_of(line: str, separator: str) -> list[str]:
    row = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(row, [])]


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
