"""Mean shift on points, on a pixel lattice, or on pixels with colours."""

from napari_density.methods.mean_shift.method import MeanShift, MeanShiftFit

__all__ = ["MeanShift", "MeanShiftFit"]
