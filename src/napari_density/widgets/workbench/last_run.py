"""The latest run of a dock, as its tabs share it."""

from typing import NamedTuple

from napari.layers import Layer

from napari_density.layers.output_layers import OutputLayers, output_layers
from napari_density.layers.source import Source
from napari_density.model.results import Result


class LastRun(NamedTuple):
    """A result, and the layer and source that it was made from."""

    layer: Layer
    source: Source
    result: Result

    @property
    def output(self) -> OutputLayers:
        return output_layers(self.layer, "result")
