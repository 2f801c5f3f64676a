"""The tab that looks into a run's parameters, page by page, and the first page: the plot."""

from typing import Any, ClassVar

from napari.components import ViewerModel
from napari.layers import Image, Points, Tracks
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QScrollArea, QStackedWidget, QWidget

import napari_density as nd
from napari_density.layers.appearance import MADE_HERE
from napari_density.layers.running import AnySource, Request
from napari_density.layers.view import find_frame
from napari_density.widgets.controls import Part, button, column, delay, page, plain, row, to_qt
from napari_density.widgets.fields import Choice
from napari_density.widgets.panel import Panel, Plot, shows_errors


class Page(QScrollArea):
    """A report on the picked layer as it is set up. It goes when that layer changes."""

    title: ClassVar[str]
    run_text: ClassVar[str] = ""
    """What Run says and does while this page is in sight, if it is the way to make the report."""

    def __init__(self, panel: Panel, name: str) -> None:
        super().__init__()
        self.panel, self.bar, self.plot, self.hint = panel, panel.bar, Plot(panel, name), plain()
        self.save = button("Save report…", "Write the figure and the tables.", self._save)
        self._answers: tuple[Part, ...] = ()
        panel.picker.picked.connect(self._clear)

    def lay_out(self, questions: tuple[Part, ...], *answers: Part) -> None:
        """The `answers` are shown while there is a report."""
        self._answers = answers
        page(*questions, self.hint, *answers, into=self, grow=self.plot)
        self._clear()

    @property
    def report(self) -> Any:
        return self.plot.report

    def run(self) -> None:
        raise NotImplementedError

    def ask(self, call: str, source: AnySource, **keywords: object) -> None:
        """Make the report with a public call. It is looked up on the worker, as it loads slowly."""
        keywords |= find_frame(self.panel.viewer, source)
        picked = self.panel.setup.picked

        def show(report: object) -> None:
            if picked == self.panel.setup.picked:
                self._set_report(report)
                self.show_report()

        self.panel.start_on_layer(lambda: source.ask(getattr(nd, call), **keywords), show)

    def show_report(self) -> None:
        raise NotImplementedError

    def _clear(self) -> None:
        self.hint.value = str(self.__doc__)
        self._set_report(None)

    def _set_report(self, report: object) -> None:
        for part in self._answers:
            to_qt(part).setVisible(report is not None)
        self.plot.show_report(report)

    def _save(self) -> None:
        self.panel.save_files(self.panel.picker.layer.name, self.report.save)


class PlotPage(Page):
    """Each method has a plot of its own. A click on it sets the parameters."""

    title = "Parameter plot"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "parameters")
        self._drawn_for: Request | None = None
        self.draw = button("Draw again", "Make the plot for the present settings.", self.run)
        self.lay_out((row(self.draw, self.plot.save),), self.plot)
        self.plot.clicked.connect(self._on_click)
        panel.bar.busy_changed.connect(self.draw.native.setDisabled)

    @shows_errors
    def draw_if_outdated(self) -> None:
        if self.report is None or self.panel.setup.request() != self._drawn_for:
            self._clear()
            self.run()

    @shows_errors
    def run(self) -> None:
        source, self._drawn_for = self.panel.picker.read_source(), self.panel.setup.request()
        self.ask("explain", source, **self._drawn_for.keywords())

    def show_report(self) -> None:
        self.hint.value = " ".join([self.report.hint, *self.report.notes])
        self.panel.setup.note_chosen(self.report.settings)

    @shows_errors
    def _on_click(self, axes: object, x: float, y: float) -> None:
        if changes := self.report.click(axes, x, y):
            setup = self.panel.setup
            setup.set_parameters(type(self.report.method), changes)
            if radius := self.report.settings.resolved.get("colour_radius"):  # as in the plot
                setup.edit(setup.options_kind, {"colour_radius": radius})
            self.plot.show_report(self.report.marking(changes))
            self._drawn_for = setup.request()
            if not self.bar.busy:
                values = ", ".join(f"{name} to {value}" for name, value in changes.items())
                self.bar.say(f"Set {values}. Press Run to use that.")


class ExploreTab(QWidget):
    """One page at a time."""

    def __init__(self, *pages: Page) -> None:
        super().__init__()
        self.which = Choice(((each.title, each) for each in pages), "What to look into.")
        self._stack = QStackedWidget()
        for each in pages:
            self._stack.addWidget(each)
        self.which.changed.connect(lambda shown: self._stack.setCurrentWidget(shown))
        column(self.which, self._stack, into=self, grow=self._stack)


class PageOpener(QWidget):
    """Stands in for a page in napari's menu: it opens the main dock there, and then goes."""

    page: ClassVar[type[Page]]

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._docked = delay(self, 0, self._hand_over)

    def showEvent(self, _event: QEvent) -> None:
        self._docked.start()

    def _hand_over(self) -> None:
        """The dock is that for the active layer, else one that is at work, else the topmost's."""
        window, layers = self._viewer.window, self._viewer.layers
        picked = [d.picker.layer for d in window.dock_widgets.values() if isinstance(d, Panel)]
        sources = (
            layer
            for layer in (layers.selection.active, *picked, *reversed(layers))
            if isinstance(layer, Image | Points | Tracks) and MADE_HERE not in layer.metadata
        )
        is_image = not isinstance(next(sources, None), Points | Tracks)
        title = "Segment Image" if is_image else "Cluster Points"
        window.remove_dock_widget(self)
        dock, main = window.add_plugin_dock_widget("napari-density", title)
        dock.show()
        dock.raise_()
        main.open_page(self.page)
