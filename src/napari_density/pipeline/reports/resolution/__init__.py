"""What another pixel size, or more frames, would do to a result."""

from napari_density.pipeline.reports.resolution.report import ResolutionReport, resolution_report

__all__ = ["ResolutionReport", "resolution_report"]
