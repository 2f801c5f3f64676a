"""The tabs of Segment Image and Cluster Points, and the dock that holds them."""

from napari_density.widgets.workbench.dock import Workbench

__all__ = ["Workbench"]
