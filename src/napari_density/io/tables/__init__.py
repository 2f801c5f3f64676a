"""Point tables on disk."""

from napari_density.io.tables.formats import TABLE_SUFFIXES, is_table
from napari_density.io.tables.reading import TablePreview, inspect_table, read_points
from napari_density.io.tables.writing import write_csv

__all__ = [
    "TABLE_SUFFIXES",
    "TablePreview",
    "inspect_table",
    "is_table",
    "read_points",
    "write_csv",
]
