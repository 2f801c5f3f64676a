"""The first screen of the two main widgets: the method and options, and loaded settings."""

from contextlib import suppress
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QScrollArea

from napari_density.layers.image_source import ImageSource
from napari_density.layers.point_source import PointSource
from napari_density.layers.request import Request
from napari_density.layers.source import Source
from napari_density.methods import DEFAULT_METHODS, method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.parameters import Parameters
from napari_density.model.point_options import PointOptions
from napari_density.model.settings import Settings, Task
from napari_density.pipeline.clustering.rescaling import carried_over, rescaled_point_settings
from napari_density.pipeline.plan import make_plan
from napari_density.pipeline.segmentation.job import ON_PIXELS
from napari_density.widgets.controls.forms import Form, MethodForms
from napari_density.widgets.controls.layout import Fold, Rows, button, column, page, plain, row
from napari_density.widgets.panel import units_of
from napari_density.widgets.panel.picker import LayerPicker

METHOD_HELP = "How density is turned into clusters. The first four are the main ones."
_FOLDED = ("polarity",)
_NEEDS = {
    "frame": ("time", "time_window", "frame_interval", "blinking", "blink_distance", "dark_time"),
    "channel": ("by_channel",),
    "z": ("z_radius",),
}


class SetupTab(QScrollArea):
    """Asks for a `Request`. Only the fields that the picked layer has a use for are shown."""

    changed = Signal()
    noticed = Signal(str)

    def __init__(self, task: Task, picker: LayerPicker) -> None:
        super().__init__()
        self._task, self._picker = task, picker
        self._unit: str | None = None
        self._others = 0
        self._name = ""
        self._blinks_merged = False
        self.loaded: Settings | None = None
        self._as_loaded: dict[str, Any] = {}
        head, basic, own, more, finer = (Rows() for _ in range(5))
        # A microscopist thinks in diameters; an analyst of points, in the method's own terms.
        images = task == "segment"
        default = DEFAULT_METHODS[task]
        fixed = tuple(ON_PIXELS) if images else ()
        self.methods = MethodForms(default, own, own if images else finer, fixed)
        self.options = Form(ImageOptions if images else PointOptions, basic, more, _FOLDED)
        head.add("Method", self.methods.choice, METHOD_HELP)
        self.method_fold = (
            Fold("Method parameters", "Chosen from the diameter unless set.", own)
            if images
            else None
        )
        self.more_fold = Fold("More options", "Rarely needed.", finer, more)
        self.reset = button("Reset all", "Leave everything to the data again.", self.forget)
        self.more_fold.content.layout().addWidget(self.reset)
        self._origin = plain()
        self.rescale = button("Rescale", "Adapt the counts to this many rows.", self._rescale)
        forget = button("Forget", "Stop using the loaded settings.", self.forget)
        self.banner = column(self._origin, row(self.rescale, forget))
        middle = (basic, self.method_fold) if self.method_fold else (own, basic)
        page(picker, self.banner, head, *middle, self.more_fold, into=self)
        self.banner.hide()
        self.methods.changed.connect(self._on_parameter)
        self.options.changed.connect(self._on_change)
        picker.changed.connect(self._on_source)
        picker.layers.changed.connect(self._on_layer)

    def request(self) -> Request:
        """What the form asks for. An `InputError` says what is wrong with it."""
        form, saved = self.methods.form, self.loaded
        same_method = saved is not None and saved.method == self.methods.choice.value.name
        options = self.options.changes(self._as_loaded if saved else None)
        parameters = form.changes(self._as_loaded if same_method else None)
        if saved and (emptied := [n for n, v in (options | parameters).items() if v is None]):
            unset = dict.fromkeys(emptied)
            update = {"requested": saved.requested | unset, "resolved": saved.resolved | unset}
            saved = saved.model_copy(update=update)
        options = {name: value for name, value in options.items() if value is not None}
        self.options.kind(**options)
        if (held := self.options.values()).get("time") == "window" and not held["time_window"]:
            raise InputError("Type a Time window: how many frames apart neighbours may be.")
        if "channel" in options and (others := self._picker.channels.value):
            # By name, since the order in which layers are stacked says nothing of a file's.
            options["channel"] = [self._picker.layer, *others][options["channel"]].name
        return Request(self.methods.choice.value(**parameters), options, saved)

    def show_chosen(self, settings: Settings) -> None:
        """Show in the empty fields what a run chose."""
        if settings.unit == self._unit and self.loaded is None:
            self.options.show_chosen(settings.resolved)
            self._blinks_merged = settings.resolved.get("blinking") == "merge"
            if form := self.methods.forms.get(method_named(settings.method)):
                form.show_chosen(settings.resolved)

    def set_parameters(self, values: dict[str, Any]) -> None:
        """Set some of the present method's parameters, and bring them into sight."""
        self.methods.form.set_values(values)
        if self.method_fold:
            self.method_fold.set_open(True)

    def load(self, settings: Settings, name: str) -> None:
        """Use saved settings. What was asked for is typed in, and what was chosen shown in grey."""
        unit = self._unit if self._picker.known else settings.unit
        plan = make_plan(
            ImageOptions if self._task == "segment" else PointOptions, unit, None, {}, settings
        )
        self.loaded, self._name, self._unit = settings, name, unit
        self._blinks_merged = False
        self.methods.choice.value = type(plan.method)
        kept: Parameters
        for form, kept in ((self.options, plan.options), (self.methods.form, plan.method)):
            form.set_values(plan.requested | self._channel(plan.requested))
            form.show_chosen(dict(kept), "saved")
        self._as_loaded = self.options.values() | self.methods.form.values()
        source, offer = self._picker.known, tuple[str, ...]()
        if isinstance(source, PointSource):
            offer = carried_over(plan, len(source.data), rescale=False)[1]  # type: ignore[arg-type]
        self._origin.setText(" ".join([f"Using the settings of {name}.", *offer]))
        self.rescale.setVisible(bool(offer))
        self.banner.show()
        self.changed.emit()

    def _channel(self, requested: dict[str, Any]) -> dict[str, Any]:
        """A channel that was saved by name, as the number that its field holds."""
        source, channel = self._picker.known, requested.get("channel")
        names = source.picture.channel_names if isinstance(source, ImageSource) else ()
        return {"channel": names.index(channel)} if channel in names else {}

    def _rescale(self) -> None:
        source = self._picker.known
        if self.loaded and isinstance(source, PointSource):
            rescaled = rescaled_point_settings(self.loaded, len(source.data))
            self.load(rescaled, f"{self._name}, rescaled to {len(source.data):,} rows")

    def forget(self) -> None:
        """Leave everything to the data."""
        self.loaded, self._blinks_merged = None, False
        self.banner.hide()
        for form in self._forms():
            form.set_values(form.defaults())
            form.show_chosen({})
        self.changed.emit()

    def _forms(self) -> list[Form]:
        return [self.options, *self.methods.forms.values()]

    def _on_layer(self) -> None:
        self._blinks_merged = False

    def _on_source(self) -> None:
        source = self._picker.known
        if source is not None:
            self._offer_names(source)
            self._show_relevant()
            if self.loaded:
                self._load_again(source)
            else:
                self._convert(source.unit)
        self.options.show_units(units_of(source))
        self.methods.show_units(units_of(source))
        self._on_change()

    def _convert(self, unit: str | None) -> None:
        old, self._unit = self._unit, unit
        reset = [
            title for form in self._forms() for title in form.convert(old, unit) if old != unit
        ]
        for form in self._forms():
            form.show_chosen({})
        if reset:
            self.noticed.emit(
                f"This layer is in {unit or 'pixels'}, not {old or 'pixels'}, so these were reset: "
                f"{', '.join(reset)}."
            )

    def _load_again(self, source: Source) -> None:
        """The same settings on another layer, with what was edited since if the unit allows."""
        assert self.loaded is not None
        same_unit, self._unit = source.unit == self._unit, source.unit
        try:
            edited = self.request()
            self.load(edited.settings or self.loaded, self._name)
        except InputError as error:
            self.forget()
            self.noticed.emit(f"The loaded settings were set aside. {error}")
            return
        if same_unit:
            self.methods.choice.value = type(edited.method)
            self.methods.form.set_values(edited.method.model_dump(exclude_unset=True))
            self.options.set_values(edited.options | self._channel(edited.options))

    def _offer_names(self, source: Source) -> None:
        fields = self.options.fields
        if isinstance(source, ImageSource):
            names = source.picture.channel_names
            fields["channel"].offer([("All", None), *((name, i) for i, name in enumerate(names))])
            others = len(self._picker.channels.value)
            if others and not self._others:
                fields["channel"].value = 0
            self._others = others
        elif isinstance(source, PointSource):
            numeric = source.features.select_dtypes("number").columns
            fields["feature_scales"].names.offer((str(name), name) for name in numeric)

    def _pin_merging(self) -> None:
        """A parameter tuned on merged molecules must go on counting molecules, not rows."""
        field = self.options.fields["blinking"]
        with suppress(InputError):
            if field.value is None and self.methods.form.changes():
                field.value = "merge"

    def _on_parameter(self) -> None:
        if self._blinks_merged:
            self._pin_merging()
        self._on_change()

    def _on_change(self) -> None:
        self._show_relevant()
        self.changed.emit()

    def _show_relevant(self) -> None:
        source, fields = self._picker.known, self.options.fields
        unused: set[str] = set()
        if self._task == "segment":
            picture = source.picture if isinstance(source, ImageSource) else None
            objects = fields["find"].value == "objects"
            coloured = picture is not None and "S" in picture.axes
            used = {
                "channel": picture is not None and picture.n_channels > 1,
                "stain": objects and coloured and fields["channel"].value is None,
                **dict.fromkeys(("polarity", "threshold"), objects),
            }
        else:
            has = source.has if isinstance(source, PointSource) else lambda _: False
            unused = {name for role, names in _NEEDS.items() if not has(role) for name in names}
            kind: type[Method] = self.methods.choice.value
            used = {
                "time_window": fields["time"].value == "window",
                "frame_interval": has("track"),
                "blinking": not has("track"),
                "xy_radius": kind.radius_parameter is None,
            }
        self.options.leave_out(unused | {name for name in used if not used[name]})
