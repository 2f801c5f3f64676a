"""Point tables on disk."""

from napari_density.points.files.formats import TABLE_SUFFIXES, is_table
from napari_density.points.files.reading import inspect_table, read_points

__all__ = ["TABLE_SUFFIXES", "inspect_table", "is_table", "read_points"]
