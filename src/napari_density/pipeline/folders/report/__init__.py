"""A folder's `report.html`: an entry for each file, the flags that compare them, and the page."""

from napari_density.pipeline.folders.report.entry import FileEntry, report_entry
from napari_density.pipeline.folders.report.flags import report_flags
from napari_density.pipeline.folders.report.page import report_page

__all__ = ["FileEntry", "report_entry", "report_flags", "report_page"]
