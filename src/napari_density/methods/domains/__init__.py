"""Domains around density peaks, which DWG-DPC and FastDEC merge."""

from napari_density.methods.domains.method import DomainFit, DomainMethod

__all__ = ["DomainFit", "DomainMethod"]
