"""The Segment Image widget."""

from typing import Any

from napari.components import ViewerModel
from napari.layers import Image

from napari_density.layers.measuring import show_parts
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

    def _on_outcome(self, outcome: Any) -> None:
        self.gate.show_outcome(outcome)
        before, self._parts_of = self._parts_of, outcome and outcome.result.labels
        if outcome and self._parts_of is not before:  # gating leaves the labels as they are
            show_parts(self.viewer, *outcome)
