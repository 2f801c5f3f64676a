"""The plot that explains a method, on which a click sets its parameters."""

from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_density.layers.request import Request
from napari_density.layers.view import frame_in_view
from napari_density.widgets.controls.layout import button, column, plain, row
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.panel.plot import Plot, scrolled
from napari_density.widgets.workbench.setup_tab import SetupTab


class ExplainTab(QWidget):
    """Draws when it is opened, if the layer or the form has changed since it last did."""

    drawn = Signal()

    def __init__(self, panel: Panel, setup: SetupTab) -> None:
        super().__init__()
        self._panel, self._setup, self.bar = panel, setup, panel.bar
        self._drawn_for: Request | None = None
        self.plot, self.hint = Plot(panel, "parameters"), plain()
        self.draw = button("Draw again", "Make the plot for the present settings.", self._draw)
        column(scrolled(self.plot, self.hint), row(self.draw, self.plot.save), into=self, margin=2)
        self.plot.clicked.connect(self._on_click)
        panel.picker.changed.connect(self._clear)
        setup.methods.choice.changed.connect(self._clear)
        self._clear()

    def _clear(self) -> None:
        self._drawn_for = None
        self.plot.show_report(None)
        self.hint.setText("Each method has a plot of its own. A click on it sets the parameters.")

    @shows_errors
    def opened(self) -> None:
        if self._setup.request() != self._drawn_for:
            self._draw()

    @shows_errors
    def _draw(self) -> None:
        source, request = self._panel.picker.source(), self._setup.request()
        keywords = request.keywords() | frame_in_view(self._panel.viewer, source)

        def work() -> Any:
            from napari_density.reports.explanation import explain

            return source.ask(explain, **keywords)

        def show(layer: Any, explanation: Any) -> None:
            self.drawn.emit()
            same_method = type(request.method) is self._setup.methods.choice.value
            if layer is self._panel.picker.layer and same_method:
                self._drawn_for = request
                self.hint.setText(" ".join([explanation.hint, *explanation.notes]))
                self.plot.show_report(explanation)
                self._setup.show_chosen(explanation.settings)

        self._panel.start_on_layer(work, show)

    @shows_errors
    def _on_click(self, axes: Any, x: float, y: float) -> None:
        if changes := self.plot.report.click(axes, x, y):
            self._setup.set_parameters(changes)
            self.plot.show_report(self.plot.report.marking(changes))
            self._drawn_for = self._setup.request()
            if not self.bar.busy:
                values = ", ".join(f"{name} to {value}" for name, value in changes.items())
                self.bar.say(f"Set {values}. Press Run to use that.")
