"""Choosing a layer, and how it is to be read."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import isnan
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes
from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QWidget

from napari_density.layers.appearance import MADE_HERE
from napari_density.layers.axes import MOST_AXES, layer_axes
from napari_density.layers.calibration import set_pixel_size, show_to_scale
from napari_density.layers.image_source import calibration_of, can_be_channel, level_names
from napari_density.layers.request import layer_code
from napari_density.layers.running import AnySource, source_of
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, nuclear_channel
from napari_density.model.units import is_length
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.layout import FormGrid, column, plain, row, tip
from napari_density.widgets.panel.jobs import in_widget_words
from napari_density.widgets.panel.picker_controls import AxisRoles, LayerTicks
from napari_density.widgets.panel.pixel_size import PixelSize

_READ_AGAIN = {
    *("name", "data", "paint", "features", "axis_labels", "units"),
    *("scale", "translate", "rotate", "shear", "affine"),
}


class LayerPicker(QWidget):
    """The layer, the roles of its axes, its level, further channels and the region."""

    is_calibrating = False
    """Whether the change that it reports is a pixel size which the user typed in."""

    changed = Signal()
    """What `source` gives is no longer what it gave."""

    def __init__(self, viewer: ViewerModel, kinds: tuple[type[Layer], ...], title: str) -> None:
        super().__init__()
        self._viewer, self._kinds = viewer, kinds
        self._watched: list[Layer] = []
        self._source: AnySource | None = None
        self.layers, self.level, self.region = Choice(), Choice(), Choice()
        self.axes, self.channels, self.about = AxisRoles(), LayerTicks(), plain()
        self.pixel_size = PixelSize()
        self._rows = rows = FormGrid()
        tip(self.layers, "The layer to work on.")
        self.first_row = row(self.layers, stretch=0)
        rows.add(title, self.first_row, "The layer to work on.")
        rows.add("", self.about, "What the layer is taken to be. Sizes come from its scale.")
        rows.add(
            "Pixel size", self.pixel_size, "The size of a pixel, which all lengths follow from."
        )
        roles = "The role of each axis, first to last: T is time, C channels and Z depth."
        rows.add("Axes", self.axes, roles)
        for choice in self.axes.choices:
            tip(choice, roles)
        rows.add(
            "Level", self.level, "The level of the pyramid to work on, and its size in pixels."
        )
        rows.add("Other channels", self.channels, "Layers to measure as channels of this image.")
        rows.add("Region", self.region, "Work only inside the shapes or labels of a layer.")
        self.about.setStyleSheet("QLabel {font-style: italic}")
        column(rows, into=self)
        self.layers.changed.connect(self._on_layer)
        self.pixel_size.entered.connect(self._on_pixel_size)
        for control in (self.axes, self.level, self.channels, self.region):
            control.changed.connect(self.refresh)

    @property
    def layer(self) -> Layer | None:
        return self.layers.value

    def source(self) -> AnySource:
        """The layer as it is now. An `InputError` says what stands in the way."""
        self._take_pixel_size()
        return self._read(self.region.value)

    @property
    def known(self) -> AnySource | None:
        """The source when it last changed, for a form to adapt to; its region is left out."""
        return self._source

    def _read(self, region: Layer | None) -> AnySource:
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

    def start_on(self, layer: Layer) -> None:
        """Pick a layer, or among the channels that it was split from, the nuclear stain."""
        split = [
            other
            for other in self._viewer.layers
            if isinstance(layer, Image) and self.suits(other) and can_be_channel(other, layer)
            if other.source.path == layer.source.path
        ]
        candidates = [layer, *split]
        self.layers.value = candidates[nuclear_channel([each.name for each in candidates]) or 0]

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
        self._show_to_scale()
        if before != (self.region.value, self.channels.value) or self._source is None:
            self.refresh()

    def _list_channels(self) -> None:
        layer = self.layer
        others = self._viewer.layers if isinstance(layer, Image) else []
        self.channels.offer([o for o in others if self.suits(o) and can_be_channel(o, layer)])
        self._rows.show_row(self.channels, bool(self.channels.offered))

    def _on_layer(self) -> None:
        self.axes.chosen = None
        self.pixel_size.clear()
        self._show_to_scale()
        multiscale = self.layer is not None and self.layer.multiscale
        names = level_names(self.layer) if multiscale else []
        with QSignalBlocker(self.level):
            self.level.offer((name, level) for level, name in enumerate(names))
            self.level.value = 0
        self.refresh()

    def _show_to_scale(self) -> None:
        if isinstance(layer := self.layer, Image) and layer in self._viewer.layers:
            with suppress(InputError), self._unwatched():
                show_to_scale(self._viewer, layer, layer_axes(layer, self.axes.chosen).letters)

    def _on_pixel_size(self) -> None:
        try:
            self._take_pixel_size()
        except InputError as error:
            self.about.setText(str(error))

    def _take_pixel_size(self) -> None:
        if isinstance(layer := self.layer, Image) and (sizes := self.pixel_size.typed_sizes()):
            self.pixel_size.clear()
            with self._unwatched():
                set_pixel_size(self._viewer, layer, self.axes.letters, sizes, self.pixel_size.unit)
            self.is_calibrating = True
            self.refresh()
            self.is_calibrating = False

    def _show_pixel_size(self, layer: Image) -> None:
        image = calibration_of(layer, self.axes.letters + "S" * layer.rgb)[0]
        unit = image.unit if is_length(image.unit) else None
        sizes = zip(SPACE, image.spacing_zyx, strict=True)
        known = {axis: size for axis, size in sizes if unit and not isnan(size)}
        self.pixel_size.show_sizes(known, unit, image.shape_zyx[0] > 1)

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        """Scale and units change in turn, and no form should see one without the other."""
        watched = self._watched
        self._watch([])
        try:
            yield
        finally:
            self._watch(watched)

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
                if isinstance(layer, Image):
                    self._show_pixel_size(layer)
        try:
            self._source = self._read(None)
            self.about.setText(self._source.describe())
        except InputError as error:
            self.about.setText(self._advice() if layer is None else in_widget_words(str(error)))
        self._rows.show_row(self.axes, layer is not None and 2 < layer.ndim <= MOST_AXES)
        self._rows.show_row(self.pixel_size, isinstance(layer, Image))
        self._rows.show_row(self.level, bool(self.level.values))
        self.changed.emit()

    def _watch(self, layers: list[Layer]) -> None:
        for layer in self._watched:
            layer.events.disconnect(self._on_layer_event)
        self._watched = layers
        for layer in layers:
            layer.events.connect(self._on_layer_event)

    def _on_layer_event(self, event: Any) -> None:
        # napari reports "adding" first, and "added" once it is done.
        is_complete = not str(getattr(event, "action", "")).endswith("ing")
        if event.type in _READ_AGAIN and is_complete:
            self.refresh()

    def release(self) -> None:
        """Let go of every layer."""
        self.layers.offer([])
        self.region.offer([("Everywhere", None)])
