"""The clustering methods, one to a module, and their registry."""

from napari_density.methods.registry import (
    DEFAULT_METHODS,
    MAIN_METHODS,
    METHODS,
    as_method,
    method_named,
    register_method,
)

__all__ = [
    "DEFAULT_METHODS",
    "MAIN_METHODS",
    "METHODS",
    "as_method",
    "method_named",
    "register_method",
]
