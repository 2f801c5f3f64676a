"""Point tables on disk."""

from napari_density.io.csv_files import append_csv, write_csv
from napari_density.points.files.formats import TABLE_SUFFIXES, is_table
from napari_density.points.files.reading import inspect_table, read_points

__all__ = ["TABLE_SUFFIXES", "append_csv", "inspect_table", "is_table", "read_points", "write_csv"]
