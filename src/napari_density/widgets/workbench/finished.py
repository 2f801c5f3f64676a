"""Renamed to `last_run`."""

from napari_density.widgets.workbench.last_run import LastRun

Finished = LastRun
