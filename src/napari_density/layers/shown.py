"""The layers that we put into a viewer, and when a later run may write over them."""

from typing import Any
from weakref import WeakKeyDictionary, ref

import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points

from napari_density.layers.appearance import LayerData, cluster_colours

_LEFT_TO_THE_USER = ("opacity", "colormap", "blending")
_POINT_COLOURS = ("face_color", "border_color")


class Shown:
    """The layers that show one thing about one source, such as its result or its preview."""

    def __init__(self) -> None:
        self._layers: list[ref[Layer]] = []
        self._names: list[str] = []
        self._edited = False
        self._writing = self._hiding = False
        self._whole: dict[int, Any] = {}
        """What each layer held before clusters were hidden, by its place in `_layers`."""
        self._covered: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def layers(self, viewer: ViewerModel) -> list[Layer]:
        """Those that the user has not deleted."""
        return [layer for _, layer in self._present(viewer)]

    def _present(self, viewer: ViewerModel) -> list[tuple[int, Layer]]:
        alive = ((index, layer()) for index, layer in enumerate(self._layers))
        return [(i, layer) for i, layer in alive if layer is not None and layer in viewer.layers]

    def show(self, viewer: ViewerModel, made: list[LayerData], *, keep: bool = False) -> None:
        """Update the earlier layers, or if they are to be kept or were edited, add new ones."""
        earlier = dict(self._present(viewer))
        if keep or self._edited or any(layer.locked for layer in earlier.values()):
            self.hide_clusters(viewer, np.zeros(0, int))
            for layer in earlier.values():
                layer.visible = False
            earlier = {}
        # napari 0.10 raises on a new Labels layer under a mouse that has not yet moved in 3-D.
        hovering, viewer.mouse_over_canvas, self._writing = viewer.mouse_over_canvas, False, True
        try:
            layers = [self._put(viewer, earlier.get(i), i, each) for i, each in enumerate(made)]
        finally:
            viewer.mouse_over_canvas, self._writing = hovering, False
        self._layers, self._edited = [ref(layer) for layer in layers], False
        self._names = [keywords["name"] for _, keywords, _ in made]
        self._covered = {}
        self._whole = {
            index: keywords["shown"] if kind == "points" else data
            for index, (data, keywords, kind) in enumerate(made)
            if kind == "points" or not isinstance(data, np.ndarray)
        }

    def _put(self, viewer: ViewerModel, old: Layer | None, index: int, made: LayerData) -> Layer:
        data, keywords, kind = made
        position = len(viewer.layers)
        if old is not None:
            if old.name != self._names[index]:
                keywords = keywords | {"name": old.name}
            if old.ndim == len(keywords["scale"]) and not (
                old.multiscale or isinstance(data, list)
            ):
                _update(old, data, keywords)
                return old
            position = viewer.layers.index(old)
            viewer.layers.remove(old)
        layer = Layer.create(data, keywords, kind)
        viewer.layers.insert(position, layer)
        layer.events.data.connect(self._on_edit)
        if isinstance(layer, Labels):
            layer.events.paint.connect(self._on_edit)
        return layer

    def _on_edit(self, event: Any) -> None:
        if not self._writing and any(layer() is event.source for layer in self._layers):
            self._edited = True

    def set_visible(self, viewer: ViewerModel, visible: bool) -> None:
        for layer in self.layers(viewer):
            _set(layer, "visible", visible)

    def remove(self, viewer: ViewerModel) -> None:
        for layer in self.layers(viewer):
            viewer.layers.remove(layer)
        self._layers, self._whole, self._edited = [], {}, False

    def hide_clusters(self, viewer: ViewerModel, hidden: np.ndarray) -> None:
        """Show all but the ids in `hidden`; 0 among them hides the noise among points."""
        self._writing = True
        try:
            for index, layer in self._present(viewer):
                if isinstance(layer, Points):
                    shown = ~np.isin(layer.features["label"], hidden)
                    whole = self._whole[index]
                    _show_only(layer, shown & whole if len(whole) == len(shown) else shown)
                elif index in self._whole:
                    if hidden.any() or self._hiding:
                        layer.data = _lazily_without(self._whole[index], hidden[hidden > 0])
                else:
                    self._cover(index, layer, hidden[hidden > 0])
            self._hiding = bool(hidden.any())
        finally:
            self._writing = False

    def _cover(self, index: int, layer: Labels, hidden: np.ndarray) -> None:
        """Set pixels to 0 and remember them, so that what the user paints meanwhile stays."""
        if index not in self._covered and not len(hidden):
            return
        data = layer.data
        if index in self._covered:
            where, values = self._covered.pop(index)
            if where.shape == data.shape:
                data[where] = np.where(data[where] == 0, values, data[where])
        if len(hidden):
            where = np.isin(data, hidden)
            self._covered[index] = where, data[where]
            data[where] = 0
        layer.refresh()

    def label_at(self, viewer: ViewerModel, event: Any) -> int:
        """The cluster under the mouse, or 0."""
        ray = {"view_direction": event.view_direction, "dims_displayed": event.dims_displayed}
        for layer in reversed(self.layers(viewer)):
            value = layer.get_value(event.position, world=True, **ray) if layer.visible else None
            value = value[1] if isinstance(value, tuple) else value  # multiscale names its level
            if value is not None and isinstance(layer, Points):
                value = layer.features["label"].iloc[value]
            if value is not None and value > 0:
                return int(value)
        return 0


