"""The kinds of file that hold a point table."""

import html
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_density.io.tables.columns import known_unit
from napari_density.io.tables.delimited import decoded, read_delimited, read_rows
from napari_density.io.tables.programs import CAMERA_UNITS
from napari_density.io.tables.raw import RawTable, named_columns
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory

# ThunderSTORM and ImageJ call their tab-separated text .xls.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xls", ".hdf5", ".h5", ".parquet", ".pq")

# A folder run names these as failed, so that they are not passed over unseen.
_UNREADABLE = {".smlm": "ShareLoc", ".tsf": "Tagged Spot", ".h5r": "PYME", ".mat": "MATLAB"}

_HDF5, _PARQUET, _ZIP, _OLD_EXCEL = b"\x89HDF", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ELYRA_FOOTER = re.compile(r"\n\x00[\r\n]+(?=[A-Za-z])")  # a NUL, then a description of the picture
_DECODE_COMMENT = re.compile(r'^#.*?(\{"xy_unit".*\})', re.MULTILINE)
_COMMENT_LETTERS = 1000
_MEMORY_PER_BYTE = 8  # the bytes, their text, the parser's buffer and the columns
_RAPIDSTORM_NAMES = {
    "Position-0": "x",
    "Position-1": "y",
    "Position-2": "z",
    "ImageNumber-0": "frame",
    "Fluorophore-0": "channel",
}


def is_table(path: Path) -> bool:
    """Whether the name is that of a table of points, in a format that can be read or not."""
    return path.suffix.lower() in (*TABLE_SUFFIXES, *_UNREADABLE)


def read_raw(path: Path, most_rows: int | None = None) -> RawTable:
    """The columns of a file, whose kind is told by its content."""
    try:
        with path.open("rb") as file:
            signature = file.read(len(_HDF5))
        if maker := _UNREADABLE.get(path.suffix.lower()):
            raise InputError(f"It is in the {maker} format. Export the table as CSV.")
        require_memory(path.stat().st_size * _MEMORY_PER_BYTE, "Reading it", "Split the file.")
        if signature == _HDF5:
            from napari_density.io.tables.picasso import read_picasso

            return read_picasso(path, most_rows)
        if signature == _PARQUET:
            return _parquet(path)
        if signature in (_ZIP, _OLD_EXCEL):
            raise InputError("It is a workbook or an archive. Save the table as CSV.")
        text = _ELYRA_FOOTER.split(decoded(path.read_bytes()), 1)[0].replace("\0", "")
        if re.match(r"#\s*<localizations", text):
            return _rapidstorm(text, most_rows)
        if comment := _DECODE_COMMENT.search(text, endpos=_COMMENT_LETTERS):
            return _decode(read_delimited(text, most_rows), comment[1])
        return read_delimited(text, most_rows)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None


def _parquet(path: Path) -> RawTable:
    try:
        return RawTable(named_columns(pd.read_parquet(path)))
    except ValueError as error:
        raise InputError(f"It is a damaged Parquet file: {error}") from None


def _decode(raw: RawTable, comment: str) -> RawTable:
    """DECODE says above the header whether x and y are in pixels, which need not be square."""
    try:
        stated = json.loads(comment)
        width, height = map(float, stated.get("px_size") or (0, 0))
    except (TypeError, ValueError):
        raise InputError(f"Its DECODE comment is unreadable: {comment}") from None
    units = {"px": CAMERA_UNITS, "nm": dict.fromkeys("xyz", "nm")}.get(stated["xy_unit"], {})
    return replace(raw, units=units, pixel_nanometres=(width, height) if width else None)


def _rapidstorm(text: str, most_rows: int | None) -> RawTable:
    source = io.StringIO(text, newline=None)
    names: list[str] = []
    for field in re.findall(r"<field\s([^>]*)>", source.readline()):
        stated = {key: html.unescape(v) for key, v in re.findall(r'(\w+)="([^"]*)"', field)}
        identifier = stated.get("identifier", "").removesuffix("-0")
        name = _RAPIDSTORM_NAMES.get(identifier, identifier.removesuffix("-0"))
        unit = known_unit(stated.get("unit", ""))
        name = f"{name} [{unit}]" if unit else name
        names.append(name if name not in names else f"{name} (column {len(names) + 1})")
    if not names:
        raise InputError("Its rapidSTORM header names no fields.")
    return RawTable(read_rows(source, 1, names, " ", most_rows))
