"""The tab that looks into a run's parameters, and its pages: plot, resolution and comparison."""

from collections.abc import Sequence
from typing import Any, ClassVar

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Tracks
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QScrollArea, QWidget

import napari_density as nd
from napari_density.layers.appearance import MADE_HERE
from napari_density.layers.image_source import ImageSource
from napari_density.layers.measuring import read_labels
from napari_density.layers.output_layers import get_outputs
from napari_density.layers.point_source import PointSource
from napari_density.layers.reports import draw_comparison, draw_resolution
from napari_density.layers.running import AnySource, Request
from napari_density.layers.view import find_frame
from napari_density.methods import MAIN_METHODS, METHODS
from napari_density.model.errors import InputError
from napari_density.model.units import round_digits
from napari_density.widgets import controls
from napari_density.widgets.controls import Fold, Group, Part, Row, heading, row, switch
from napari_density.widgets.fields import Choice
from napari_density.widgets.panel import Panel, Plot
from napari_density.widgets.table_view import FrameView

_FIRST = "method", "step", "clusters", "equivalent_clusters", "use", "F1", "ARI", "NMI", "AMI"
_TRUTH_HELP = "A Labels layer, or a column of the points, to score against. 0 is noise."


class Page(QScrollArea):
    """A report on the picked layer as it is set up. It goes when that layer changes."""

    title: ClassVar[str]
    run_text: ClassVar[str] = ""
    """What Run says and does while this page is in sight, if it is the way to make the report."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel, self.bar, self.hint = panel, panel.bar, controls.plain()
        self.save = self.bar.button("Save report…", "Write the figure and the tables.", self._save)
        self.report: Any = None
        panel.picker.picked.connect(self._clear)

    def lay_out(self, questions: Sequence[Part], answers: Sequence[Part], *beside: Part) -> None:
        """The `answers` are shown while there is a report, above its plot."""
        self.plot, self._answers = Plot(self.panel, self.title.lower(), *beside), answers
        controls.page(*questions, self.hint, *answers, self.plot, into=self, grow=self.plot)
        self._clear()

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

    def _set_report(self, report: Any) -> None:
        self.report = report
        for part in self._answers:
            controls.to_qt(part).setVisible(report is not None)
        self.plot.show_drawing(report and report.figure, report and report.panels)

    def _save(self) -> None:
        self.panel.save_files(self.panel.picker.layer.name, self.report.save)


class PlotPage(Page):
    """Each method has a plot of its own. A click on it sets the parameters."""

    title = "Parameters"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._drawn_for: Request | None = None
        self.draw = self.bar.button("Draw again", "Make it for the present settings.", self.run)
        self.lay_out([self.draw], [])
        self.plot.clicked.connect(lambda event: self.bar.attempt(self._on_click, event))

    def draw_if_outdated(self) -> None:
        if self.report is None or self.panel.setup.request() != self._drawn_for:
            self._clear()
            self.run()

    def run(self) -> None:
        source, self._drawn_for = self.panel.picker.read_source(), self.panel.setup.request()
        self.ask("explain", source, **self._drawn_for.keywords())

    def show_report(self) -> None:
        self.hint.value = " ".join([self.report.hint, *self.report.notes])
        self.panel.setup.note_chosen(self.report.settings)

    def _on_click(self, event: Any) -> None:
        if changes := self.report.click(event.inaxes, event.xdata, event.ydata):
            setup = self.panel.setup
            setup.set_parameters(type(self.report.method), changes)
            if radius := self.report.settings.resolved.get("colour_radius"):  # as in the plot
                setup.edit(setup.options_kind, {"colour_radius": radius})
            self._set_report(self.report.marking(changes))
            self._drawn_for = setup.request()
            if not self.bar.busy:
                values = ", ".join(f"{name} to {value}" for name, value in changes.items())
                self.bar.say(f"Set {values}. Press Run to use that.")


class PageOpener(QWidget):
    """Stands in for a page in napari's menu: it opens the main dock there, and then goes."""

    page: ClassVar[type[Page]]

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._docked = controls.delay(self, 0, self._hand_over)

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


