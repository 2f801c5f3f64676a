"""The first screen for an image. A microscopist thinks in diameters, so the options lead."""

from dataclasses import replace
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_density.images.targets import TARGETS
from napari_density.layers.image_source import ImageSource
from napari_density.layers.request import Request
from napari_density.methods import METHODS
from napari_density.model.channels import nuclear_channel
from napari_density.model.image_options import ImageOptions
from napari_density.widgets.controls.layout import Fold, FormGrid
from napari_density.widgets.workbench.setup_tab import SetupTab

_CHANNEL_FIELDS = {"channel": "All", "nuclei": "None", "spots": "None"}
_TARGET_OPTIONS = frozenset().union(*(target.own_options for target in TARGETS.values()))


class ImageSetup(SetupTab):
    options_kind = ImageOptions
    fixed_parameters = frozenset(name for method in METHODS.values() for name in method.on_pixels)
    _had_other_layers = _took_nuclei = False
    _channel_names: tuple[str, ...] = ()

    def _arranged(
        self, options: FormGrid, parameters: FormGrid, finer_parameters: FormGrid
    ) -> list[QWidget]:
        self.method_fold = Fold(
            "Method parameters",
            "Chosen from the diameter unless set.",
            parameters,
            finer_parameters,
        )
        return [options, self.methods.head, self.method_fold]

    def _offer_names(self, source: ImageSource) -> None:
        field, names = self.options.fields["channel"], source.picture.channel_names
        for option, unset in _CHANNEL_FIELDS.items():
            self.options.fields[option].offer(
                [(unset, None), *((name, n) for n, name in enumerate(names))]
            )
        has_other_layers = bool(self._picker.channels.value)
        if names != self._channel_names and not self.loaded and not has_other_layers:
            field.value = nuclear_channel(names) if len(names) > 1 else None
        self._channel_names = names
        if has_other_layers and not self._had_other_layers:
            field.value = 0  # they were ticked to be measured, not to be segmented
        self._had_other_layers = has_other_layers

    def _on_change(self) -> None:
        """Cells are found in another channel than their nuclei, so a nuclear one moves over."""
        fields, nuclear = self.options.fields, nuclear_channel(self._channel_names)
        takes_nuclei = "nuclei" in TARGETS[fields["find"].value].own_options
        if takes_nuclei != self._took_nuclei:
            self._took_nuclei = takes_nuclei
            source, target = ("channel", "nuclei")[:: 1 if takes_nuclei else -1]
            if nuclear is not None and fields[source].value == nuclear and not self.loaded:
                fields[source].value, fields[target].value = None, nuclear
        super()._on_change()

    def _unused(self, source: ImageSource | None) -> set[str]:
        fields = self.options.fields
        channels = source is not None and source.picture.n_channels > 1
        coloured = source is not None and "S" in source.picture.axes
        used = dict.fromkeys(_CHANNEL_FIELDS, channels) | {
            "stain": coloured and fields["channel"].value is None,
            "nucleus_diameter": channels and fields["nuclei"].value is not None,
        }
        of_others = _TARGET_OPTIONS - TARGETS[fields["find"].value].own_options
        return {*of_others, *(name for name in used if not used[name])}

    def _for_fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """A channel may be saved by name, and its field holds numbers."""
        source = self._picker.known
        names = source.picture.channel_names if isinstance(source, ImageSource) else ()
        return values | {
            f: names.index(values[f]) for f in _CHANNEL_FIELDS if values.get(f) in names
        }

    def request(self) -> Request:
        """Among layers that may be one file's channels, the channel goes by its layer's name.

        Their order says nothing of the file's, and with no name all its channels would be used.
        """
        request, layers = super().request(), [self._picker.layer, *self._picker.channels.value]
        numbers = {f: request.options.get(f) for f in _CHANNEL_FIELDS if len(layers) > 1}
        if len(layers) == 1 and self._is_split_off() and not self.loaded:
            numbers = {"channel": 0}
        names = {f: layers[number].name for f, number in numbers.items() if number is not None}
        return replace(request, options=request.options | names)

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
