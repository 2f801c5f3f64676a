"""The Resolution Report widget."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_density.layers.output_layers import output_layers
from napari_density.layers.reports import resolution_layers
from napari_density.layers.request import Request
from napari_density.layers.view import frame_in_view
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.errors import InputError
from napari_density.model.units import round_digits
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.forms import MethodForms
from napari_density.widgets.controls.layout import (
    Fold,
    FormGrid,
    button,
    column,
    heading,
    page,
    row,
    tip,
)
from napari_density.widgets.controls.table_view import FrameView
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.panel.plot import Plot, scrolled
from napari_density.widgets.report_dock import ReportDock
from napari_density.widgets.workbench import Workbench


class Resolution(ReportDock):
    """What the method's radius and count would mean on coarser or finer data."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, "Measure the neighbourhoods at other samplings.")
        self._unit: str | None = None
        basic, advanced = FormGrid(), FormGrid()
        self.methods = MethodForms(DBSCAN, basic, advanced)
        more = Fold("More parameters", "Rarely needed.", advanced)
        self.sentence, self.step = heading(""), Choice()
        tip(self.step, "The sampling to get advice for.")
        self.apply = button(" Apply ", "Set these parameters in the main widget.", self._apply)
        self.add_layers = button(
            "Add layers", "Show the neighbourhood counts, and core, border and noise.", self._add
        )
        self.plot = Plot(self, "resolution")
        self.numbers = FrameView("Each step, with the threshold left alone and made equivalent.")
        advice = self.sentence, row(self.step, self.apply, stretch=0)
        self.step.changed.connect(self._show_advice)
        self.picker.changed.connect(self._on_source)
        self._add_tabs(
            set_up=page(self.picker, self.methods.head, basic, more, self.following),
            report=column(scrolled(self.plot, *advice), row(self.add_layers, self.plot.save)),
            table=column(self.numbers, self.saving, margin=4),
        )

    def follow(self, other: Panel) -> None:
        super().follow(other)
        if isinstance(other, Workbench) and other is self.leader():
            self.methods.choice.value = other.setup.methods.choice.value
            with suppress(InputError):  # a number is half typed
                self.methods.form.set_values(other.setup.methods.form.values())

    def _on_source(self) -> None:
        source = self.picker.known
        self.methods.show_units(source.units() if source else {})
        old, self._unit = self._unit, source.unit if source else self._unit
        for form in self.methods.forms.values():
            form.convert(old, self._unit)

    def _request(self) -> Request:
        leader, form = self.leader(), self.methods.form
        request = self._leading_request()
        if leader and request:
            theirs = leader.setup.methods.form
            if (theirs.kind, theirs.values()) == (form.kind, form.values()):
                return request
        method = self.methods.choice.value(**form.changes())
        return replace(request, method=method) if request else Request(method, {})

    @shows_errors
    def run(self) -> None:
        """Do as the Run button does."""
        source = self.picker.source()
        keywords = self._request().keywords() | frame_in_view(self.viewer, source)

        def work() -> Any:
            from napari_density.reports.resolution import resolution_report

            return source.ask(resolution_report, **keywords)

        def show(layer: Layer, report: Any) -> None:
            self._reported_on = layer, source
            self._show_report(report)
            self.bar.say(" ".join(report.notes))

        self.start_on_layer(work, show)

    def _show_report(self, report: Any) -> None:
        super()._show_report(report)
        self.plot.show_report(report)
        if report is not None:
            self.numbers.show_frame(report.table.drop(columns=["varied", "factor"]))
            self.step.offer((name, name) for name in report.advices)
            self.step.value = report.advice.step
            self._show_advice()
            if form := self.methods.forms.get(type(report.advice.method)):
                form.show_chosen(report.settings.resolved)

    def _show_advice(self) -> None:
        advice = self.report.advices[self.step.value]
        self.sentence.setText(advice.sentence)
        self.apply.setEnabled(bool(advice.changes))

    @shows_errors
    def _apply(self) -> None:
        advice, layer = self.report.advices[self.step.value], self._layer()
        method, values = advice.method, dict(advice.changes)
        if radius := method.radius_parameter:  # the advice holds for this radius alone
            values.setdefault(radius, round_digits(method.own_radius, 4))
        self.picker.layers.value = layer
        leader = self.leader() or self._open_leader(layer)
        if leader:
            leader.setup.methods.choice.value = type(method)
            leader.setup.show_chosen(self.report.settings)
            leader.setup.set_parameters(values)
        self.methods.choice.value = type(method)
        self.methods.form.set_values(values)
        said = " and ".join(f"{name} to {value:.4g}" for name, value in values.items())
        where = f" in {leader.title}" if leader else ""
        self.bar.say(f"Set {said}{where}, to suit {advice.step}.")

    def _open_leader(self, layer: Layer) -> Workbench | None:
        if not hasattr(self.viewer, "window"):
            return None
        title = "Segment Image" if isinstance(layer, Image) else "Cluster Points"
        mine = self.picker.choices()
        main = self.viewer.window.add_plugin_dock_widget("napari-density", title, tabify=True)[1]
        main.picker.choose(mine)
        return main

    @shows_errors
    def _add(self) -> None:
        layers = resolution_layers(self._reported_on[1], self.report)
        output_layers(self._layer(), "resolution").show(self.viewer, layers)
        self.bar.say("Core is blue, border orange and noise grey. The counts lie beneath them.")
