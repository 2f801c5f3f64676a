"""HDBSCAN: the spanning tree, condensed, and the clusters selected from it."""

from napari_density.methods.hdbscan.method import HDBSCAN, HDBSCANFit

__all__ = ["HDBSCAN", "HDBSCANFit"]
