"""The first screen for points. An analyst thinks in the method's own terms, so those lead."""

from typing import Any

from qtpy.QtWidgets import QWidget

from napari_density.layers.point_source import PointSource
from napari_density.layers.request import Request
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.settings import Settings
from napari_density.points.clustering.rescaling import carried_over, rescaled_point_settings
from napari_density.running.plan import Plan
from napari_density.widgets.controls.layout import FormGrid, button
from napari_density.widgets.panel.picker import LayerPicker
from napari_density.widgets.workbench.setup_tab import SetupTab

_NEEDS = {
    "frame": ("time", "time_window", "frame_interval", "blinking", "blink_distance", "dark_time"),
    "channel": ("by_channel",),
    "z": ("z_radius",),
}


class PointSetup(SetupTab):
    options_kind = PointOptions
    _blinks_merged = False
    """Whether the values shown in grey were chosen on merged molecules."""

    def __init__(self, picker: LayerPicker) -> None:
        super().__init__(picker)
        self.rescale = button("Rescale", "Adapt the counts to this many rows.", self._rescale)
        self._banner_buttons.layout().insertWidget(0, self.rescale)
        picker.layers.changed.connect(self._forget_merging)

    def _arranged(
        self, options: FormGrid, parameters: FormGrid, finer_parameters: FormGrid
    ) -> list[QWidget]:
        self.more_fold.content.layout().insertWidget(0, finer_parameters)
        self._option_rows = options
        return [parameters, options]

    def _offer_names(self, source: PointSource) -> None:
        numeric = source.features.select_dtypes("number").columns
        self.options.fields["feature_scales"].names.offer((str(name), name) for name in numeric)
        self.options.fields["filters"].offer(source.features)
        categories = source.features.select_dtypes(exclude="floating").columns
        self.options.fields["count_by"].offer(
            [("Nothing", None), *((str(n), n) for n in categories)]
        )

    def _unused(self, source: PointSource | None) -> set[str]:
        has = source.has if source else lambda _: False
        used = {
            "time_window": self.options.fields["time"].value == "window",
            "frame_interval": has("track"),
            "blinking": not has("track"),
            "pair_distance": self.options.fields["pair_correlation"].value,
            "count_by": bool(
                source and (self._picker.region.value or self.options.fields["count_by"].value)
            ),
            "xy_radius": self.methods.choice.value.radius_parameter is None,
        }
        lacking = {name for role, names in _NEEDS.items() if not has(role) for name in names}
        return lacking | {name for name in used if not used[name]}

    def request(self) -> Request:
        if (held := self.options.values())["time"] == "window" and not held["time_window"]:
            raise InputError("Type a Time window: how many frames apart neighbours may be.")
        return super().request()

    def _rows(self) -> int:
        source = self._picker.known
        return len(source.data) if isinstance(source, PointSource) else 0

    def _remarks_on(self, plan: Plan[Any]) -> tuple[str, ...]:
        offer = carried_over(plan, self._rows(), rescale=False)[1]
        self.rescale.setVisible(bool(offer))
        return offer

    def _rescale(self) -> None:
        if self.loaded and (rows := self._rows()):
            rescaled = rescaled_point_settings(self.loaded, rows)
            self.load(rescaled, f"{self._loaded_name}, rescaled to {rows:,} rows")

    def show_chosen(self, settings: Settings) -> None:
        super().show_chosen(settings)
        self._blinks_merged = not self.loaded and settings.resolved.get("blinking") == "merge"
        self._show_units()

    def _units(self) -> dict[str, str]:
        saved = self.loaded.resolved.get("blinking") if self.loaded else None
        blinking = self.options.fields["blinking"].value or saved
        merged = blinking == "merge" if blinking else self._blinks_merged
        return super()._units() | ({"count": "molecules"} if merged else {})

    def load(self, settings: Settings, name: str) -> None:
        self._forget_merging()
        super().load(settings, name)

    def forget(self) -> None:
        self._forget_merging()
        super().forget()

    def _forget_merging(self) -> None:
        self._blinks_merged = False

    def _on_change(self) -> None:
        super()._on_change()
        self._option_rows.show_row(self.options.fields["filters"], False)  # it has a tab of its own
