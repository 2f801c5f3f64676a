"""A figure in napari's colours."""

from typing import Any

from napari.utils.theme import get_theme
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QScrollArea, QWidget

from napari_density.model.whole_files import reading
from napari_density.widgets.controls.callbacks import delayed
from napari_density.widgets.controls.dialogs import ask_new_file
from napari_density.widgets.controls.layout import button, column
from napari_density.widgets.panel import Panel, shows_errors

_PANEL_HEIGHT = 190
_SETTLE_MILLISECONDS = 150


class Plot(QWidget):
    """Shows anything that has `figure(theme, figure)` and `panels`. Matplotlib loads late."""

    clicked = Signal(object, float, float)
    """The axes, and the place in their coordinates."""

    def __init__(self, panel: Panel, name: str) -> None:
        super().__init__()
        self._viewer, self.bar, self._name = panel.viewer, panel.bar, name
        self.report: Any = None
        self.canvas: Any = None
        self._waits_to_draw = False
        self.save = button("Save plot…", "Write the plot as PNG, SVG or PDF.", self._save)
        self.save.setEnabled(False)
        column(into=self)
        self._resized = delayed(self, _SETTLE_MILLISECONDS, self._draw)
        panel.listen(self._viewer.events.theme, self._draw)

    def show_report(self, report: Any) -> None:
        self.report = report
        self.save.setEnabled(report is not None)
        if self.canvas is None and report is not None:
            self._make_canvas()
        if self.canvas is not None:
            self.canvas.setVisible(report is not None)
        self._draw()

    def _make_canvas(self) -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        class Canvas(FigureCanvasQTAgg):
            wheelEvent = QWidget.wheelEvent  # the wheel is for the page around it

        self.canvas = Canvas(Figure())
        self.canvas.mpl_connect("button_press_event", self._on_press)
        self.layout().addWidget(self.canvas)

    def _draw(self, *_: Any) -> None:
        # A hidden plot has no width yet, and its axes would collapse.
        self._waits_to_draw = not self.isVisible()
        if self.report is None or self._waits_to_draw:
            return
        from napari_density.io.figures import Theme

        colours = get_theme(self._viewer.theme)
        theme = Theme(background=colours.background.as_hex(), text=colours.text.as_hex())
        height = _PANEL_HEIGHT * self.report.panels
        self.canvas.setMinimumHeight(height)
        figure = self.canvas.figure
        pixels = figure.dpi / self.canvas.device_pixel_ratio
        size = max(self.width(), _PANEL_HEIGHT), max(self.height(), height)
        figure.set_size_inches(size[0] / pixels, size[1] / pixels, forward=False)
        self.report.figure(theme=theme, figure=figure)
        self.canvas.draw_idle()

    def showEvent(self, event: Any) -> None:
        if self._waits_to_draw:
            self._draw()

    def resizeEvent(self, event: Any) -> None:
        """How the plots are arranged depends on the room."""
        if event.oldSize().width() != event.size().width():
            self._resized.start()

    def _on_press(self, event: Any) -> None:
        if event.inaxes is not None:
            self.clicked.emit(event.inaxes, event.xdata, event.ydata)

    @shows_errors
    def _save(self) -> None:
        from napari_density.io.figures import save_figure

        kinds = "Figures (*.png *.svg *.pdf)"
        if path := ask_new_file(self, "Save the plot", f"{self._name}.png", kinds):
            with reading(self.report):
                save_figure(self.report.figure(), path, overwrite=True)
            self.bar.say(f"Wrote {path}.")


def scrolled(plot: Plot, *above: QWidget, below: tuple[QWidget, ...] = ()) -> QScrollArea:
    """A page on which the plot takes the spare room."""
    area = QScrollArea()
    area.setWidget(column(*above, plot, *below, margin=4))
    area.widget().layout().setStretchFactor(plot, 1)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    return area
