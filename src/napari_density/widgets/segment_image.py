"""The Segment Image widget."""

from napari.components import ViewerModel
from napari.layers import Image

from napari_density.widgets.panel.picker import LayerPicker
from napari_density.widgets.workbench import Workbench


class SegmentImage(Workbench):
    """Find the objects or colour regions of an Image layer."""

    title = "Segment Image"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._build("segment", LayerPicker(self.viewer, (Image,), "Image"))
