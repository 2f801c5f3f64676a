"""The first screen for a picture. A microscopist thinks in diameters, so the options lead."""

from dataclasses import replace
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_density.layers.image_source import ImageSource
from napari_density.layers.request import Request
from napari_density.model.image_options import ImageOptions
from napari_density.pipeline.segmentation.job import ON_PIXELS
from napari_density.widgets.controls.layout import Fold, Rows
from napari_density.widgets.workbench.setup_tab import SetupTab


class ImageSetup(SetupTab):
    options_kind = ImageOptions
    fixed_parameters = tuple(ON_PIXELS)
    _had_other_layers = False

    def _arranged(self, options: Rows, parameters: Rows, finer_parameters: Rows) -> list[QWidget]:
        self.method_fold = Fold(
            "Method parameters",
            "Chosen from the diameter unless set.",
            parameters,
            finer_parameters,
        )
        return [options, self.method_fold]

    def _offer_names(self, source: ImageSource) -> None:
        field, names = self.options.fields["channel"], source.picture.channel_names
        field.offer([("All", None), *((name, index) for index, name in enumerate(names))])
        has_other_layers = bool(self._picker.channels.value)
        if has_other_layers and not self._had_other_layers:
            field.value = 0  # they were ticked to be measured, not to be segmented
        self._had_other_layers = has_other_layers

    def _unused(self, source: ImageSource | None) -> set[str]:
        fields = self.options.fields
        objects = fields["find"].value == "objects"
        coloured = source is not None and "S" in source.picture.axes
        used = {
            "channel": source is not None and source.picture.n_channels > 1,
            "stain": objects and coloured and fields["channel"].value is None,
            **dict.fromkeys(("polarity", "threshold"), objects),
        }
        return {name for name in used if not used[name]}

    def _for_fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """A channel may be saved by name, and its field holds numbers."""
        source, channel = self._picker.known, values.get("channel")
        names = source.picture.channel_names if isinstance(source, ImageSource) else ()
        return values | {"channel": names.index(channel)} if channel in names else values

    def request(self) -> Request:
        """Among layers that may be one file's channels, the channel goes by its layer's name.

        Their order says nothing of the file's, and with no name all its channels would be used.
        """
        request, layers = super().request(), [self._picker.layer, *self._picker.channels.value]
        if len(layers) > 1:
            number = request.options.get("channel")
        else:
            number = 0 if self._is_split_off() and not self.loaded else None
        if number is None:
            return request
        return replace(request, options=request.options | {"channel": layers[number].name})

    def _is_split_off(self) -> bool:
        """Whether the layer is grey, and others on its pixels are of the same file, or of none."""
        source, layer = self._picker.known, self._picker.layer
        if layer is None or not isinstance(source, ImageSource) or source.picture.n_channels > 1:
            return False
        return any(
            other.source.path == layer.source.path for other in self._picker.channels.offered
        )

    def set_parameters(self, values: dict[str, Any]) -> None:
        super().set_parameters(values)
        self.method_fold.set_open(True)
