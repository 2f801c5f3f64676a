"""The Compare Methods widget."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import output_layers
from napari_density.layers.point_source import PointSource
from napari_density.layers.regions import Marked
from napari_density.layers.reports import comparison_layers
from napari_density.layers.source import Source
from napari_density.layers.view import frame_in_view
from napari_density.methods import MAIN_METHODS, METHODS
from napari_density.model.errors import InputError
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.layout import FormGrid, button, column, heading, page, row, tip
from napari_density.widgets.controls.table_view import FrameView
from napari_density.widgets.panel import shows_errors
from napari_density.widgets.panel.plot import Plot, scrolled
from napari_density.widgets.report_dock import ReportDock

_SCORES = ("F1", "ARI", "NMI", "AMI")


class CompareMethods(ReportDock):
    """Several methods on one layer, side by side."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, "Run each ticked method on the layer.")
        self.ticks = {method: QCheckBox(method.title) for method in METHODS.values()}
        self.baseline = QCheckBox("k-means")
        self.baseline.setChecked(True)
        tip(self.baseline, "The baseline, which knows nothing of density.")
        for method, tick in self.ticks.items():
            tick.setChecked(method in MAIN_METHODS)
            tip(tick, (method.__doc__ or method.title).strip().splitlines()[0])
        ticks = QWidget()
        grid = QGridLayout(ticks)
        grid.setContentsMargins(0, 0, 0, 0)
        for index, tick in enumerate([*self.ticks.values(), self.baseline]):
            grid.addWidget(tick, *divmod(index, 2))
        self.truth, rows = Choice(), FormGrid()
        rows.add(
            "True labels",
            self.truth,
            "A Labels layer, or a column of the points, to score against. 0 is noise.",
        )
        self.scores = FrameView("What each method found. Click a heading to sort.")
        self.agreement = FrameView("1 means the same result, and 0 no more alike than chance.")
        self._measure = heading("")
        self.plot = Plot(self, "comparison")
        self.add_layers = button(
            "Show in viewer", "Add a layer for each method, side by side in a grid.", self._add
        )
        self.picker.changed.connect(self._list_truths)
        self._add_tabs(
            set_up=page(self.picker, rows, heading("Methods"), ticks, self.following),
            scores=column(self.scores, self._measure, self.agreement, self.saving, margin=4),
            results=column(scrolled(self.plot), row(self.add_layers, self.plot.save)),
        )

    def _on_layers(self, _event: Any = None) -> None:
        super()._on_layers()
        self._list_truths()

    def _list_truths(self) -> None:
        source = self.picker.known
        truths: list[tuple[str, Any]] = []
        if isinstance(source, PointSource):
            truths = [(str(name), name) for name in source.features]
        elif source is not None:
            truths = [(each.name, each) for each in self.viewer.layers if isinstance(each, Labels)]
        self.truth.offer([("None", None), *truths])

    def _true_labels(self, source: Source) -> Any:
        truth = self.truth.value
        if truth is None or not isinstance(source, ImageSource):
            return truth
        if (labels := source.labels_of(Marked.of(truth))) is None:
            raise InputError(
                f"{truth.name} is not on the pixels of {source.name}. True labels need the "
                "image's shape, scale and position."
            )
        return labels

    @shows_errors
    def run(self) -> None:
        """Do as the Run button does."""
        source, request = self.picker.source(), self._leading_request()
        methods = [kind() for kind, tick in self.ticks.items() if tick.isChecked()]
        if not methods:
            raise InputError("Tick at least one method.")
        keywords = request.keywords() if request else {}
        if own := keywords.pop("method", None):
            methods = [own if type(own) is type(method) else method for method in methods]
        keywords |= frame_in_view(self.viewer, source)
        keywords |= {"truth": self._true_labels(source), "baseline": self.baseline.isChecked()}

        def work() -> Any:
            from napari_density.reports.comparison import compare

            return source.ask(compare, methods=methods, **keywords)

        def show(layer: Layer, comparison: Any) -> None:
            self._reported_on = layer, source
            self._show_report(comparison)
            self.bar.say(comparison.summary)

        self.start_on_layer(work, show)

    def _show_report(self, report: Any) -> None:
        super()._show_report(report)
        self.plot.show_report(report)
        if report is not None:
            table = report.table.assign(noise_share=100 * report.table["noise_share"])
            first = ["method", "clusters", *(name for name in _SCORES if name in table)]
            table = table[first + [name for name in table if name not in first]]
            table = table.rename(columns={"noise_share": "noise", "seconds": "time"}).round(2)
            self.scores.show_frame(table, {"noise": "%", "time": "s"})
            self._measure.setText(f"Agreement ({report.agreement.attrs['measure']})")
            self.agreement.show_frame(np.round(report.agreement, 2).reset_index())

    @shows_errors
    def _add(self) -> None:
        layer, viewer = self._layer(), self.viewer
        compared = [layer]
        for title, made in comparison_layers(self._reported_on[1], self.report).items():
            output = output_layers(layer, f"comparison {title}")
            output.show(viewer, [made])
            compared += output.layers(viewer)
            compared[-1].name_overlay.visible = True
        for each in viewer.layers:
            each.visible = each in compared
        viewer.canvas.grid.enabled = True
        viewer.reset_view()
        self.bar.say("The grid button under the layer list puts them on top of each other again.")
