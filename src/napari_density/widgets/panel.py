"""The base of every dock: a viewer to follow, a session to show, work to start, files to write."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar
from weakref import WeakMethod, ref

from napari.layers import Layer
from napari.utils.events import Event, EventEmitter
from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QSizePolicy, QTabWidget, QWidget

from napari_density.io.figures import Theme, save_figure
from napari_density.layers.reader import IMPORTED
from napari_density.layers.review import REVIEWED
from napari_density.layers.session import Session
from napari_density.layers.setup import Setup
from napari_density.model.errors import InputError
from napari_density.model.results import Result
from napari_density.model.whole_files import reading
from napari_density.widgets.controls import Part, column, delay, row, switch, to_qt, when_gone
from napari_density.widgets.forms import Form
from napari_density.widgets.picker import Picker
from napari_density.widgets.run_bar import RunBar

PickerT = TypeVar("PickerT", bound=Picker)
SetupT = TypeVar("SetupT", bound=Setup)
Drawing = Callable[[Theme, Any], Any]
"""Draws into the given figure, or with None gives a new one."""
_DOCK_SIZE, _LEAST_WIDTH, _PANEL_HEIGHT = QSize(360, 600), 310, 190
_SETTLE_MILLISECONDS = 150
_FIGURES = "Figures (*.png *.svg *.pdf)"


class Panel(QWidget, Generic[PickerT, SetupT]):
    """Tabs above Run. It takes a `ViewerModel`, and so needs no window."""

    closed = Signal()
    next_step: ClassVar[str] = "Next: check Table, and save under Files."

    def __init__(self, picker: PickerT, setup: type[SetupT]) -> None:
        super().__init__()
        self.viewer, self.picker, self.setup = picker.viewer, picker, setup(picker.viewer.layers)
        self.session, self.bar = Session(self.viewer, self.setup), RunBar(self.press_run)
        self.options = Form(self.setup, self.setup.options_kind, self.setup.leading)
        self.overwrite = switch("Replace earlier files", "Write over files of the same name.")
        self.tabs, self.is_open = QTabWidget(), False
        self._working_on: ref[Layer] | None = None
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(_LEAST_WIDTH)
        self.tabs.setStyleSheet("QTabBar::tab {padding: 3px}")  # so that all of them fit
        column(self.tabs, self.bar, into=self, grow=self.tabs)
        events = self.viewer.layers.events
        self.listen(events.inserted, self._on_inserted)
        for emitter in (events.removed, events.reordered, events.renamed):
            self.listen(emitter, self._on_layers)
        self.listen(self.viewer.dims.events.point, self.session.follow_frame)
        picker.picked.connect(self.setup.turn_to)
        picker.picked.connect(self.sum_up)
        self.session.outcome_changed.connect(self.sum_up)
        self.setup.changed.connect(self.refresh)
        self.setup.noted.connect(self.refresh)
        self.setup.noticed.connect(self.bar.say)
        self.tabs.currentChanged.connect(self.bar.status.shrink)

    def run(self) -> None:
        raise NotImplementedError

    def press_run(self) -> None:
        self.run()

    def refresh(self) -> None:
        """Show what the set-up holds."""
        self.options.refresh(self.setup.find_unused())

    def sum_up(self) -> None:
        """Keep the picked layer's result under Run, whatever else is said there."""
        last, layer = self.session.outcome, self.picker.layer
        is_own = last and layer and (last.layer is layer or last.source.name == layer.name)
        self.show_summary(last.result if last and is_own else None)

    def show_summary(self, result: Result | None) -> None:
        step = self.next_step if result and result.n_clusters else "Next: try other values."
        self.bar.status.sum_up(result, step)

    def add_tab(self, tab: Part, title: str, tooltip: str) -> None:
        self.tabs.setTabToolTip(self.tabs.addTab(to_qt(tab), title), tooltip)

    def show_tab(self, tab: QWidget, visible: bool) -> None:
        self.tabs.setTabVisible(self.tabs.indexOf(tab), visible)

    def listen(self, emitter: EventEmitter, slot: Callable[[Event], object]) -> None:
        """Call one of our methods on an event of the viewer, for as long as this widget is open."""
        emitter.connect(relay := self._relay_to(slot))
        when_gone(self, emitter.disconnect, relay)

    def listen_to_mouse(self, slot: Callable[..., object]) -> None:
        self.viewer.mouse_drag_callbacks.append(relay := self._relay_to(slot))
        when_gone(self, self.viewer.mouse_drag_callbacks.remove, relay)

    def _relay_to(self, slot: Callable[..., object]) -> Callable[..., object]:
        """The viewer holds the relay, which must keep no widget alive."""
        own, method = ref(self), WeakMethod(slot)

        def relay(*arguments: object) -> object:
            panel, target = own(), method()
            return target(*arguments) if panel and target and panel.is_open else None

        return relay

    def open(self) -> None:
        """Start to follow the viewer, on its active layer if that suits."""
        if not self.is_open:
            self.is_open = True
            self.session.set_outcome(None)  # which hides the tabs that show one
            self._on_layers()
            if (active := self.viewer.layers.selection.active) and self.picker.suits(active):
                self.picker.start_on(active)

    def shut(self) -> None:
        """Stop all work, and let go of the viewer's layers."""
        if self.is_open:
            self.bar.stop()
            self.closed.emit()
            self.session.set_outcome(None)
            self.is_open = False
            self.list_layers([])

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

    def start(self, work: Callable[[], object], then: Callable[[Any], object]) -> None:
        """Do work that leaves the files of the chosen layers alone."""
        chosen = [box.currentData() for box in self.findChildren(QComboBox)]
        layers = [*(one for one in chosen if isinstance(one, Layer)), *self.setup.picked.channels]
        if not self.bar.busy:
            self._working_on = None
            files = [(layer.source.path, layer.metadata.get(IMPORTED)) for layer in layers]
            self.bar.start(reading(files)(work), then)

    def start_on_layer(self, work: Callable[[], object], then: Callable[[Any], object]) -> None:
        """Do work on the picked layer, which ends if that layer is deleted."""
        if not self.bar.busy:
            self.start(work, then)
            self._working_on = ref(self.picker.layer)

    def save_file(self, name: str, kinds: str, write: Callable[[Path], object], what: str) -> None:
        """Ask for a file, and write it. The dialog has asked before it gives one that exists."""
        if path := QFileDialog.getSaveFileName(self, f"Save {what}", _clean(name), kinds)[0]:
            said = f"Wrote {what} to {path}."
            self.start(lambda: write(Path(path)), lambda _: self.bar.say(said))

    def save_files(self, name: str, save: Callable[..., list[Path]]) -> None:
        """Ask for a folder, and have a result or a report `save` itself there."""
        overwrite, name = self.overwrite.value, _clean(name)

        def tell(files: list[Path]) -> None:
            endings = ", ".join(file.name.removeprefix(f"{name}_") for file in files)
            self.bar.say(f"Wrote {endings} of {name} to {files[0].parent}.")

        if folder := QFileDialog.getExistingDirectory(self, "The folder to write to"):
            self.start(lambda: save(Path(folder), name, overwrite=overwrite), tell)

    def after_edits(self, action: Callable[[], object]) -> None:
        """Do `action` once the result is that of the layers as they are, and show its errors."""
        raise NotImplementedError

    def save_results(self) -> None:
        def save() -> None:
            if (last := self.session.outcome) is None:
                raise InputError("There is no result to save yet. Press Run.")
            start = last.layer.metadata.get(REVIEWED)
            self.save_files(start.name if start else last.source.name, last.save)

        self.after_edits(save)

    def list_layers(self, layers: list[Layer]) -> None:
        self.picker.list_layers(layers)
        self.refresh()  # some choices are among the layers

    def _on_inserted(self, event: Event) -> None:
        if taken := self.picker.suits(event.value) and not self.bar.busy:
            self.bar.say("")
        self._on_layers()
        if taken:
            self.picker.start_on(event.value)

    def _on_layers(self, _event: Event | None = None) -> None:
        layer = self._working_on() if self._working_on else None
        if layer is not None and layer not in self.viewer.layers:
            self.bar.stop(f"Stopped, because {layer.name} was deleted.")
        self.session.drop_deleted()
        self.list_layers(list(self.viewer.layers)[::-1])