class ResolutionPage(Page):
    """What the radius and count of the method under Set up would mean on coarser or finer data."""

    title, run_text = "Resolution", "Run the report"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.sentence, self.step = heading(), Choice(tooltip="The sampling to get advice for.")
        self.apply = controls.button(" Apply ", "Set these parameters under Set up.", self._apply)
        self.add_layers = self.bar.button("Add layers", "Show counts, core and border.", self._add)
        self.numbers = FrameView("Each step, with the threshold left alone and made equivalent.")
        self.step.changed.connect(self._show_advice)
        advice = row(self.step, self.apply, grow=self.step)
        self.lay_out([], [self.sentence, advice, self.numbers], self.add_layers, self.save)
        self.widget().layout().insertWidget(2, self.hint.native)  # the advice comes first

    def run(self) -> None:
        source, keywords = self.panel.picker.read_source(), self.panel.setup.request().keywords()
        self.ask("resolution_report", source, **keywords)

    def show_report(self) -> None:
        report = self.report
        self.hint.value = " ".join(report.notes)
        self.numbers.show_all_rows(report.table.drop(columns=["varied", "factor"]), _FIRST)
        self.step.offer((name, name) for name in report.advices)
        self.step.value = report.advice.step
        self._show_advice()
        self.panel.setup.note_chosen(report.settings)

    def _show_advice(self) -> None:
        advice = self.report.advices[self.step.value]
        self.sentence.value, self.apply.enabled = advice.sentence, bool(advice.changes)

    def _apply(self) -> None:
        advice = self.report.advices[self.step.value]
        method, values = advice.method, dict(advice.changes)
        if radius := method.radius_parameter:  # the advice holds for this radius alone
            values.setdefault(radius, round_digits(method.own_radius, 4))
        self.panel.setup.set_parameters(type(method), values)
        said = " and ".join(f"{name} to {value:.4g}" for name, value in values.items())
        self.bar.say(f"Set {said} under Set up, to suit {advice.step}.")

    def _add(self) -> None:
        layers = draw_resolution(self.panel.setup.source, self.report)
        get_outputs(self.panel.picker.layer, "resolution").show(self.panel.viewer, layers)
        self.bar.say("Core is blue, border orange and noise grey. The counts lie beneath them.")


class Resolution(PageOpener):
    """Opens the resolution report in Segment Image or Cluster Points."""

    page = ResolutionPage


class ComparePage(Page):
    """Runs each ticked method with the options under Set up, and shows them side by side."""

    title, run_text = "Compare", "Run the comparison"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.ticks = {
            m: switch(m.title, (m.__doc__ or m.title).splitlines()[0]) for m in METHODS.values()
        }
        self.baseline = switch("k-means", "The baseline, which knows nothing of density.")
        main = [*map(self.ticks.__getitem__, MAIN_METHODS), self.baseline]
        for tick in main:
            tick.value = True
        others = (tick for tick in self.ticks.values() if tick not in main)
        self.truth = Choice()
        self.scores = FrameView("What each method found. Click a heading to sort.")
        self.add_layers = self.bar.button("Add layers", "Show the methods side by side.", self._add)
        questions = (
            Group(Group(*main[::2]), Group(*main[1::2], heading()), across=True),
            Fold("More methods", "The relatives of the main ones.", *others),
            Row("True labels", self.truth, _TRUTH_HELP),
        )
        self.lay_out(questions, [self.scores], self.add_layers, self.save)

    def list_truths(self, layers: list[Layer]) -> None:
        truths = [(each.name, each) for each in layers if isinstance(each, Labels)]
        if isinstance(source := self.panel.setup.source, PointSource):
            truths = [(str(name), name) for name in source.features]
        self.truth.offer([("None", None), *truths])

    def run(self) -> None:
        source, keywords = self.panel.picker.read_source(), self.panel.setup.request().keywords()
        own, truth = keywords.pop("method"), self.truth.value
        methods = [own if type(own) is m else m() for m, tick in self.ticks.items() if tick.value]
        if not methods:
            raise InputError("Tick at least one method.")
        if isinstance(source, ImageSource) and truth is not None:
            truth = read_labels(source, truth)
        keywords |= {"methods": methods, "truth": truth, "baseline": self.baseline.value}
        self.ask("compare", source, **keywords)

    def show_report(self) -> None:
        table = self.report.table.rename(columns={"noise_share": "noise", "seconds": "time"})
        table = table.assign(noise=100 * table["noise"]).round(2)
        self.scores.show_all_rows(table, _FIRST, noise="%", time="s")
        self.hint.value = self.report.summary

    def _add(self) -> None:
        layer, viewer = self.panel.picker.layer, self.panel.viewer
        compared = [layer]
        for title, made in draw_comparison(self.panel.setup.source, self.report).items():
            output = get_outputs(layer, f"comparison {title}")
            output.show(viewer, [made])
            compared += output.layers(viewer)
            compared[-1].name_overlay.visible = True
        for each in viewer.layers:
            each.visible = each in compared
        viewer.canvas.grid.enabled = True
        viewer.reset_view()
        self.bar.say("The grid button under the layer list puts them on top of each other again.")


class CompareMethods(PageOpener):
    """Opens the comparison of methods in Segment Image or Cluster Points."""

    page = ComparePage
