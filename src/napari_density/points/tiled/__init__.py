"""Exact DBSCAN on more points than memory holds, in spatial tiles."""

from napari_density.points.tiled.run import cluster_in_tiles, needs_tiles

__all__ = ["cluster_in_tiles", "needs_tiles"]
