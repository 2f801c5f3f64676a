"""From an image to its labels."""

from napari_density.pipeline.segmentation.run import segment
from napari_density.pipeline.segmentation.steps import estimate_settings, margin, weighted_pixels

__all__ = ["estimate_settings", "margin", "segment", "weighted_pixels"]
