"""The layers that we put into a viewer, and when a later run may write over them."""

from typing import Any
from weakref import WeakKeyDictionary, WeakSet, ref

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points
from numpy.typing import ArrayLike
from psygnal import Signal

from napari_density.layers.appearance import LayerData, colour_clusters, get_colouring

_OUTLINE_PIXELS = 1
_READ: WeakSet[Layer] = WeakSet()
_LEFT_TO_THE_USER = ("opacity", "colormap", "blending")
_POINT_COLOURS = ("face_color", "border_color")


def protect(layer: Layer) -> None:
    """Note that a run reads this layer, so that no run replaces it."""
    _READ.add(layer)


class OutputLayers:
    """The layers that show one thing about one source, such as its result or its preview."""

    on_edit = Signal()

    def __init__(self, *borrowed: Layer) -> None:
        """`borrowed` are layers of the user's, which stand in for a result's own."""
        self._layers = [ref(layer) for layer in borrowed]
        self._names: list[str] = []
        self._opacities = np.ones(0)
        """Of the points, as they were made."""
        self.edited = False

    def layers(self, viewer: ViewerModel) -> list[Layer]:
        """Those that the user has not deleted."""
        return [layer for _, layer in self._present(viewer)]

    def _present(self, viewer: ViewerModel) -> list[tuple[int, Layer]]:
        alive = ((index, layer()) for index, layer in enumerate(self._layers))
        return [(i, layer) for i, layer in alive if layer is not None and layer in viewer.layers]

    def differ_in_kind(self, made: list[LayerData]) -> bool:
        """Whether the layers were made under other names, as those of nuclei and of spots are."""
        return self._names != [keywords["name"] for _, keywords, _ in made]

    def show(
        self, viewer: ViewerModel, made: list[LayerData], keep: bool = False, outlines: bool = False
    ) -> None:
        """Update the earlier layers, or add new ones if those are kept, edited or read by a run."""
        earlier = dict(self._present(viewer))
        if keep or self.edited or any(each.locked or each in _READ for each in earlier.values()):
            self.hide_clusters(viewer)
            for layer in earlier.values():
                layer.visible = layer.visible and layer in _READ
            earlier = {}
        # napari 0.10 raises on a new Labels layer under a mouse that has not yet moved in 3-D.
        hovering, viewer.mouse_over_canvas = viewer.mouse_over_canvas, False
        try:
            layers = [self._put(viewer, earlier.get(i), i, each) for i, each in enumerate(made)]
        finally:
            viewer.mouse_over_canvas = hovering
        for layer in layers:
            if outlines and isinstance(layer, Labels) and layer not in earlier.values():
                layer.contour, layer.opacity = _OUTLINE_PIXELS, 1
        self._layers, self.edited = [ref(layer) for layer in layers], False
        self._names = [keywords["name"] for _, keywords, _ in made]

    def _put(self, viewer: ViewerModel, old: Layer | None, index: int, made: LayerData) -> Layer:
        data, keywords, kind = made
        position = len(viewer.layers)
        if isinstance(colours := keywords.get("face_color"), np.ndarray):
            self._opacities = colours[:, -1].copy()
        if old is not None:
            if old.name != self._names[index]:
                keywords = keywords | {"name": old.name}
            is_pyramid = old.multiscale or isinstance(data, list)
            if old.ndim == len(keywords["scale"]) and not is_pyramid:
                update_layer(old, data, keywords)
                return old
            position = viewer.layers.index(old)
            viewer.layers.remove(old)
        layer = Layer.create(data, keywords, kind)
        viewer.layers.insert(position, layer)
        layer.events.data.connect(self._on_edit)
        if isinstance(layer, Labels):
            layer.events.paint.connect(self._on_edit)
            layer.events.set_data.connect(self._on_redraw)
        return layer

    def _on_edit(self, event: Any) -> None:
        if any(layer() is event.source for layer in self._layers):
            self.edited = True
            self.on_edit.emit()

    def _on_redraw(self, event: Any) -> None:
        """Undo and redo announce nothing but that."""
        if self.edited:
            self._on_edit(event)

    def labels_layer(self, viewer: ViewerModel) -> Labels | None:
        """The first layer, if it is still there and can be painted on."""
        layer = dict(self._present(viewer)).get(0)
        return layer if isinstance(layer, Labels) and isinstance(layer.data, np.ndarray) else None

    def set_visible(self, viewer: ViewerModel, visible: bool) -> None:
        for layer in self.layers(viewer):
            set_if_changed(layer, "visible", visible)

    def remove(self, viewer: ViewerModel) -> None:
        for layer in self.layers(viewer):
            viewer.layers.remove(layer)
        self._layers, self.edited = [], False

    def hide_clusters(
        self, viewer: ViewerModel, hidden: ArrayLike = (), ids: ArrayLike = ()
    ) -> None:
        """Show all `ids` but those in `hidden`; 0 among them hides the noise among points."""
        hidden = np.asarray(hidden, int)
        for layer in self.layers(viewer):
            if isinstance(layer, Points):
                _hide_points(layer, hidden, self._opacities)
            elif isinstance(layer, Labels):
                get_colouring(layer).hide(layer, hidden[hidden > 0], np.asarray(ids))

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


_OUTPUTS: WeakKeyDictionary[Layer, dict[str, OutputLayers]] = WeakKeyDictionary()


def get_outputs(source: Layer, purpose: str) -> OutputLayers:
    """The record of one kind of layer made from `source`. It outlives any widget."""
    return _OUTPUTS.setdefault(source, {}).setdefault(purpose, OutputLayers())


def _hide_points(points: Points, hidden: np.ndarray, opacities: np.ndarray) -> None:
    """napari 0.10 heeds `shown` only where it slices, so hidden points are made clear too."""
    labels = points.features["label"].to_numpy()
    if len(opacities) != len(labels):  # the user has added or deleted points
        opacities = colour_clusters(labels)[:, -1]
    shown = ~np.isin(labels, hidden) & (opacities > 0)  # rows that lie nowhere were made clear
    if not np.array_equal(points.shown, shown):
        colours = points.face_color.copy()
        colours[:, -1] = shown * opacities
        with points.events.set_data.blocker():  # the colours redraw them anyway
            points.shown = shown
        recolour(points, colours)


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
