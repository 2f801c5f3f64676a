"""Whole folders: each file's results, and the tables of them all."""

from napari_density.pipeline.folders.batch import BatchResult
from napari_density.pipeline.folders.calls import cluster_files, measure_files, segment_files

__all__ = ["BatchResult", "cluster_files", "measure_files", "segment_files"]
