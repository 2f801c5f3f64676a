"""Showing the objects of a Labels layer by class, or hiding some, without touching its pixels."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Labels
from napari.utils import DirectLabelColormap

_CLEAR = 0.0, 0.0, 0.0, 0.0
UNCLASSED = 0.35, 0.55, 0.8, 1.0


class Colouring:
    """What stands in for a layer's own colours for now. Without either part, they return."""

    def __init__(self) -> None:
        self._own: Any = None
        self._classes: Mapping[int, Any] | None = None
        self._hidden: dict[int, Any] = {}
        self._ids = np.zeros(0, int)

    def by_class(self, layer: Labels, colours: Mapping[int, Any] | None) -> None:
        """Give these ids these RGBA colours, and all others that of no class."""
        self._classes = colours
        self._apply(layer)

    def hide(self, layer: Labels, hidden: np.ndarray, ids: np.ndarray) -> None:
        """Make some of the layer's `ids` clear."""
        self._hidden, self._ids = dict.fromkeys(hidden.tolist(), _CLEAR), ids
        self._apply(layer)

    def _apply(self, layer: Labels) -> None:
        if self._classes is None and not self._hidden:
            if self._own is not None:
                layer.colormap, self._own = self._own, None
            return
        if self._own is None:
            self._own = layer.colormap
        colours = self._classes
        if colours is None:
            own = self._own.map(self._ids.astype(layer.dtype))
            colours = dict(zip(self._ids.tolist(), own, strict=True))
        by_label: dict[Any, Any] = {None: UNCLASSED, **colours, **self._hidden, 0: _CLEAR}
        layer.colormap = DirectLabelColormap(color_dict=by_label)


_COLOURINGS: WeakKeyDictionary[Labels, Colouring] = WeakKeyDictionary()


def colouring_of(layer: Labels) -> Colouring:
    return _COLOURINGS.setdefault(layer, Colouring())
