"""The clustering methods, one to a module, and their registry."""

from napari_density.methods.registry import (
    MAIN_METHODS,
    METHODS,
    as_method,
    method_named,
    register_method,
)

__all__ = ["MAIN_METHODS", "METHODS", "as_method", "method_named", "register_method"]
