"""Several methods on the same data, side by side."""

from napari_density.pipeline.reports.comparison.report import Comparison, compare

__all__ = ["Comparison", "compare"]
