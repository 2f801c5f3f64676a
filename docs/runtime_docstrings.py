"""Lets the API page show the docstrings as `help` does.

Parameters and citations enter them at import, from their declarations, so the source lacks them.
"""

import inspect
import warnings

import griffe

import napari_density as nd
from napari_density import estimators

with warnings.catch_warnings():  # ome-zarr-models uses a deprecated part of pydantic
    warnings.filterwarnings("ignore", "`json_encoders` is deprecated")
    PUBLIC = [getattr(module, name) for module in (nd, estimators) for name in module.__all__]


class RuntimeDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        for public in PUBLIC:
            if inspect.ismodule(public):
                continue
            found = pkg.modules_collection[f"{public.__module__}.{public.__qualname__}"]
            found.docstring.value = inspect.getdoc(public)
            for section in found.docstring.parsed:
                if isinstance(section, griffe.DocstringSectionParameters):
                    for parameter in section.value:
                        # Those that share a line would all get the first one's type and default.
                        parameter.annotation = parameter.value = None
