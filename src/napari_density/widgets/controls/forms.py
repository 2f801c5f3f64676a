"""Forms made from declared parameters, so that a new method or option needs no code here."""

from collections.abc import Collection, Mapping
from typing import Any, get_args, get_origin

from magicgui.widgets import CheckBox, FloatSlider, LineEdit
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_density.methods import METHODS
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.units import conversion, round_digits
from napari_density.widgets.controls.fields import (
    AUTO,
    Choice,
    Number,
    OptionalText,
    Scales,
    WheelGuard,
    choice_title,
)
from napari_density.widgets.controls.layout import FormGrid
from napari_density.widgets.controls.ranges import Ranges

_METHOD_HELP = "How density is turned into clusters. The first four are the main ones."
_TYPED_DIGITS = 12  # so that 0.3 µm becomes 300 nm, not 300.00000000000006

Units = Mapping[str, str]
"""The unit of each quantity in the data at hand."""


class Form(QObject):
    """A field for each parameter of one class, in `basic` or, if it is advanced, in `advanced`."""

    changed = Signal()

    def __init__(self, kind: type[Parameters], basic: FormGrid, advanced: FormGrid) -> None:
        super().__init__(basic)
        self.kind = kind
        self.declared = {declared.name: declared for declared in kind.declarations()}
        self.fields: dict[str, Any] = {}
        self._rows: dict[str, FormGrid] = {}
        self._in_use = set(self.declared)
        for name, declared in self.declared.items():
            field = self.fields[name] = field_for(declared)
            rows = self._rows[name] = advanced if declared.advanced else basic
            ticked = declared.type is bool and not declared.optional
            rows.add("" if ticked else declared.title, field.native, _help(declared))
            field.changed.connect(self._on_change)
        self.show_chosen({})

    def _on_change(self) -> None:
        self.changed.emit()

    def values(self) -> dict[str, Any]:
        """Every parameter. One that is empty, or that these data have no use for, is default."""
        held = {name: self.fields[name].value for name in self._in_use}
        return {
            name: declared.default if held.get(name) is None else held[name]
            for name, declared in self.declared.items()
        }

    def changes(self, start: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The values that differ from `start`, or else from the defaults."""
        start = start or self.defaults()
        return {name: value for name, value in self.values().items() if value != start[name]}

    def defaults(self) -> dict[str, Any]:
        return {name: declared.default for name, declared in self.declared.items()}

    def set_values(self, values: Mapping[str, Any]) -> None:
        for name in self.fields.keys() & values.keys():
            self.fields[name].value = values[name]

    def show_chosen(self, values: Mapping[str, Any], source: str = AUTO) -> None:
        """Show, in the fields that are left empty, what was chosen for them."""
        for name, field in self.fields.items():
            if self.declared[name].optional and hasattr(field, "show_chosen"):
                value = values.get(name)
                field.show_chosen(value, self.declared[name].unset if value is None else source)

    def leave_out(self, unused: Collection[str]) -> None:
        """Hide these fields, and take them to be at their defaults. All others are shown."""
        self._in_use = set(self.declared).difference(unused)
        for name, field in self.fields.items():
            self._rows[name].show_row(field.native, name in self._in_use)

    def show_units(self, units: Units) -> None:
        for name, field in self.fields.items():
            declared = self.declared[name]
            unit = declared.unit or units.get(declared.quantity or "", "")
            self._rows[name].set_unit(field.native, unit)

    def convert(self, old: str | None, new: str | None) -> list[str]:
        """Turn to other data, in the unit `new`. Returns the titles of lengths that were reset."""
        self.show_chosen({})
        reset = []
        for name, declared in self.declared.items():
            field = self.fields[name]
            try:
                if old != new and declared.quantity == "length" and (value := field.value):
                    field.value = round_digits(value * conversion(old, new), _TYPED_DIGITS)
            except InputError:
                field.value = declared.default
                reset.append(declared.title)
        return reset


class MethodForms(QObject):
    """The choice of a method, and the form of that method alone."""

    changed = Signal()

    def __init__(
        self,
        default: type[Method],
        basic: FormGrid,
        advanced: FormGrid,
        unused: Collection[str] = (),
    ) -> None:
        super().__init__(basic)
        self._rows, self._unused = (basic, advanced), unused
        self._units: Units = {}
        self.forms: dict[type[Method], Form] = {}
        self.choice = Choice((method.title, method) for method in METHODS.values())
        self.choice.value = default
        self.head = FormGrid()
        self.head.add("Method", self.choice, _METHOD_HELP)
        self.choice.changed.connect(self._switch)
        self._switch()

    @property
    def form(self) -> Form:
        return self.forms[self.choice.value]

    def _switch(self) -> None:
        kind = self.choice.value
        if kind not in self.forms:
            self.forms[kind] = Form(kind, *self._rows)
            self.forms[kind].changed.connect(self.changed)
        for each, form in self.forms.items():
            form.leave_out(self._unused if each is kind else form.declared)
        self.show_units(self._units)
        self.changed.emit()

    def show_units(self, units: Units) -> None:
        self._units = units
        self.form.show_units(units)


def field_for(declared: Declaration) -> Any:
    """The control that suits a declaration, at its default."""
    kind, low, high = declared.type, declared.minimum, declared.maximum
    always_set = not (declared.optional or declared.advanced)
    field: Any
    if declared.choices or (kind is bool and declared.optional):
        named = [(choice_title(choice), choice) for choice in declared.choices or (True, False)]
        field = Choice([(AUTO, None)] * declared.optional + named)
    elif kind is bool:
        field = CheckBox(text=declared.title)
    elif kind is float and always_set and low is not None and high is not None:
        field = FloatSlider(min=low, max=high, step=0.01)
        field.native.setStyleSheet("QAbstractSpinBox {min-width: 36px; padding: 1px 2px}")
        for part in field.native.findChildren(QWidget):
            WheelGuard(part)
    elif kind in (int, float):
        field = Number(declared.title, kind, low)
        field.show_chosen(declared.default, AUTO if declared.optional else "default")
    elif kind is str:
        field = OptionalText() if declared.optional else LineEdit()
    elif get_origin(kind) is dict:
        field = Ranges() if get_origin(get_args(kind)[1]) is tuple else Scales()
    else:  # one of several names that only the data know, such as a channel's
        field = Choice([("All", None)])
    if declared.default is not None:
        field.value = declared.default
    return field


def _help(declared: Declaration) -> str:
    return f"{declared.help} (In Python: {declared.name})"
