"""Keeping a preview layer up with the form and the view."""

from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_density.layers.output_layers import get_outputs
from napari_density.layers.preview import Previewed, Previewer
from napari_density.layers.view import read_view
from napari_density.model.errors import InputError
from napari_density.widgets.controls import delay, switch
from napari_density.widgets.panel import Panel
from napari_density.widgets.run_bar import COMPILING, Watcher

_SETTLE_MILLISECONDS = 15
_PATIENCE_MILLISECONDS = 600


class LivePreview(QObject):
    """While its switch is on, a preview stands in for the result until the next run."""

    shown = Signal()

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.switch = switch("Live preview", "Show what Run would give for the part in view.")
        self._panel = panel
        self._previewer: Previewer | None = None
        self._on: Layer | None = None
        """The layer whose preview is in the viewer."""
        self._stale = self._hide_noise = False
        self._covering = False
        """Whether we hid that layer, through which the noise would show."""
        self._watcher = Watcher(self)
        self._watcher.failed.connect(panel.bar.fail)
        self._watcher.progressed.connect(self._on_progress)
        self._watcher.ended.connect(self._next)
        self._settling = delay(self, _SETTLE_MILLISECONDS, self._next)
        self._patience = delay(self, _PATIENCE_MILLISECONDS, self._next)
        self.switch.changed.connect(self._on_toggle)
        panel.picker.picked.connect(self._on_source)
        panel.bar.busy_changed.connect(self._on_busy)
        panel.closed.connect(self.clear)
        panel.setup.changed.connect(self.ask)
        camera, dims = panel.viewer.scene.camera.events, panel.viewer.dims.events
        for emitter in (camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay):
            panel.listen(emitter, self._on_view)

    @property
    def pending(self) -> bool:
        return self._stale or self._watcher.busy

    def ask(self) -> None:
        if self.switch.value and self._panel.picker.layer is not None:
            self._stale = True
            if not self._settling.isActive():
                self._settling.start()

    def hide_noise(self, hidden: bool) -> None:
        self._hide_noise = hidden
        if self._on is not None or self.pending:
            self.ask()

    def clear(self) -> None:
        """Take the preview away, and show the result again."""
        self._watcher.drop()
        self._stale = False
        layer, self._on = self._on, None
        if layer is not None:
            viewer = self._panel.viewer
            self._cover(layer, False)
            get_outputs(layer, "preview").remove(viewer)
            get_outputs(layer, "result").set_visible(viewer, True)

    def _cover(self, layer: Layer, covered: bool) -> None:
        if layer.visible if covered else self._covering:
            layer.visible, self._covering = not covered, covered

    def _on_toggle(self, checked: bool) -> None:
        self.ask() if checked else self.clear()

    def _on_view(self, *_: object) -> None:
        if self._on is not None:
            self.ask()

    def _on_source(self) -> None:
        self._previewer = None
        self._watcher.drop()
        if self._on is not None and self._on is not self._panel.picker.layer:
            # Not now: napari may be in the middle of changing its list of layers.
            QTimer.singleShot(0, self._start_over)
        self.ask()

    def _start_over(self) -> None:
        self.clear()
        self.ask()

    def _on_busy(self, busy: bool) -> None:
        if busy:
            self._stale |= self._watcher.busy
            self._watcher.drop()
        elif self._stale:
            self._settling.start()

    def _on_progress(self, _share: float, message: str) -> None:
        if not self._patience.isActive():
            self._panel.bar.say(message if message == COMPILING else "Previewing…")

    def _next(self) -> None:
        """A quick preview may finish, so that a dragged slider shows some; a slow one gives way."""
        panel = self._panel
        if not self._stale or panel.bar.busy or (self._watcher.busy and self._patience.isActive()):
            return
        self._stale = False
        try:
            previewer = self._previewer = self._previewer or Previewer(panel.picker.read_source())
            keywords = panel.setup.request().keywords() | {"hide_noise": self._hide_noise}
        except InputError as error:
            self._watcher.drop()
            panel.bar.fail(str(error))
            return
        view = read_view(panel.viewer, previewer.source.place)
        self._watcher.watch(lambda: previewer.preview(view, **keywords), self._show)
        self._patience.start()

    def _show(self, previewed: Previewed) -> None:
        viewer, layer = self._panel.viewer, self._panel.picker.layer
        selected, stale = list(viewer.layers.selection), self._stale
        get_outputs(layer, "result").set_visible(viewer, False)
        self._cover(layer, self._hide_noise)
        get_outputs(layer, "preview").show(viewer, [previewed.layer])
        if list(viewer.layers.selection) != selected:  # the user may be drawing in that layer
            viewer.layers.selection = selected
        self._on, self._stale = layer, stale
        self._panel.setup.note_chosen(previewed.settings)
        self._panel.bar.say(previewed.summary)
        self.shown.emit()
