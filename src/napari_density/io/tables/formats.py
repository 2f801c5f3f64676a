"""The kinds of file that hold a point table."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from napari_density.io.tables.delimited import decoded, read_delimited
from napari_density.io.tables.programs import CAMERA_UNITS
from napari_density.io.tables.rapidstorm import read_rapidstorm
from napari_density.io.tables.raw import RawTable, named_columns
from napari_density.model.errors import InputError
from napari_density.model.memory import available_memory, require_memory

# ThunderSTORM and ImageJ call their tab-separated text .xls.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xls", ".hdf5", ".h5", ".parquet", ".pq")

# A folder run names these as failed, so that they are not passed over unseen.
_UNREADABLE = {".smlm": "ShareLoc", ".tsf": "Tagged Spot", ".h5r": "PYME", ".mat": "MATLAB"}

_HDF5, _PARQUET, _ZIP, _OLD_EXCEL = b"\x89HDF", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ELYRA_FOOTER = re.compile(r"\n\x00[\r\n]+(?=[A-Za-z])")  # a NUL, then a description of the image
_DECODE_COMMENT = re.compile(r'^#.*?(\{"xy_unit".*\})', re.MULTILINE)
_TILE_ADVICE = "Split the file, or cluster it in tiles (output=..., or the command line)."
_COMMENT_LETTERS = 1000
MEMORY_PER_BYTE = 8
"""For the bytes, their text, the cells and the numbers."""


def is_table(path: Path) -> bool:
    """Whether the name is that of a table of points, in a format that can be read or not."""
    return path.suffix.lower() in (*TABLE_SUFFIXES, *_UNREADABLE)


def fits_in_memory(path: Path) -> bool:
    return path.stat().st_size * MEMORY_PER_BYTE <= available_memory()


def read_raw(path: Path, most_rows: int | None = None) -> RawTable:
    """The columns of a file, whose kind is told by its content."""
    try:
        with path.open("rb") as file:
            signature = file.read(len(_HDF5))
        if maker := _UNREADABLE.get(path.suffix.lower()):
            raise InputError(f"It is in the {maker} format. Export the table as CSV.")
        require_memory(path.stat().st_size * MEMORY_PER_BYTE, "Reading it", _TILE_ADVICE)
        if signature == _HDF5:
            from napari_density.io.tables.picasso import read_picasso

            return read_picasso(path, most_rows)
        if signature == _PARQUET:
            return _parquet(path)
        if signature in (_ZIP, _OLD_EXCEL):
            raise InputError("It is a workbook or an archive. Save the table as CSV.")
        if "\0" in (text := decoded(path.read_bytes())):
            text = _ELYRA_FOOTER.split(text, 1)[0].replace("\0", "")
        if re.match(r"#\s*<localizations", text):
            return read_rapidstorm(text, most_rows)
        if comment := _DECODE_COMMENT.search(text, endpos=_COMMENT_LETTERS):
            return _with_decode_units(read_delimited(text, most_rows), comment[1])
        return read_delimited(text, most_rows)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None


def _parquet(path: Path) -> RawTable:
    try:
        table = pyarrow.parquet.read_table(path)
    except ValueError as error:
        raise InputError(f"It is a damaged Parquet file: {error}") from None
    rows = table.to_pandas()
    # Whole numbers beside empty cells would become floats, and long ids be rounded.
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if name in rows and cells.null_count and pyarrow.types.is_integer(cells.type):
            rows[name] = pd.array(cells.to_pylist())
    return RawTable(named_columns(rows))


def _with_decode_units(raw: RawTable, comment: str) -> RawTable:
    """DECODE says above the header whether x and y are in pixels, which need not be square."""
    try:
        described = json.loads(comment)
        width, height = map(float, described.get("px_size") or (0, 0))
    except (TypeError, ValueError):
        raise InputError(f"Its DECODE comment is unreadable: {comment}") from None
    units = {"px": CAMERA_UNITS, "nm": dict.fromkeys("xyz", "nm")}.get(described["xy_unit"], {})
    return replace(raw, units=units, pixel_nanometres=(width, height) if width else None)
