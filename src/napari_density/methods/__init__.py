"""The methods, one to a module, by name. Menus, flags and saved settings all look here."""

from typing import TypeVar

from napari_density.methods.agnes import AGNES
from napari_density.methods.base import Method
from napari_density.methods.birch import BIRCH
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.denclue import DENCLUE
from napari_density.methods.diana import DIANA
from napari_density.methods.dpc import DPC
from napari_density.methods.dwgdpc import DWGDPC
from napari_density.methods.fastdec import FastDEC
from napari_density.methods.finch import FINCH
from napari_density.methods.hdbscan import HDBSCAN
from napari_density.methods.mean_shift import MeanShift
from napari_density.methods.medoid_shift import MedoidShift
from napari_density.methods.optics import OPTICS
from napari_density.methods.quick_dsc import QuickDSC
from napari_density.methods.quick_shift import QuickShift
from napari_density.methods.quick_shift_pp import QuickShiftPP
from napari_density.methods.rock import ROCK
from napari_density.methods.snndpc import SNNDPC
from napari_density.model.errors import InputError

MethodTypeT = TypeVar("MethodTypeT", bound=type[Method])

MAIN_METHODS: tuple[type[Method], ...] = (MeanShift, DBSCAN, HDBSCAN, DWGDPC)
_RELATIVES: tuple[type[Method], ...] = (DPC, QuickShift, FastDEC, DENCLUE, OPTICS, AGNES)
_RELATIVES += QuickShiftPP, QuickDSC, FINCH, SNNDPC, MedoidShift, DIANA, BIRCH, ROCK

METHODS = {method.name: method for method in (*MAIN_METHODS, *_RELATIVES)}
"""Every method by its name, in the order in which menus list them."""


def register_method(kind: MethodTypeT) -> MethodTypeT:
    """Offer a method of your own in the docks, on the command line and in saved settings.

    Parameters
    ----------
    kind
        A subclass of `Method`. Its `name` consists of lower-case letters and digits. Register it
        before a dock opens.

    Returns
    -------
    type
        The same class, so that this serves as a decorator.

    Examples
    --------
    >>> @nd.register_method
    ... class Links(nd.DBSCAN):
    ...     name = "links"
    ...     title = "Links"
    >>> nd.cluster([[0, 0], [0, 1], [9, 9]], Links(eps=2, min_samples=2)).settings.method
    'links'
    """
    if not (kind.name.isalnum() and kind.name.islower()):
        raise InputError(f"A method's name takes lower-case letters and digits, not {kind.name!r}.")
    # A class of the same place may come again, as when a notebook's cell runs twice.
    earlier = METHODS.get(kind.name, kind)
    if (earlier.__module__, earlier.__qualname__) != (kind.__module__, kind.__qualname__):
        raise InputError(f"{earlier.title} has the name {kind.name!r} already. Choose another.")
    METHODS[kind.name] = kind
    return kind


def method_named(name: str) -> type[Method]:
    """The method of this name, in any letter case and with or without hyphens and spaces."""
    try:
        return METHODS["".join(filter(str.isalnum, name.casefold()))]
    except KeyError:
        known = ", ".join(METHODS)
        raise InputError(f"There is no method {name!r}. Choose from: {known}.") from None


def as_method(method: object) -> Method | None:
    """What a caller gave for `method`: a method, its name, or nothing."""
    if isinstance(method, str):
        return method_named(method)()
    if not isinstance(method, Method | None):
        raise InputError(f"method must be a method such as nd.DBSCAN(), not {method!r}.")
    return method
