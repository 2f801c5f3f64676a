"""Renamed to `callbacks`."""

from napari_density.widgets.controls.callbacks import delayed as delayed
