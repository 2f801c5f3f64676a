"""The Measure Labels widget."""

from collections.abc import Callable

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_density.layers.image_source import ImageSource
from napari_density.layers.setup import MeasureSetup
from napari_density.model.errors import InputError
from napari_density.widgets.controls import Fold, Row, button, page
from napari_density.widgets.fields import Choice
from napari_density.widgets.gate_tab import GateTab
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.table_tab import TableTab


class MeasureLabels(Panel[SourcePicker, MeasureSetup]):
    """Measure and gate the objects of any Labels layer on an Image layer."""

    title = "Measure Labels"
    next_step = "Next: check Table, and press Save results."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(SourcePicker(napari_viewer, (Image,), "Image"), MeasureSetup)
        self.bar.run.text, self.labels, self.nuclei = "Measure", Choice(), Choice()
        self.save = button(
            "Save results…", "Write labels, tables and an overlay.", self.save_results
        )
        self.table, self.gate = TableTab(self), GateTab(self)
        first = page(
            Row("Labels", self.labels, "The objects, which may be painted or from any program."),
            *(self.picker, self.options),
            Row("Nuclei", self.nuclei, "To measure each cell's nucleus and cytoplasm apart."),
            Fold("More options", "These are rarely needed.", self.options.more),
            *(self.save, self.overwrite),
        )
        self.add_tab(first, "Set up", "The labels, the image, and what to measure.")
        self.add_tab(self.table, "Table", "Sort, filter and export the objects.")
        self.add_tab(self.gate, "Gate", "Name a class of objects by a threshold on any column.")
        self.open()

    def list_layers(self, layers: list[Layer]) -> None:
        super().list_layers(layers)
        labelled = [(layer.name, layer) for layer in layers if isinstance(layer, Labels)]
        self.labels.offer(labelled)
        self.nuclei.offer([("None", None), *labelled])
        self.setup.announce()  # the layers that may hold spots

    def run(self) -> None:
        self.after_edits(lambda: None)

    @shows_errors
    def after_edits(self, action: Callable[[], object]) -> None:
        """Nothing tells of edits to the user's own labels, so they are always measured anew."""
        source = self.picker.read_source()
        if self.labels.value is None or not isinstance(source, ImageSource):
            raise InputError("There are no labels to measure. Open or paint a Labels layer.")
        work, then = self.session.plan_measuring(source, self.labels.value, self.nuclei.value)
        self.start_on_layer(work, lambda result: (then(result), action()))
