"""What the first lines of a text file say: where its table starts, its names and its units."""

import csv
import json
import re
from itertools import islice, takewhile
from typing import NamedTuple
from xml.etree import ElementTree

from napari_density.model.errors import InputError
from napari_density.points.files.columns import CAMERA_UNITS, guess_roles, known_unit, parse_heading
from napari_density.points.files.streaming import MISSING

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
