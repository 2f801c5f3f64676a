"""The Measure Labels widget."""

from collections.abc import Callable
from typing import Any, NamedTuple

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points
from qtpy.QtWidgets import QCheckBox, QTabWidget

from napari_density.batch.calls import save_results
from napari_density.images.measure import WAS_MASK, measure
from napari_density.layers.image_source import ImageSource
from napari_density.layers.measuring import (
    BorrowedLabels,
    describe_objects,
    labels_on,
    show_parts,
    spots_among,
)
from napari_density.layers.output_layers import OutputLayers, output_layers
from napari_density.model.errors import InputError
from napari_density.model.image_options import MeasureOptions
from napari_density.model.image_result import ImageResult
from napari_density.model.results import format_count
from napari_density.widgets.controls.dialogs import ask_folder, file_stem
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.forms import Form
from napari_density.widgets.controls.layout import Fold, FormGrid, button, column, page, tip
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.panel.picker import LayerPicker
from napari_density.widgets.panel.run_bar import RunBar
from napari_density.widgets.workbench.gate_tab import GateTab
from napari_density.widgets.workbench.table_tab import TableTab


class LastMeasurement(NamedTuple):
    """As a `LastRun`, but the objects are shown by the layer that was measured."""

    layer: Layer
    source: ImageSource
    result: ImageResult
    output: OutputLayers


class MeasureLabels(Panel):
    """Measure and gate the objects of any Labels layer on an Image layer."""

    title = "Measure Labels"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.outcome: Any = None
        self.picker = LayerPicker(self.viewer, (Image,), "Image")
        self.bar = RunBar("Measure", "Measure every object of the labels.", self.run)
        self.labels, self.nuclei = Choice(), Choice()
        first, basic, more = FormGrid(), FormGrid(), FormGrid()
        first.add(
            "Labels", self.labels, "The layer of objects, which may be painted or from any program."
        )
        self.options = Form(MeasureOptions, basic, more)
        basic.add("Nuclei", self.nuclei, "To measure each cell's nucleus and cytoplasm apart.")
        self.save = button(
            "Save results…",
            "Write labels, tables, settings and an overlay.",
            lambda: self.run(self._save),
        )
        self.overwrite = QCheckBox("Replace earlier files")
        tip(self.overwrite, "Write over results of the same name. Otherwise they are never lost.")
        self.table = TableTab(self, self.run)
        self.gate = GateTab(self, self.options.fields["gate"], self.set_outcome)
        self.tabs = QTabWidget()
        folded = Fold("More options", "These are rarely needed.", more)
        self.tabs.addTab(
            page(first, self.picker, basic, folded, self.save, self.overwrite), "Set up"
        )
        self.tabs.addTab(self.table, "Table")
        self.tabs.addTab(self.gate, "Gate")
        column(self.tabs, self.bar, into=self, margin=4).layout().setStretch(0, 1)
        self.table.retitled.connect(lambda title: self.tabs.setTabText(1, title))
        self.picker.changed.connect(self._offer_layers)
        self.bar.busy_changed.connect(self.on_busy)
        self.closed.connect(self._release)
        events = self.viewer.layers.events
        for emitter in (events.inserted, events.removed, events.renamed):
            self.listen(emitter, self._offer_layers)
        self.open()

    def _offer_layers(self, _event: Any = None) -> None:
        layers = list(self.viewer.layers)[::-1] if self.is_open else []
        labelled = [(layer.name, layer) for layer in layers if isinstance(layer, Labels)]
        points = [(layer.name, layer) for layer in layers if isinstance(layer, Points)]
        source = self.picker.known
        names = source.image.channel_names if isinstance(source, ImageSource) else ()
        channels = [(f"Channel {name}", name) for name in names]
        self.labels.offer(labelled)
        self.nuclei.offer([("None", None), *labelled])
        self.options.fields["spots"].offer([("None", None), *channels, *points, *labelled])
        self.options.show_units(source.units() if source else {})
        if self.outcome and self.outcome.layer not in layers:
            self.set_outcome(None)

    def _release(self) -> None:
        self.set_outcome(None)
        for choice in (self.labels, self.nuclei, self.options.fields["spots"]):
            choice.offer([("None", None)])

    @shows_errors
    def run(self, then: Callable[[], None] = lambda: None) -> None:
        """Measure, and `then` go on. Saving starts here, as the labels may have been edited."""
        source: Any = self.picker.source()
        if (layer := self.labels.value) is None:
            raise InputError("There are no labels to measure. Open or paint a Labels layer.")
        labels, keywords = labels_on(source, layer), self.options.changes()
        if isinstance(keywords.get("spots"), Layer):
            keywords["spots"] = spots_among(source, keywords["spots"])
        if self.nuclei.value is not None:
            keywords["nuclei"] = labels_on(source, self.nuclei.value)

        def work() -> ImageResult:
            image, where = source.arguments()
            return measure(labels, image, **where, **keywords)

        def show(_image: Layer, result: ImageResult) -> None:
            if WAS_MASK in result.notes:  # its own pixels do not tell the objects apart
                output = output_layers(layer, "parts")
                output.show(self.viewer, source.layers(result))
            else:
                describe_objects(layer, result)
                output = BorrowedLabels(layer, result.table["label"].unique())
            show_parts(self.viewer, layer, source, result)
            self.set_outcome(LastMeasurement(layer, source, result, output))
            self.bar.sum_up(result.summary)
            then()

        self.start_on_layer(work, show)

    def set_outcome(self, outcome: Any) -> None:
        self.outcome = outcome
        self.table.show_outcome(outcome)
        self.gate.show_outcome(outcome)

    @shows_errors
    def _save(self) -> None:
        result, source = self.outcome.result, self.outcome.source
        overwrite = self.overwrite.isChecked()
        if folder := ask_folder(self, "The folder to write the results to"):
            name = file_stem(source.name)
            self.bar.start(
                lambda: save_results(result, folder, name, image=source.image, overwrite=overwrite),
                lambda files: self.bar.say(
                    f"Wrote {format_count(len(files), 'file')} to {folder}."
                ),
            )
