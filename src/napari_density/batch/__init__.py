"""Whole folders: each file's results, and the tables of them all."""

from napari_density.batch.calls import cluster_files, measure_files, segment_files
from napari_density.batch.result import BatchResult

__all__ = ["BatchResult", "cluster_files", "measure_files", "segment_files"]
