"""Renamed to `output_layers`."""

from napari_density.layers.output_layers import output_layers

shown_for = output_layers
