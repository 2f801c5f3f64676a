"""Forms made from declared parameters, so that a new method or option needs no code here."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_density.methods import METHODS
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.units import conversion
from napari_density.widgets.controls.fields import AUTO, Choice, field_for
from napari_density.widgets.controls.layout import Rows

Units = Mapping[str, str]
"""The unit to show, by a parameter's name or else by its quantity."""

_NEVER_CHOSEN = {"time_window": "needed", "frame_interval": "as in the data"}
"""What an empty field says where "auto" would promise too much."""


class Form(QObject):
    """A field for each parameter of one class, in `basic` or, if it is advanced, in `advanced`."""

    changed = Signal()

    def __init__(
        self, kind: type[Parameters], basic: Rows, advanced: Rows, folded: Collection[str] = ()
    ) -> None:
        super().__init__(basic)
        self.kind = kind
        self.declared = {declared.name: declared for declared in kind.declarations()}
        self.fields: dict[str, Any] = {}
        self._rows: dict[str, Rows] = {}
        self._in_use = set(self.declared)
        for name, declared in self.declared.items():
            field = self.fields[name] = field_for(declared)
            rows = self._rows[name] = advanced if declared.advanced or name in folded else basic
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
                field.show_chosen(value, _NEVER_CHOSEN.get(name, AUTO) if value is None else source)

    def leave_out(self, unused: Collection[str]) -> None:
        """Hide these fields, and take them to be at their defaults. All others are shown."""
        self._in_use = set(self.declared).difference(unused)
        for name, field in self.fields.items():
            self._rows[name].show_row(field.native, name in self._in_use)

    def show_units(self, units: Units) -> None:
        for name, field in self.fields.items():
            unit = units.get(name) or units.get(self.declared[name].quantity or "", "")
            self._rows[name].set_unit(field.native, unit)

    def convert(self, old: str | None, new: str | None) -> list[str]:
        """Put typed lengths into another unit. Returns the titles of those that had to be reset."""
        reset = []
        for name, declared in self.declared.items():
            field = self.fields[name]
            with suppress(InputError):
                if declared.quantity == "length" and (value := field.value):
                    field.value = declared.default
                    reset.append(declared.title)
                    field.value = float(f"{value * conversion(old, new):.12g}")
                    reset.pop()
        return reset


class MethodForms(QObject):
    """The choice of a method, and the form of that method alone."""

    changed = Signal()

    def __init__(
        self, default: type[Method], basic: Rows, advanced: Rows, unused: Collection[str] = ()
    ) -> None:
        super().__init__(basic)
        self._rows, self._unused = (basic, advanced), unused
        self._units: Units = {}
        self.forms: dict[type[Method], Form] = {}
        self.choice = Choice((method.title, method) for method in METHODS.values())
        self.choice.value = default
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


def _help(declared: Declaration) -> str:
    return f"{declared.help} (In Python: {declared.name})"
