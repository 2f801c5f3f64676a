"""The clustering methods, one to a module, and their registry."""

from napari_density.methods.agnes import AGNES
from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.denclue import DENCLUE
from napari_density.methods.dpc import DPC
from napari_density.methods.dwgdpc import DWGDPC
from napari_density.methods.fastdec import FastDEC
from napari_density.methods.hdbscan import HDBSCAN
from napari_density.methods.mean_shift import MeanShift
from napari_density.methods.optics import OPTICS
from napari_density.methods.quick_shift import QuickShift
from napari_density.model.errors import InputError

MAIN_METHODS: tuple[type[Method], ...] = (MeanShift, DBSCAN, HDBSCAN, DWGDPC)
RELATIVES: tuple[type[Method], ...] = (DPC, QuickShift, FastDEC, DENCLUE, OPTICS, AGNES)

METHODS = {method.name: method for method in (*MAIN_METHODS, *RELATIVES)}
"""Every method by its name, in the order in which menus list them."""

DEFAULT_METHODS: dict[str, type[Method]] = {"segment": MeanShift, "cluster": DBSCAN}


def method_named(name: str) -> type[Method]:
    """The method of this name, in any letter case and with or without hyphens and spaces."""
    try:
        return METHODS["".join(filter(str.isalnum, name.casefold()))]
    except KeyError:
        raise InputError(
            f"There is no method {name!r}. Choose from: {', '.join(METHODS)}."
        ) from None


def as_method(method: object) -> Method | None:
    """What a caller gave for `method`: a method, its name, or nothing."""
    if isinstance(method, str):
        return method_named(method)()
    if not isinstance(method, Method | None):
        raise InputError(f"method must be a method such as nd.DBSCAN(), not {method!r}.")
    return method
