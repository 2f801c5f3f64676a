"""The Segment Image widget."""

from napari.components import ViewerModel
from napari.layers import Image

from napari_density.widgets.workbench import Workbench
from napari_density.widgets.workbench.image_setup import ImageSetup


class SegmentImage(Workbench):
    """Find the objects or colour regions of an Image layer."""

    title = "Segment Image"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, (Image,), "Image", ImageSetup)
