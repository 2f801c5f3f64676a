"""Point tables on disk."""

from napari_density.io.tables.formats import TABLE_SUFFIXES, is_table
from napari_density.io.tables.reading import inspect_table, read_points
from napari_density.io.tables.writing import append_csv, write_csv

__all__ = ["TABLE_SUFFIXES", "append_csv", "inspect_table", "is_table", "read_points", "write_csv"]
