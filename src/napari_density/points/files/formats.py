"""The kinds of file that hold a point table, each opened as a `TableStream`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from napari_density.images.files import is_image
from napari_density.model.errors import InputError
from napari_density.model.memory import available_memory, require_memory
from napari_density.model.progress import stage
from napari_density.points.files.columns import CAMERA_UNITS, RawTable
from napari_density.points.files.delimited import open_delimited
from napari_density.points.files.streaming import (
    HEAD_ROWS,
    PARQUET_SUFFIXES,
    RUN_ROWS,
    TableStream,
    naming_errors,
)

# ThunderSTORM and ImageJ call their tab-separated text .xls.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xls", ".hdf5", ".h5", *PARQUET_SUFFIXES)
MEMORY_PER_BYTE = 8
"""For the cells, the numbers and their copies."""

# A folder run names these as failed, so that they are not passed over unseen.
_UNREADABLE = {
    **{".smlm": "ShareLoc", ".tsf": "Tagged Spot", ".h5r": "PYME", ".mat": "MATLAB"},
    **{f".{name.lower()}": name for name in ("FCS", "LAS", "LAZ", "PCD", "PLY")},
}
# What else a file may be, by how it begins. Text has no control characters but these and NUL.
_NO_TABLE = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or an archive",
    rb"\x1f\x8b|BZh\d|\xfd7zXZ": "compressed",
    rb"(\xef\xbb\xbf)?\s*(\{\s*\"|\[\s*[\[{])": "JSON",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!|\w+[^>]*>\s*<)": "XML or HTML",
    rb"(?s)(?!\xff\xfe|\xfe\xff).*[\x01-\x08\x0e-\x19]": "in a binary format that is not read",
}
_SIGNATURE_BYTES, _BUFFER_BYTES = 2**10, 2**22
_TILE_ADVICE = "Split the file, or cluster it in tiles (output=..., or the command line)."
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_SIZE_KEYS = ("Camera.Pixelsize", "Pixelsize")


def is_table(path: Path) -> bool:
    """Whether the name is that of a table of points, in a format that can be read or not."""
    return path.suffix.lower() in (*TABLE_SUFFIXES, *_UNREADABLE)


def fits_in_memory(path: Path) -> bool:
    return _estimate_memory(path) <= available_memory()


def read_raw(path: Path) -> RawTable:
    """All rows of a file at once."""
    stream = open_file(path)
    require_memory(_estimate_memory(path), f"Reading {path}", _TILE_ADVICE)
    with stage("Reading the table", 0, 0.6):
        rows = pa.concat_tables(stream.batches())
    with stage("Reading the table", 0.6, 1):
        return stream.parse(rows)


def open_file(path: Path) -> TableStream:
    """A file, whose kind is told by its content, or a folder of Parquet files."""
    if path.is_dir():
        return open_parquet(_list_parts(path), str(path), "hive")
    with naming_errors(path), path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    if start.startswith(b"PAR1"):
        return open_parquet([path], str(path))
    with naming_errors(path):
        if maker := _UNREADABLE.get(path.suffix.lower()):
            raise InputError(f"It is in the {maker} format. Export the table as CSV.")
        if is_image(path):
            raise InputError("It is an image or an array. Segment it, or save its points as CSV.")
        if start.startswith(b"\x89HDF"):
            return _open_picasso(path)
        for signature, kind in _NO_TABLE.items():
            if re.match(signature, start):
                raise InputError(f"It is {kind}. Save the table as CSV.")
        return open_delimited(path)


def open_parquet(paths: list[Path], name: str, partitioning: str | None = None) -> TableStream:
    """One table from files in order. With "hive", a folder well=B2 in `name` gives a column."""
    import pyarrow.dataset as ds

    def read(columns: list[str] | None) -> Iterator[pa.Table]:
        wanted = pa.schema(map(schema.field, dict.fromkeys(columns or names)), schema.metadata)
        for part in parts.get_fragments():
            shared = ds.get_partition_keys(part.partition_expression)
            # With a buffer, even a file of one huge row group is read a little at a time.
            with pq.ParquetFile(part.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
                for rows in file.iter_batches(RUN_ROWS, columns=wanted.names):
                    own = dict(zip(rows.column_names, rows.columns, strict=True))
                    lacking = (n for n in wanted.names if n not in rows.column_names)
                    own |= {n: pa.repeat(shared.get(n), len(rows)) for n in lacking}
                    yield pa.table(own).select(wanted.names).cast(wanted)

    with naming_errors(name):
        parts = ds.dataset(paths, partitioning=partitioning, partition_base_dir=name)
        schemas = [parts.schema, *map(pq.read_schema, paths)]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        names = [each for each in schema.names if not _UNNAMED_INDEX.fullmatch(each)]
        first = next(read(None), schema.empty_table().select(names))
    return TableStream(name, first[:HEAD_ROWS], read)


def _list_parts(folder: Path) -> list[Path]:
    from dask.utils import natural_sort_key

    files = [file for file in folder.rglob("[!._]*") if file.suffix.lower() in PARQUET_SUFFIXES]
    if not files:
        raise InputError(f"The folder {folder} holds no Parquet files. Give one table.")
    return sorted(filter(Path.is_file, files), key=lambda file: natural_sort_key(str(file)))


def _estimate_memory(path: Path) -> int:
    files = _list_parts(path) if path.is_dir() else [path]
    return MEMORY_PER_BYTE * sum(file.stat().st_size for file in files)


def _open_picasso(path: Path) -> TableStream:
    """As in Picasso, the YAML file wins over the copy that version 0.11 on keeps inside."""
    import h5py

    def read(_: list[str] | None) -> Iterator[pa.Table]:
        with h5py.File(path, "r") as file:
            locs = file["locs"]
            for start in range(0, len(locs) or 1, RUN_ROWS):
                rows = locs[start : start + RUN_ROWS].astype(locs.dtype.newbyteorder("="))
                yield pa.table({name: rows[name] for name in rows.dtype.names})

    with h5py.File(path, "r") as file:
        locs = file.get("locs")
        if not isinstance(locs, h5py.Dataset) or not locs.dtype.names:
            raise InputError("It is HDF5, but lacks Picasso's table 'locs'. Export it as CSV.")
        inside = file["metadata"][()] if isinstance(file.get("metadata"), h5py.Dataset) else "[]"
    beside = path.with_suffix(".yaml")
    try:
        # The base loader passes over the tags of Python objects, which Picasso writes freely.
        if beside.exists():
            size = _find_pixel_size(yaml.load_all(beside.read_bytes(), yaml.BaseLoader))
        else:
            size = _find_pixel_size(json.loads(inside))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        place = beside.name if beside.exists() else "its metadata"
        raise InputError(f"The pixel size in {place} is unreadable: {error}") from None
    head = next(read(None))[:HEAD_ROWS]
    return TableStream(str(path), head, read, CAMERA_UNITS, (size, size) if size else None)


def _find_pixel_size(steps: Any) -> float | None:
    """Each step of processing adds a document, and the last that has a size counts."""
    values = [step.get(key) for step in steps if isinstance(step, dict) for key in _SIZE_KEYS]
    sizes = pd.to_numeric(pd.Series(map(str, values)), errors="coerce")
    return next((float(size) for size in sizes[::-1] if size > 0), None)
