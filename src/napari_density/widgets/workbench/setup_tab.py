"""The first screen of the two main widgets: the method and options, and loaded settings."""

from collections.abc import Collection
from typing import Any, ClassVar

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QScrollArea, QWidget

from napari_density.layers.request import Request
from napari_density.layers.source import Source
from napari_density.methods import method_named
from napari_density.model.errors import InputError
from napari_density.model.parameters import Parameters
from napari_density.model.settings import Options, Settings
from napari_density.running.plan import Plan, make_plan
from napari_density.widgets.controls.forms import Form, MethodForms
from napari_density.widgets.controls.layout import Fold, FormGrid, button, column, page, plain, row
from napari_density.widgets.panel.picker import LayerPicker


class SetupTab(QScrollArea):
    """Asks for a `Request`. A subclass arranges it, and says which fields a layer has use for."""

    changed = Signal()
    noticed = Signal(str)
    options_kind: ClassVar[type[Options]]
    fixed_parameters: ClassVar[Collection[str]] = ()
    """Those of the methods that the task sets itself."""

    def __init__(self, picker: LayerPicker) -> None:
        super().__init__()
        self._picker = picker
        self._unit: str | None = None
        self.loaded: Settings | None = None
        self._loaded_name = ""
        self._as_loaded: dict[str, Any] = {}

        basic, more, own, finer = (FormGrid() for _ in range(4))
        default = method_named(self.options_kind().default_method)
        self.methods = MethodForms(default, own, finer, self.fixed_parameters)
        self.options = Form(self.options_kind, basic, more)
        self.reset = button(
            "Reset all",
            "Clear all fields, so that their values are chosen from the data.",
            self.forget,
        )
        self.more_fold = Fold("More options", "These are rarely needed.", more, self.reset)
        self._origin = plain()
        self._banner_buttons = row(button("Forget", "Stop using the loaded settings.", self.forget))
        self.banner = column(self._origin, self._banner_buttons)
        middle = self._arranged(basic, own, finer)
        middle = middle if self.methods.head in middle else [self.methods.head, *middle]
        page(picker, self.banner, *middle, self.more_fold, into=self)
        self.banner.hide()

        self.methods.changed.connect(self._on_change)
        self.options.changed.connect(self._on_change)
        picker.changed.connect(self._on_source)

    def _arranged(
        self, options: FormGrid, parameters: FormGrid, finer_parameters: FormGrid
    ) -> list[QWidget]:
        """What stands above the fold of further options. The method leads, unless placed here."""
        raise NotImplementedError

    def _offer_names(self, source: Any) -> None:
        """Fill the fields whose choices only the data know."""
        raise NotImplementedError

    def _unused(self, source: Any) -> Collection[str]:
        """The options that this source, or None, has no use for as the form stands."""
        raise NotImplementedError

    def _for_fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """Options as their fields hold them."""
        return values

    def named(self, options: dict[str, Any]) -> dict[str, Any]:
        """Options as settings keep them, from what their fields hold."""
        return options

    def _adapted(self, settings: Settings, source: Any) -> Settings:
        """Loaded settings as they hold now that the source has changed."""
        return settings

    def _remarks_on(self, plan: Plan[Any]) -> tuple[str, ...]:
        """What the banner should say of loaded settings on the picked layer."""
        return ()

    def request(self) -> Request:
        """What the form asks for. An `InputError` says what is wrong with it."""
        form, saved = self.methods.form, self.loaded
        same_method = saved is not None and saved.method == self.methods.choice.value.name
        options = self.options.changes(self._as_loaded if saved else None)
        parameters = form.changes(self._as_loaded if same_method else None)
        if saved and (emptied := [n for n, v in (options | parameters).items() if v is None]):
            saved = saved.with_values(dict.fromkeys(emptied))
        options = {name: value for name, value in options.items() if value is not None}
        self.options_kind(**options)
        return Request(self.methods.choice.value(**parameters), self.named(options), saved)

    def show_chosen(self, settings: Settings) -> None:
        """Show in the empty fields what a run chose."""
        if settings.unit == self._unit and self.loaded is None:
            self.options.show_chosen(settings.resolved)
            if form := self.methods.forms.get(method_named(settings.method)):
                form.show_chosen(settings.resolved)

    def set_parameters(self, values: dict[str, Any]) -> None:
        """Set some of the present method's parameters."""
        self.methods.form.set_values(values)

    def load(self, settings: Settings, name: str) -> None:
        """Use saved settings. What was asked for is typed in, and what was chosen shown in grey."""
        unit = self._unit if self._picker.known else settings.unit
        plan = make_plan(self.options_kind, unit, None, {}, settings)
        self.loaded, self._loaded_name, self._unit = settings, name, unit
        self.methods.choice.value = type(plan.method)
        kept: Parameters
        for form, kept in ((self.options, plan.options), (self.methods.form, plan.method)):
            form.set_values(self._for_fields(plan.requested))
            form.show_chosen(dict(kept), "saved")
        self._as_loaded = self.options.values() | self.methods.form.values()
        self._origin.setText(" ".join([f"Using the settings of {name}.", *self._remarks_on(plan)]))
        self.banner.show()
        self._on_change()

    def forget(self) -> None:
        """Leave everything to the data."""
        self.loaded = None
        self.banner.hide()
        for form in self._forms():
            form.set_values(form.defaults())
            form.show_chosen({})
        self._on_change()

    def _forms(self) -> list[Form]:
        return [self.options, *self.methods.forms.values()]

    def _on_source(self) -> None:
        source = self._picker.known
        if source is not None:
            self._offer_names(source)
            self.options.leave_out(self._unused(source))
            if self.loaded:
                self._load_again(self.loaded, source)
            else:
                self._convert(source.unit)
        self._on_change()

    def _convert(self, unit: str | None) -> None:
        old, self._unit = self._unit, unit
        reset = [title for form in self._forms() for title in form.convert(old, unit)]
        if reset:
            self.noticed.emit(
                f"This layer is in {unit or 'pixels'}, not {old or 'pixels'}, so these were reset: "
                f"{', '.join(reset)}."
            )

    def _load_again(self, loaded: Settings, source: Source) -> None:
        """The same settings on another layer, with what was edited since if the unit allows."""
        same_unit, self._unit = source.unit == self._unit, source.unit
        try:
            edited = self.request()
            self.load(self._adapted(edited.settings or loaded, source), self._loaded_name)
        except InputError as error:
            cause = str(error).partition(". ")[0].rstrip(".")  # the way out is for a script
            if loaded.resolved.get("lesson"):  # it may not be saved yet
                self._origin.setText(
                    f"The lesson of {self._loaded_name} does not fit this layer. {cause}. "
                    "Change the layer or its pixel size, or press Forget."
                )
                return
            self.forget()
            self.noticed.emit(f"The settings of {self._loaded_name} were set aside. {cause}.")
            return
        if same_unit:
            self.methods.choice.value = type(edited.method)
            self.methods.form.set_values(edited.method.model_dump(exclude_unset=True))
            self.options.set_values(self._for_fields(edited.options))

    def _on_change(self) -> None:
        self.options.leave_out(self._unused(self._picker.known))
        self._show_units()
        self.changed.emit()

    def _show_units(self) -> None:
        for forms in (self.options, self.methods):
            forms.show_units(self._units())

    def _units(self) -> dict[str, str]:
        return source.units() if (source := self._picker.known) else {}
