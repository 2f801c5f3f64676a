"""Resolution Report and Compare Methods: pages of the main docks, and their menu entries."""

from napari.layers import Labels, Layer

from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import get_outputs
from napari_density.layers.point_source import PointSource
from napari_density.layers.reports import draw_comparison, draw_resolution
from napari_density.layers.source import Marked
from napari_density.methods import MAIN_METHODS, METHODS
from napari_density.model.errors import InputError
from napari_density.model.units import round_digits
from napari_density.widgets.controls import Fold, Group, Row, button, heading, row, switch
from napari_density.widgets.explore_tab import Page, PageOpener
from napari_density.widgets.fields import Choice
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.table_view import FrameView

_SCORES = ("F1", "ARI", "NMI", "AMI")
_TRUTH_HELP = "A Labels layer, or a column of the points, to score against. 0 is noise."


class ResolutionPage(Page):
    """What the radius and count of the method under Set up would mean on coarser or finer data."""

    title, run_text = "Resolution report", "Run the report"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "resolution")
        self.sentence, self.step = heading(), Choice(tooltip="The sampling to get advice for.")
        self.apply = button(" Apply ", "Set these parameters under Set up.", self._apply)
        self.add_layers = button(
            "Add layers", "Show the neighbourhood counts, and core, border and noise.", self._add
        )
        self.numbers = FrameView("Each step, with the threshold left alone and made equivalent.")
        self.step.changed.connect(self._show_advice)
        advice = row(self.step, self.apply, grow=self.step)
        saving = row(self.add_layers, self.save, self.plot.save)
        self.lay_out((), self.sentence, advice, saving, self.plot, self.numbers)
        self.widget().layout().insertWidget(3, self.hint.native)  # the advice comes first

    @shows_errors
    def run(self) -> None:
        source, keywords = self.panel.picker.read_source(), self.panel.setup.request().keywords()
        self.ask("resolution_report", source, **keywords)

    def show_report(self) -> None:
        report = self.report
        self.hint.value = " ".join(report.notes)
        self.numbers.show_frame(report.table.drop(columns=["varied", "factor"]))
        self.numbers.fit_rows()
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

    title, run_text = "Compare methods", "Run the comparison"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "comparison")
        self.ticks = {
            m: switch(m.title, (m.__doc__ or m.title).splitlines()[0]) for m in METHODS.values()
        }
        self.baseline = switch("k-means", "The baseline, which knows nothing of density.")
        main = [*map(self.ticks.__getitem__, MAIN_METHODS), self.baseline]
        for tick in main:
            tick.value = True
        others = (tick for tick in self.ticks.values() if tick not in main)
        self.truth, self._measure = Choice(), heading()
        self.scores = FrameView("What each method found. Click a heading to sort.")
        self.agreement = FrameView("1 means the same result, and 0 no more alike than chance.")
        self.add_layers = button("Show in viewer", "Add a layer for each method.", self._add)
        questions = (
            Group(Group(*main[::2]), Group(*main[1::2], heading()), across=True),
            Fold("More methods", "The relatives of the main ones.", *others),
            Row("True labels", self.truth, _TRUTH_HELP),
        )
        saving = row(self.add_layers, self.save, self.plot.save)
        self.lay_out(questions, self.scores, saving, self.plot, self._measure, self.agreement)

    def list_truths(self, layers: list[Layer]) -> None:
        truths = [(each.name, each) for each in layers if isinstance(each, Labels)]
        if isinstance(source := self.panel.setup.source, PointSource):
            truths = [(str(name), name) for name in source.features]
        self.truth.offer([("None", None), *truths])

    @shows_errors
    def run(self) -> None:
        source, keywords = self.panel.picker.read_source(), self.panel.setup.request().keywords()
        own, truth = keywords.pop("method"), self.truth.value
        methods = [own if type(own) is m else m() for m, tick in self.ticks.items() if tick.value]
        if not methods:
            raise InputError("Tick at least one method.")
        if isinstance(source, ImageSource) and truth is not None:
            name, truth = truth.name, source.labels_of(Marked.of(truth))
            if truth is None:
                raise InputError(
                    f"{name} is not on the pixels of {source.name}. True labels need the "
                    "image's shape, scale and position."
                )
        keywords |= {"methods": methods, "truth": truth, "baseline": self.baseline.value}
        self.ask("compare", source, **keywords)

    def show_report(self) -> None:
        report = self.report
        table = report.table.assign(noise_share=100 * report.table["noise_share"])
        first = ["method", "clusters", *(name for name in _SCORES if name in table)]
        table = table[first + [name for name in table if name not in first]]
        table = table.rename(columns={"noise_share": "noise", "seconds": "time"}).round(2)
        self.scores.show_frame(table, {"noise": "%", "time": "s"})
        self.agreement.show_frame(report.agreement.round(2).reset_index())
        self.scores.fit_rows()
        self.agreement.fit_rows()
        self.hint.value = report.summary
        self._measure.value = f"Agreement ({report.agreement.attrs['measure']})"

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
