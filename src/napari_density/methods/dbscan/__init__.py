"""DBSCAN on a cell grid, a k-d tree or a pixel lattice."""

from napari_density.methods.dbscan.method import DBSCAN, DBSCANFit

__all__ = ["DBSCAN", "DBSCANFit"]
