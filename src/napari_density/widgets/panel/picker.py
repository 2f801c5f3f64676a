"""Choosing a layer, and how it is to be read."""

from contextlib import suppress
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_density.layers.appearance import MADE_HERE
from napari_density.layers.axes import AXIS_ROLES, layer_axes
from napari_density.layers.image_source import can_be_channel, level_names
from napari_density.layers.request import layer_code
from napari_density.layers.running import source_of
from napari_density.layers.source import Source
from napari_density.model.errors import InputError
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.layout import Rows, column, plain, row, tip
from napari_density.widgets.panel.picker_controls import AxisRoles, LayerTicks

_READ_AGAIN = {
    *("name", "data", "paint", "features", "axis_labels", "units"),
    *("scale", "translate", "rotate", "shear", "affine"),
}


class LayerPicker(QWidget):
    """The layer, the roles of its axes, its level, further channels and the region."""

    changed = Signal()
    """What `source` gives is no longer what it gave."""

    def __init__(self, viewer: ViewerModel, kinds: tuple[type[Layer], ...], title: str) -> None:
        super().__init__()
        self._viewer, self._kinds = viewer, kinds
        self._watched: list[Layer] = []
        self._source: Source | None = None
        self.layers, self.level, self.region = Choice(), Choice(), Choice()
        self.axes, self.channels, self.about = AxisRoles(), LayerTicks(), plain()
        self._rows = rows = Rows()
        tip(self.layers, "The layer to work on.")
        self.first_row = row(self.layers, stretch=0)
        rows.add(title, self.first_row, "The layer to work on.")
        rows.add("", self.about, "What the layer is taken to be. Sizes come from its scale.")
        roles = "The role of each axis, first to last: T is time, C channels and Z depth."
        rows.add("Axes", self.axes, roles)
        for choice in self.axes.choices:
            tip(choice, roles)
        rows.add(
            "Level", self.level, "The level of the pyramid to work on, and its size in pixels."
        )
        rows.add("Other channels", self.channels, "Layers to measure as channels of this picture.")
        rows.add("Region", self.region, "Work only inside the shapes or labels of a layer.")
        self.about.setStyleSheet("QLabel {font-style: italic}")
        column(rows, into=self)
        self.layers.changed.connect(self._on_layer)
        for control in (self.axes, self.level, self.channels, self.region):
            control.changed.connect(self.refresh)

    @property
    def layer(self) -> Layer | None:
        return self.layers.value

    def source(self) -> Source:
        """The layer as it is now. An `InputError` says what stands in the way."""
        return self._read(self.region.value)

    @property
    def known(self) -> Source | None:
        """The source when it last changed, for a form to adapt to; its region is left out."""
        return self._source

    def _read(self, region: Layer | None) -> Source:
        if self.layer is None:
            raise InputError(f"There is no layer to work on. {self._advice()}")
        choices = self.choices()
        choices["region"] = region
        return source_of(**choices)

    def _advice(self) -> str:
        what = "Open an image" if Image in self._kinds else "Import a table of points"
        return f"{what}, or try File ▸ Open Sample ▸ Density Clustering."

    def choices(self) -> dict[str, Any]:
        """The arguments of `source_of`."""
        return {
            "layer": self.layer,
            "axes": self.axes.chosen,
            "level": self.level.value or 0,
            "channels": list(self.channels.value),
            "region": self.region.value,
        }

    def code(self) -> dict[str, str]:
        """The keywords with which `nd.run` takes the layer in the same way, as Python."""
        code = {name: repr(value) for name in ("axes", "level") if (value := self.choices()[name])}
        if self.channels.value:
            code["channels"] = f"[{', '.join(layer_code(c.name) for c in self.channels.value)}]"
        if self.region.value is not None:
            code["region"] = layer_code(self.region.value.name)
        return code

    def choose(self, choices: dict[str, Any]) -> None:
        """Take over another picker's `choices`."""
        if choices != self.choices():
            self.list_layers()
            self.layers.value = choices["layer"]
            self.axes.chosen, self.channels.value = choices["axes"], choices["channels"]
            self.level.value, self.region.value = choices["level"], choices["region"]
            self.refresh()

    def suits(self, layer: Layer) -> bool:
        return isinstance(layer, self._kinds) and MADE_HERE not in layer.metadata

    def list_layers(self) -> None:
        """Follow the viewer's layers, the topmost first."""
        layers = list(self._viewer.layers)[::-1]
        before = self.region.value, list(self.channels.value)
        self.layers.offer((layer.name, layer) for layer in layers if self.suits(layer))
        marks = [
            (layer.name, layer)
            for layer in layers
            if isinstance(layer, Shapes | Labels) and layer.metadata.get(MADE_HERE) != "preview"
        ]
        self.region.offer([("Everywhere", None), *marks])
        self._list_channels()
        if before != (self.region.value, self.channels.value) or self._source is None:
            self.refresh()

    def _list_channels(self) -> None:
        layer = self.layer
        others = self._viewer.layers if isinstance(layer, Image) else []
        self.channels.offer([o for o in others if self.suits(o) and can_be_channel(o, layer)])
        self._rows.show_row(self.channels, bool(self.channels.offered))

    def _on_layer(self) -> None:
        self.axes.chosen = None
        multiscale = self.layer is not None and self.layer.multiscale
        self.level.blockSignals(True)
        self.level.offer([])
        self.level.offer(
            (n, i) for i, n in enumerate(level_names(self.layer) if multiscale else [])
        )
        self.level.blockSignals(False)
        self.refresh()

    def refresh(self) -> None:
        """Read the layer again, since it or the way of reading it has changed."""
        layer = self.layer
        self._list_channels()
        used = layer, self.region.value, *self.channels.value
        self._watch([each for each in used if each is not None])
        self._source = None
        if layer is not None:
            if len(self.axes.chosen or "") != layer.ndim:
                self.axes.chosen = None
            with suppress(InputError):
                self.axes.show_roles(self.axes.chosen or layer_axes(layer).letters)
        try:
            self._source = self._read(None)
            self.about.setText(self._source.describe())
        except InputError as error:
            self.about.setText(self._advice() if layer is None else str(error))
        self._rows.show_row(self.axes, layer is not None and 2 < layer.ndim <= len(AXIS_ROLES))
        self._rows.show_row(self.level, bool(self.level.values))
        self.changed.emit()

    def _watch(self, layers: list[Layer]) -> None:
        for layer in self._watched:
            layer.events.disconnect(self._on_layer_event)
        self._watched = layers
        for layer in layers:
            layer.events.connect(self._on_layer_event)

    def _on_layer_event(self, event: Any) -> None:
        finished = not str(getattr(event, "action", "")).endswith("ing")  # "adding", then "added"
        if event.type in _READ_AGAIN and finished:
            self.refresh()

    def release(self) -> None:
        """Let go of every layer."""
        self.layers.offer([])
        self.region.offer([("Everywhere", None)])
