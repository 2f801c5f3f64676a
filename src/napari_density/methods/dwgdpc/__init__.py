"""DWG-DPC: delegations, and the two ways to merge domains by them."""

from napari_density.methods.dwgdpc.method import DWGDPC

__all__ = ["DWGDPC"]
