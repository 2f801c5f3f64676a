"""From an image to its labels."""

from napari_density.pipeline.segmentation.run import (
    estimate_settings,
    margin,
    segment,
    weighted_pixels,
)

__all__ = ["estimate_settings", "margin", "segment", "weighted_pixels"]
