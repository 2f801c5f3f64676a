"""The kinds of file that hold a point table."""

import html
import io
import re
from pathlib import Path

import pandas as pd

from napari_density.io.tables.columns import parse_heading
from napari_density.io.tables.delimited import RawTable, decoded, read_delimited, read_rows
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".hdf5", ".h5", ".parquet", ".pq")

_HDF5, _PARQUET, _ZIP, _OLD_EXCEL = b"\x89HDF", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ELYRA_FOOTER = re.compile(r"\n\x00[\r\n]+(?=[A-Za-z])")  # a NUL, then a description of the picture
_MEMORY_PER_BYTE = 8  # the bytes, their text, the parser's buffer and the columns
_RAPIDSTORM_NAMES = {
    "Position-0": "x",
    "Position-1": "y",
    "Position-2": "z",
    "ImageNumber-0": "frame",
    "Fluorophore-0": "channel",
}


def read_raw(path: Path, most_rows: int | None = None) -> RawTable:
    """The columns of a file, whose kind is told by its content."""
    try:
        with path.open("rb") as file:
            signature = file.read(len(_HDF5))
        require_memory(path.stat().st_size * _MEMORY_PER_BYTE, "Reading it", "Split the file.")
        if signature == _HDF5:
            return _picasso(path, most_rows)
        if signature == _PARQUET:
            return _parquet(path)
        if signature in (_ZIP, _OLD_EXCEL):
            raise InputError("It is a workbook or an archive. Save the table as CSV.")
        text = _ELYRA_FOOTER.split(decoded(path.read_bytes()), 1)[0].replace("\0", "")
        if re.match(r"#\s*<localizations", text):
            return _rapidstorm(text, most_rows)
        return read_delimited(text, most_rows)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None


def _parquet(path: Path) -> RawTable:
    try:
        return RawTable(named_columns(pd.read_parquet(path)), {})
    except ValueError as error:
        raise InputError(f"It is a damaged Parquet file: {error}") from None


def named_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """A frame whose columns all have distinct text names, a named index being one of them."""
    levels = [name for name in rows.index.names if name is not None and name not in rows]
    rows = (rows.reset_index(levels) if levels else rows).rename(columns=str)
    if len(twice := rows.columns[rows.columns.duplicated()]):
        raise InputError(f"Two columns are named {twice[0]!r}. Rename one.")
    return rows.reset_index(drop=True)


def _picasso(path: Path, most_rows: int | None) -> RawTable:
    import h5py
    import yaml

    with h5py.File(path, "r") as file:
        locs = file.get("locs")
        if not isinstance(locs, h5py.Dataset) or not locs.dtype.names:
            raise InputError("It is HDF5, but lacks the table 'locs' that Picasso writes.")
        rows = pd.DataFrame(locs[:most_rows].astype(locs.dtype.newbyteorder("=")))
    units = picasso_units(rows)
    beside = path.with_suffix(".yaml")
    if not beside.exists():
        return RawTable(rows, units)
    try:
        steps = [s for s in yaml.safe_load_all(beside.read_bytes()) if isinstance(s, dict)]
        sizes = [s[key] for s in steps for key in ("Camera.Pixelsize", "Pixelsize") if key in s]
        return RawTable(rows, units, float(sizes[-1]) if sizes else None)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"The pixel size in {beside.name} is unreadable: {error}") from None


def picasso_units(rows: pd.DataFrame) -> dict[str, str]:
    """Picasso names no units: z is in nm, and the other lengths are in camera pixels."""
    units = {"x": "px", "y": "px", "lpx": "px", "z": "nm"}
    return {name: unit for name, unit in units.items() if name in rows}


def _rapidstorm(text: str, most_rows: int | None) -> RawTable:
    source = io.StringIO(text, newline=None)
    names: list[str] = []
    for field in re.findall(r"<field\s([^>]*)>", source.readline()):
        stated = {key: html.unescape(v) for key, v in re.findall(r'(\w+)="([^"]*)"', field)}
        identifier = stated.get("identifier", "").removesuffix("-0")
        name = _RAPIDSTORM_NAMES.get(identifier, identifier.removesuffix("-0"))
        unit = parse_heading(f"[{stated.get('unit')}]").unit
        name = f"{name} [{unit}]" if unit else name
        names.append(name if name not in names else f"{name} (column {len(names) + 1})")
    if not names:
        raise InputError("Its rapidSTORM header names no fields.")
    return RawTable(read_rows(source, 1, names, " ", most_rows), {})
