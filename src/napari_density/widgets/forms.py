"""Forms made from declared parameters, so that a new method or option needs no code here."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, get_args, get_origin

from magicgui.widgets import FloatSlider, LineEdit
from qtpy.QtWidgets import QBoxLayout, QWidget

from napari_density.layers.setup import Setup
from napari_density.methods import MAIN_METHODS, METHODS
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.parameters import Declaration, Parameters
from napari_density.widgets.controls import Fold, Group, Row, switch
from napari_density.widgets.fields import Choice, Number, Ranges, Scales, WheelGuard

_MORE = "More methods…"
_METHOD_HELP = "How density is turned into clusters. Automatic leaves that to the run."
_WORDS = {
    "dab": "DAB",
    "eom": "Excess of mass",
    "leaf": "Leaves",
    "pixels": "Pixels by position and colour",
    "pool": "Pool all frames",
    "frame": "Each frame alone",
    "window": "Link within a window",
    "keep": "Keep every row",
}


class Form(Group):
    """A field for each parameter of one class. It holds those that lead, and `more` the others.

    The values are the set-up's: a field tells it what is typed, and `refresh` shows what it holds.
    """

    def __init__(self, setup: Setup, kind: type[Parameters], leading: Collection[str]) -> None:
        self._setup, self._kind, self.more = setup, kind, Group()
        self._declared = sorted(kind.declarations(), key=lambda declared: declared.advanced)
        self.fields = {declared.name: make_field(declared) for declared in self._declared}
        self.rows: dict[str, Row] = {}
        super().__init__()
        for declared in self._declared:
            name, field = declared.name, self.fields[declared.name]
            is_wide = isinstance(field, Ranges) or (declared.type is bool and not declared.optional)
            tooltip = f"{declared.help} (In Python: {name})"
            self.rows[name] = Row("" if is_wide else declared.title, field, tooltip)
            if isinstance(field, Scales) and not is_wide:  # its own rows need the whole width
                self.rows[name].native.layout().setDirection(QBoxLayout.Direction.TopToBottom)
            (self if name in leading else self.more).append(self.rows[name])
            field.changed.connect(partial(self._take, name))

    def set_values(self, values: Mapping[str, object]) -> None:
        self._setup.edit(self._kind, values)

    def _take(self, name: str, *_: object) -> None:
        self.set_values({name: _read(self.fields[name])})

    def refresh(self, unused: Collection[str]) -> None:
        setup, typed = self._setup, self._setup.typed[self._kind]
        units, choices = setup.list_units(), setup.list_choices()
        used = setup.loaded.settings if setup.loaded else setup.chosen
        chosen, origin = {}, "saved" if setup.loaded else "auto"
        if used and getattr(self._kind, "name", used.method) == used.method:
            chosen = setup.loaded.kept if setup.loaded else used.resolved
        for declared in self._declared:
            name, field = declared.name, self.fields[declared.name]
            value, found = typed.get(name, declared.default), chosen.get(name)
            with field.changed.blocked():
                if name in choices:
                    field.offer(choices[name])
                if not isinstance(value, InputError) and _read(field) != value:
                    field.value = "" if value is None and isinstance(field, LineEdit) else value
            if declared.optional and isinstance(field, Number):
                field.show_chosen(found, declared.unset if found is None else origin)
            elif declared.optional and declared.choices:
                text = declared.unset if found is None else f"{origin}: {_title(found)}"
                field.native.setItemText(0, text)
            self.rows[name].visible = name not in unused
            self.rows[name].show_unit(declared.unit or units.get(declared.quantity or "", ""))


class MethodForms(Group):
    """The choice of a method, and the form of the one in effect with its finer points folded."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._lists_all = setup, False
        self.more = Fold("More parameters", "The method's finer points, which are rarely needed.")
        self.forms: dict[type[Method], Form] = {}
        self.choice = Choice()
        self.choice.changed.connect(self._take)
        super().__init__(Row("Method", self.choice, _METHOD_HELP), self.more)
        for signal in setup.changed, setup.noted:
            signal.connect(self.refresh)

    @property
    def form(self) -> Form:
        return self.forms[self._setup.effective]

    def _take(self, method: type[Method] | str | None) -> None:
        if isinstance(method, str):
            self._lists_all = True
            self.refresh()
            self.choice.native.showPopup()
        else:
            self._setup.choose_method(method)

    def refresh(self) -> None:
        setup, kind = self._setup, self._setup.effective
        short = *MAIN_METHODS, setup.method
        listed = [method for method in METHODS.values() if self._lists_all or method in short]
        choices = [("Automatic", None), *((method.title, method) for method in listed)]
        with self.choice.changed.blocked():
            self.choice.offer([*choices, *[(_MORE, _MORE)] * (not self._lists_all)])
            self.choice.select(setup.method)
        is_known = setup.is_method_known and setup.method is None
        self.choice.native.setItemText(0, "Automatic" + f": {kind.title}" * is_known)
        if kind not in self.forms:
            basic = [declared.name for declared in kind.declarations() if not declared.advanced]
            self.forms[kind] = Form(setup, kind, basic)
            self.insert(1, self.forms[kind])
            self.more.content.append(self.forms[kind].more)
        for each, form in self.forms.items():
            form.visible = form.more.visible = each is kind
        self.form.refresh(setup.fixed)
        self.more.visible = not all(row.native.isHidden() for row in self.form.more)


def make_field(declared: Declaration) -> Any:
    """The widget that suits a declaration. Each has a `value` and tells when it has `changed`."""
    kind, low, high = declared.type, declared.minimum, declared.maximum
    if declared.choices or (kind is bool and declared.optional):
        named = [(_title(choice), choice) for choice in declared.choices or (True, False)]
        return Choice([(declared.unset, None)] * declared.optional + named)
    if kind is bool:
        return switch(declared.title, declared.help)
    is_always_set = not (declared.optional or declared.advanced)
    if kind is float and is_always_set and low is not None and high is not None:
        slider = FloatSlider(min=low, max=high, step=0.01)
        slider.native.setStyleSheet("QAbstractSpinBox {min-width: 36px; padding: 1px 2px}")
        for part in slider.native.findChildren(QWidget):
            WheelGuard(part)
        return slider
    if kind in (int, float):
        number = Number(declared.title, declared.unset, kind, low or 0)
        number.show_chosen(declared.default, "default")
        return number
    if get_origin(kind) is dict:
        return Ranges() if get_origin(get_args(kind)[1]) is tuple else Scales()
    # Else it is text, or one of several names that only the data know, such as a channel's.
    return LineEdit() if kind is str else Choice([("None", declared.default)])


def _read(field: Any) -> object:
    """A field's value, or the error that says why it has none."""
    try:
        return field.value.strip() or None if isinstance(field, LineEdit) else field.value
    except InputError as error:
        return InputError(str(error))


def _title(choice: object) -> str:
    return _WORDS.get(str(choice), str(choice).capitalize())
