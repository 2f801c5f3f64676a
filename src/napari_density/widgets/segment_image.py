"""The Segment Image widget."""

from typing import Any

from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from napari.layers import Image

from napari_density.layers.appearance import OPACITY
from napari_density.layers.colouring import colouring_of, mean_colours
from napari_density.layers.measuring import show_parts
from napari_density.layers.output_layers import output_layers
from napari_density.widgets.workbench import Workbench
from napari_density.widgets.workbench.gate_tab import GateTab
from napari_density.widgets.workbench.image_setup import ImageSetup
from napari_density.widgets.workbench.teach_tab import TeachTab


class SegmentImage(Workbench):
    """Find, measure and gate the objects of an Image layer."""

    title = "Segment Image"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, (Image,), "Image", ImageSetup)
        self._parts_of: object = None
        self.teaching = TeachTab(self)
        self.add_tab(self.teaching, "Teach", "Outline a few examples, and it finds the rest.")
        self.gate = GateTab(self, self.setup.options.fields["gate"], self.set_outcome)
        self.add_tab(self.gate, "Gate", "Name a class of objects by a threshold on any column.")
        self.outcome_changed.connect(self._on_outcome)
        self.mean_colours = CheckBox(
            text="Mean colours", tooltip="Paint each cluster of pixels in its mean colour."
        )
        self.bar.switches.layout().addWidget(self.mean_colours.native)
        for signal in (self.mean_colours.changed, self.preview.shown, self.outcome_changed):
            signal.connect(self._paint)
        self.setup.changed.connect(self._on_setup)
        self._on_setup()

    def _on_setup(self) -> None:
        finds_pixels = self.setup.options.fields["find"].value == "pixels"
        self.mean_colours.native.setVisible(finds_pixels)
        self.tabs.setTabVisible(self.tabs.indexOf(self.teaching), not finds_pixels)

    def _paint(self, *_: Any) -> None:
        source: Any = self.picker.known
        if source is None:
            return
        shown = output_layers(self.picker.layer, "preview").layers(self.viewer)
        tables = [(layer, layer.metadata.get("table")) for layer in shown]
        outcome: Any = self.outcome
        if outcome and outcome.layer is self.picker.layer and outcome.result.noun == "cluster":
            tables += [(each, outcome.result.table) for each in outcome.output.layers(self.viewer)]
        for layer, table in tables:
            is_on = self.mean_colours.value and table is not None
            colouring_of(layer).by_mean(layer, mean_colours(table, source.image) if is_on else None)
            layer.opacity = 1 if is_on else OPACITY if layer.opacity == 1 else layer.opacity

    def _on_outcome(self, outcome: Any) -> None:
        self.gate.show_outcome(outcome)
        before, self._parts_of = self._parts_of, outcome and outcome.result.labels
        if outcome and self._parts_of is not before:  # gating leaves the labels as they are
            show_parts(self.viewer, *outcome)
