"""Changing a layer in place, with as few redraws as napari allows."""

from typing import Any

import numpy as np
from napari.layers import Layer, Points

_LEFT_TO_THE_USER = ("opacity", "colormap", "blending")
_POINT_COLOURS = ("face_color", "border_color")


def update_layer(layer: Layer, data: Any, keywords: dict[str, Any]) -> None:
    if isinstance(layer, Points):
        set_if_changed(layer, "data", data)
    else:
        layer.data = data
    for name, value in keywords.items():
        if name not in (*_LEFT_TO_THE_USER, *_POINT_COLOURS):
            set_if_changed(layer, name, value)
    if isinstance(layer, Points) and len(data):
        recolour(layer, keywords["face_color"])
    set_if_changed(layer, "visible", True)


def set_if_changed(layer: Layer, name: str, value: Any) -> None:
    """Set an attribute if it differs: for each, napari slices and draws every point again."""
    old = getattr(layer, name)
    old = getattr(old, "affine_matrix", old)
    if isinstance(value, np.ndarray | tuple):
        same = np.array_equal(old, value)
    else:
        same = isinstance(value, int | float) and bool(np.all(old == value))
    if not same:
        setattr(layer, name, value)


def recolour(points: Points, colours: np.ndarray) -> None:
    """Through its two setters, napari would send every point to the canvas four times."""
    if points.face_color_mode == points.border_color_mode == "direct":
        points.face_color[:] = points.border_color[:] = colours
        points.events.face_color()
    else:
        points.face_color = points.border_color = colours
