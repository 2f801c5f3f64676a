"""The base of a dock widget: a viewer to follow, a layer to pick, and a way to close."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeVar
from weakref import WeakMethod, WeakSet

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_density.layers.importing import IMPORTED
from napari_density.model.errors import InputError
from napari_density.widgets.controls.callbacks import when_gone
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.panel.picker import LayerPicker
from napari_density.widgets.panel.picker_controls import LayerTicks
from napari_density.widgets.panel.run_bar import RunBar

PanelT = TypeVar("PanelT", bound="Panel")
_DOCK_SIZE = QSize(340, 600)
_LEAST_WIDTH = 310


def shows_errors(action: Callable[..., None]) -> Callable[..., None]:
    """Put an action's `InputError` under Run. Its object needs a `bar`."""

    @wraps(action)
    def guarded(self: Any, *arguments: Any) -> None:
        try:
            action(self, *arguments)
        except InputError as error:
            self.bar.fail(str(error))

    return guarded


class _Connections:
    """Connections to a viewer's events, which keep no widget alive and can be cut together."""

    def __init__(self) -> None:
        self._connections: list[
            tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]
        ] = []
        self.live = False

    def add(self, connect: Callable[..., Any], disconnect: Callable[..., Any], slot: Any) -> None:
        method = WeakMethod(slot)

        def relay(*arguments: Any) -> Any:
            return target(*arguments) if (target := method()) else None

        self._connections.append((connect, disconnect, relay))
        if self.live:
            connect(relay)

    def switch(self, live: bool) -> None:
        if live != self.live:
            self.live = live
            for connect, disconnect, relay in self._connections:
                (connect if live else disconnect)(relay)


class Panel(QWidget):
    """A dock widget. It takes a `ViewerModel`, and so needs no window."""

    closed = Signal()
    _open: ClassVar[WeakSet["Panel"]] = WeakSet()
    picker: LayerPicker
    bar: RunBar

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        # napari hands plugins a proxy, under which a layer is not itself from one look to the next.
        self.viewer: ViewerModel = getattr(viewer, "__wrapped__", viewer)
        self._connections = _Connections()
        self._working_on: Layer | None = None
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(_LEAST_WIDTH)
        when_gone(self, self._connections.switch, False)
        events = self.viewer.layers.events
        self.listen(events.inserted, self._on_inserted)
        for emitter in (events.removed, events.reordered, events.renamed):
            self.listen(emitter, self._on_layers)

    def listen(self, emitter: Any, slot: Callable[[Any], Any]) -> None:
        """Call one of our methods on an event of the viewer, for as long as this widget is open."""
        self._connections.add(emitter.connect, emitter.disconnect, slot)

    def listen_to_mouse(self, slot: Callable[[Any, Any], Any]) -> None:
        callbacks = self.viewer.mouse_drag_callbacks
        self._connections.add(callbacks.append, callbacks.remove, slot)

    @property
    def is_open(self) -> bool:
        return self._connections.live

    def follow(self, other: "Panel") -> None:
        """Hear that another widget on this viewer has changed what it asks for, or has closed."""

    def open(self) -> None:
        """Start to follow the viewer, on its active layer if that suits."""
        if not self.is_open:
            self._connections.switch(True)
            self._open.add(self)
            self._on_layers()
            if (active := self.viewer.layers.selection.active) and self.picker.suits(active):
                self.picker.start_on(active)

    def shut(self) -> None:
        """Stop all work, and let go of the viewer's layers."""
        if self.is_open:
            self.bar.stop()
            self.closed.emit()
            self._connections.switch(False)
            self._open.discard(self)
            self.picker.release()

    def event(self, event: QEvent) -> bool:
        kind = event.type()
        # napari closes a dock by taking its widget out.
        if kind == QEvent.Type.Close or (kind == QEvent.Type.ParentChange and not self.parent()):
            self.shut()
        elif kind == QEvent.Type.Show:
            self.open()
        return bool(super().event(event))

    def sizeHint(self) -> QSize:
        return _DOCK_SIZE

    def siblings(self, kind: type[PanelT]) -> list[PanelT]:
        """The open widgets of one kind on the same viewer."""
        found = (panel for panel in self._open if panel.viewer is self.viewer and panel.is_open)
        return [panel for panel in found if isinstance(panel, kind) and panel is not self]

    def list_inputs(self) -> list[Any]:
        """The files that the layers which are chosen here were opened from."""
        chosen = [choice.value for choice in self.findChildren(Choice)]
        chosen += [layer for ticks in self.findChildren(LayerTicks) for layer in ticks.value]
        return [(c.source.path, c.metadata.get(IMPORTED)) for c in chosen if isinstance(c, Layer)]

    def start_on_layer(self, work: Callable[[], Any], then: Callable[[Layer, Any], object]) -> None:
        """Do work on the picked layer, which ends if that layer is deleted."""
        if not self.bar.busy:
            layer = self._working_on = self.picker.layer
            self.bar.start(work, lambda answer: then(layer, answer))

    def on_busy(self, busy: bool) -> None:
        if not busy:
            self._working_on = None

    def _on_inserted(self, event: Any) -> None:
        if taken := self.picker.suits(event.value) and not self.bar.busy:
            self.bar.say("")
        self._on_layers()
        if taken:
            self.picker.start_on(event.value)

    def _on_layers(self, _event: Any = None) -> None:
        layer = self._working_on
        if layer is not None and layer not in self.viewer.layers:
            self.bar.stop(f"Stopped, because {layer.name} was deleted.")
        self.picker.list_layers()
