"""The first screen for an image. A microscopist thinks in diameters, so the options lead."""

from typing import Any

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QWidget

from napari_density.images.carry_over import calibrate_settings
from napari_density.images.targets import TARGET_OPTIONS, TARGETS
from napari_density.layers.image_source import ImageSource
from napari_density.methods import METHODS, method_named
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import ALL_CHANNELS, nuclear_channel
from napari_density.model.settings import Settings
from napari_density.widgets.controls.layout import Fold, FormGrid
from napari_density.widgets.workbench.setup_tab import SetupTab

_CHANNEL_FIELDS = {"channel": "All", "nuclei": "None", "spots": "None"}


class ImageSetup(SetupTab):
    options_kind = ImageOptions
    fixed_parameters = frozenset(name for method in METHODS.values() for name in method.on_pixels)
    _had_other_layers = _took_nuclei = _took_all = False
    _usual_method = ImageOptions().default_method
    _channel_names: tuple[str, ...] = ()
    _estimated_for: tuple[str, int | None] | None = None
    """The target and the channel for which the values in grey hold."""

    def _arranged(
        self, options: FormGrid, parameters: FormGrid, finer_parameters: FormGrid
    ) -> list[QWidget]:
        self.method_fold = Fold(
            "Method parameters",
            "Chosen from the image unless set.",
            parameters,
            finer_parameters,
        )
        return [options, self.methods.head, self.method_fold]

    def _offer_names(self, source: ImageSource) -> None:
        fields, before = self.options.fields, self._channel_names
        names = self._channel_names = source.image.channel_names
        has_other_layers = bool(self._picker.channels.value)
        follows_name = not (has_other_layers or self.loaded)
        with QSignalBlocker(self.options):  # nothing may read the form while it is half renewed
            for option, unset in _CHANNEL_FIELDS.items():
                number = fields[option].value
                fields[option].offer([(unset, None), *((name, n) for n, name in enumerate(names))])
                if number is not None and follows_name:
                    name = before[number]
                    fields[option].value = names.index(name) if name in names else None
        is_new = not self._had_other_layers if has_other_layers else names != before
        if is_new and (has_other_layers or not self.loaded):
            self._choose_channel()
        self._had_other_layers = has_other_layers

    def _choose_channel(self) -> None:
        """Start on the nuclear stain, or on the layer itself if others were ticked beside it."""
        fields, names = self.options.fields, self._channel_names
        nuclear = nuclear_channel(names) if len(names) > 1 else None
        if self._took_all:
            fields["channel"].value = None
        elif self._picker.channels.value:
            fields["channel"].value = 0
        else:
            fields["nuclei" if self._took_nuclei else "channel"].value = nuclear

    def _on_change(self) -> None:
        """Cells are found in another channel than their nuclei, so a nuclear one moves over."""
        fields, nuclear = self.options.fields, nuclear_channel(self._channel_names)
        takes_nuclei = "nuclei" in TARGETS[fields["find"].value].own_options
        if takes_nuclei != self._took_nuclei:
            self._took_nuclei = takes_nuclei
            source, target = ("channel", "nuclei")[:: 1 if takes_nuclei else -1]
            if nuclear is not None and fields[source].value == nuclear and not self.loaded:
                fields[source].value, fields[target].value = None, nuclear
        self._follow_pixels()
        if (sought := (fields["find"].value, fields["channel"].value)) != self._estimated_for:
            self._estimated_for = sought
            for form in () if self.loaded else self._forms():
                form.show_chosen({})
        super()._on_change()

    def _follow_pixels(self) -> None:
        """Pixels start on all channels and their own method, whose parameters then lead."""
        fields = self.options.fields
        asked = ImageOptions(find=fields["find"].value, position=fields["position"].value)
        if (takes_all := TARGETS[asked.find].labels_rows) != self._took_all:
            self._took_all = takes_all
            self.method_fold.set_open(takes_all)
            if not self.loaded:
                self._choose_channel()
        before, self._usual_method = self._usual_method, asked.default_method
        if self.methods.choice.value.name == before != self._usual_method and not self.loaded:
            self.methods.choice.value = method_named(self._usual_method)

    def _unused(self, source: ImageSource | None) -> set[str]:
        fields = self.options.fields
        channels = source is not None and source.image.n_channels > 1
        coloured = source is not None and "S" in source.image.axes
        used = dict.fromkeys(_CHANNEL_FIELDS, channels) | {
            "stain": coloured and fields["channel"].value is None,
            "nucleus_diameter": channels and fields["nuclei"].value is not None,
        }
        used["spots"] &= fields["find"].value not in ("spots", "pixels")
        used["ring"] = used["exclude_border"] = not self._took_all
        used["diameter"] = not (self._took_all and self.methods.choice.value.radius_parameter)
        counts_spots = used["spots"] and fields["spots"].value is not None
        used |= dict.fromkeys(("spot_diameter", "spot_sensitivity"), counts_spots)
        of_others = TARGET_OPTIONS - TARGETS[fields["find"].value].own_options
        return {*of_others, *(name for name in used if not used[name])}

    def _adapted(self, settings: Settings, source: ImageSource) -> Settings:
        """Lengths in pixels follow a pixel size that the user types in."""
        if not (self._picker.is_calibrating and source.unit and not settings.unit):
            return settings
        before = (settings.sampling.spacing or (1.0,))[-1]
        return calibrate_settings(settings, source.unit, source.image.spacing_zyx[-1] / before)

    def _for_fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """A channel may be saved by name, and its field holds numbers."""
        source = self._picker.known
        names = source.image.channel_names if isinstance(source, ImageSource) else ()
        numbers = {ALL_CHANNELS: None} | {name: number for number, name in enumerate(names)}
        return values | {f: numbers[values[f]] for f in _CHANNEL_FIELDS if values.get(f) in numbers}

    def named(self, options: dict[str, Any]) -> dict[str, Any]:
        """A channel goes by its name where it has one, since other files may order them otherwise.

        A layer that was split off is named too, or all the channels of a file would be used.
        """
        if not self._picker.channels.value and self._is_split_off() and not self.loaded:
            options = options | {"channel": 0}
        names = self._channel_names
        chosen = {f: options[f] for f in _CHANNEL_FIELDS if options.get(f) is not None}
        options = options | {f: names[n] for f, n in chosen.items() if names[n] != str(n)}
        is_open = not (self.loaded or "channel" in chosen or "nuclei" in chosen)
        if is_open and not self._took_all and len(names) > 1 and nuclear_channel(names) is not None:
            options["channel"] = ALL_CHANNELS  # left unset, it would mean the nuclear stain
        return options

    def forget(self) -> None:
        super().forget()
        self._choose_channel()

    def _is_split_off(self) -> bool:
        """Whether the layer is grey, and others on its pixels are of the same file, or of none."""
        source, layer = self._picker.known, self._picker.layer
        if layer is None or not isinstance(source, ImageSource) or source.image.n_channels > 1:
            return False
        return any(
            other.source.path == layer.source.path for other in self._picker.channels.offered
        )

    def set_parameters(self, values: dict[str, Any]) -> None:
        super().set_parameters(values)
        self.method_fold.set_open(True)
