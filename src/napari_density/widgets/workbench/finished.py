"""A finished run, as the tabs share it."""

from typing import NamedTuple

from napari.layers import Layer

from napari_density.layers.shown import Shown, shown_for
from napari_density.layers.source import Source
from napari_density.model.results import Result


class Finished(NamedTuple):
    """A result, and the layer and source that it was made from."""

    layer: Layer
    source: Source
    result: Result

    @property
    def shown(self) -> Shown:
        return shown_for(self.layer, "result")