_SHOWN: WeakKeyDictionary[Layer, dict[str, Shown]] = WeakKeyDictionary()


def shown_for(source: Layer, what: str) -> Shown:
    """The record of one kind of layer made from `source`. It outlives any widget."""
    return _SHOWN.setdefault(source, {}).setdefault(what, Shown())


def _update(layer: Layer, data: Any, keywords: dict[str, Any]) -> None:
    if isinstance(layer, Points):
        _set(layer, "data", data)
    else:
        layer.data = data
    for name, value in keywords.items():
        if name not in (*_LEFT_TO_THE_USER, *_POINT_COLOURS):
            _set(layer, name, value)
    if isinstance(layer, Points) and len(data):
        _recolour(layer, keywords["face_color"])
    _set(layer, "visible", True)


def _set(layer: Layer, name: str, value: Any) -> None:
    """Set an attribute if it differs: for each, napari slices and draws every point again."""
    old = getattr(layer, name)
    old = getattr(old, "affine_matrix", old)
    if isinstance(value, np.ndarray | tuple):
        same = np.array_equal(old, value)
    else:
        same = isinstance(value, int | float) and bool(np.all(old == value))
    if not same:
        setattr(layer, name, value)


def _show_only(points: Points, shown: np.ndarray) -> None:
    """napari 0.10 heeds `shown` only where it slices, so hidden points are made clear as well."""
    if not np.array_equal(points.shown, shown):
        colours = points.face_color.copy()
        colours[:, -1] = cluster_colours(points.features["label"].to_numpy())[:, -1] * shown
        with points.events.set_data.blocker():  # the colours redraw them anyway
            points.shown = shown
        _recolour(points, colours)


def _recolour(points: Points, colours: np.ndarray) -> None:
    """Through its two setters, napari would send every point to the canvas four times."""
    if points.face_color_mode == points.border_color_mode == "direct":
        points.face_color[:] = points.border_color[:] = colours
        points.events.face_color()
    else:
        points.face_color = points.border_color = colours


def _lazily_without(data: Any, hidden: np.ndarray) -> Any:
    if isinstance(data, list):
        return [_lazily_without(level, hidden) for level in data]
    if not len(hidden):
        return data
    return da.map_blocks(lambda block: np.where(np.isin(block, hidden), 0, block), data)