def _clean(name: str) -> str:
    """A layer's name as the start of a file's."""
    return "".join(c if c.isalnum() or c in " -_.()" else "_" for c in name).strip(" .") or "layer"


class Plot(QWidget):
    """A figure below its controls, out of sight while there is none. Matplotlib loads late."""

    clicked = Signal(object)
    """With Matplotlib's event."""

    def __init__(self, panel: Panel, name: str, *controls: Part) -> None:
        super().__init__()
        self._panel, self._name, self._waits_to_draw = panel, name, False
        self.drawing: Drawing | None = None
        self.canvas: Any = None
        self.save = panel.bar.button("Save plot…", "Write it as PNG, SVG or PDF.", self._save)
        column(row(*controls, self.save), into=self).layout().setContentsMargins(0, 0, 0, 0)
        self._resized = delay(self, _SETTLE_MILLISECONDS, self._draw)
        panel.listen(panel.viewer.events.theme, self._draw)
        self.hide()

    def show_drawing(self, drawing: Drawing | None, panels: int = 1) -> None:
        """`panels` says how many plots high it is."""
        self.drawing = drawing
        if drawing:
            self.canvas = self.canvas or self._make_canvas()
            self.canvas.setMinimumHeight(_PANEL_HEIGHT * panels)
        self.setVisible(drawing is not None)
        self._draw()

    def _make_canvas(self) -> QWidget:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg

        class Canvas(FigureCanvasQTAgg):
            wheelEvent = QWidget.wheelEvent  # the wheel is for the page around it

        self.layout().addWidget(canvas := Canvas(), 1)
        canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        canvas.mpl_connect("button_press_event", lambda event: self.clicked.emit(event))
        return canvas

    def _draw(self, *_: object) -> None:
        # A hidden plot has no width yet, and its axes would collapse.
        self._waits_to_draw = self.drawing is not None and not self.isVisible()
        if self.drawing and self.isVisible():
            colours = get_theme(self._panel.viewer.theme)
            self.layout().activate()
            theme = Theme(colours.background.as_hex(), colours.text.as_hex())
            self.drawing(theme, self.canvas.figure)
            self.canvas.draw_idle()

    def showEvent(self, event: QEvent) -> None:
        if self._waits_to_draw:
            self._draw()

    def resizeEvent(self, event: QEvent) -> None:
        """How the plots are arranged depends on the room."""
        if event.oldSize().width() != event.size().width():
            self._resized.start()

    def _save(self) -> None:
        if self.drawing:
            save = partial(save_figure, self.drawing(Theme(), None), overwrite=True)
            self._panel.save_file(f"{self._name}.png", _FIGURES, save, "the plot")
