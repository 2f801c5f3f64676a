"""The Resolution Report: a page of the main docks, and its entry in the menu."""

from napari_density.layers.output_layers import get_outputs
from napari_density.layers.reports import draw_resolution
from napari_density.model.units import round_digits
from napari_density.widgets.controls import button, heading, row
from napari_density.widgets.explore_tab import Page, PageOpener
from napari_density.widgets.fields import Choice
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.table_view import FrameView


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
