"""OPTICS: the reachability ordering, and its two cuts."""

from napari_density.methods.optics.method import OPTICS, OPTICSFit

__all__ = ["OPTICS", "OPTICSFit"]
